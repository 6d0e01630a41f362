//! Adding to the pool, and listing it.

use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{
    ErrorCode, Mempool, PooledTransfer, Raw, TransactionReceipt, TransactionStatus, Transfer,
};
use zpu_consensus::{Address, Hash, Transaction, VerifiedTransaction};

use super::{
    Api, ApiError, Reply,
    error::{Body, Errors, Options, page_size},
};
use crate::{
    Admission, ChainError,
    mempool::{self, Claim},
};

const MAX_LISTED: usize = 500;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SubmitOptions {
    /// Refuse it with `nonce_taken` if it would replace a transaction, or was sent before.
    new: Option<bool>,
    /// With `new`: its signature is salted, so no other payer can have sent the same bytes. If the node has had it, it is not refused as another's.
    unique: Option<bool>,
}

/// Pool and gossip a transaction
#[utoipa::path(
    post, path = "/v1/transactions", tag = "payments", operation_id = "submit_transaction", request_body = Raw, params(SubmitOptions),
    responses((status = 200, description = "It is pooled and on disk, or was confirmed before", body = TransactionReceipt), Errors),
)]
pub(super) async fn submit(
    State(api): State<Api>,
    Options(options): Options<SubmitOptions>,
    Body(body): Body<Raw>,
) -> Reply<TransactionReceipt> {
    let transaction = Transaction::decode(&body.raw)?;
    let id = transaction.id();
    let Json(status) = api.clone().reply(move |api| admit(api, transaction, &options)).await?;
    // Also for one that was known, whose first sender may still be waiting for the disk.
    let is_saved = api.savers.pool.save().await;
    if !is_saved && status != Some(TransactionStatus::Confirmed) {
        let message = "the node has the payment, and could not put it on disk. It may still be \
                       mined, so send the same bytes again and sign no other";
        return Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, ErrorCode::Internal, message));
    }
    let displaced = || ApiError::bad_request("another transaction took its place at once");
    Ok(Json(TransactionReceipt { id, status: status.ok_or_else(displaced)? }))
}

/// Pools and gossips a transaction. It has no status if it has left the pool again.
fn admit(
    api: &Api,
    transaction: Transaction,
    options: &SubmitOptions,
) -> Result<Option<TransactionStatus>, ApiError> {
    let id = transaction.id();
    let takes_payments = api.node.takes_payments.read();
    if !*takes_payments {
        return Err(ChainError::Stopping.into());
    }
    if !api.node.chain.can_save_pool() && !has_had(api, &id)? {
        let message = "the node's disk is full or cannot be written, so the payment is not taken: \
                       try later, or use another node";
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, ErrorCode::DiskFull, message));
    }
    let is_added = match options.new {
        Some(true) => match claim(api, transaction.clone()) {
            Ok(()) => true,
            Err(_) if options.unique == Some(true) && has_had(api, &id)? => false,
            Err(refusal) => return Err(refusal),
        },
        _ => api.node.chain.offer(transaction.clone())?? == Admission::Added,
    };
    if is_added {
        api.node.gossip(transaction);
    }
    let (pool, snapshot) = api.node.chain.pool();
    if let Some(found) = pool.get(&id) {
        return Ok(Some(pooled(&pool, found).status));
    }
    drop(pool);
    Ok(snapshot.position(&id)?.map(|_| TransactionStatus::Confirmed))
}

/// Whether a transaction is pooled or confirmed, or has lately left the pool.
fn has_had(api: &Api, id: &Hash) -> Result<bool, ApiError> {
    let (pool, snapshot) = api.node.chain.pool();
    if pool.contains(id) || pool.fates.of(id).is_some() {
        return Ok(true);
    }
    drop(pool);
    Ok(snapshot.position(id)?.is_some())
}

fn claim(api: &Api, transaction: Transaction) -> Result<(), ApiError> {
    let nonce = transaction.nonce;
    match api.node.chain.mempool.claim(transaction)? {
        Claim::Granted => Ok(()),
        Claim::Refused(refusal) => Err(refusal.into()),
        Claim::Contested => Err(ApiError::new(
            StatusCode::CONFLICT,
            ErrorCode::NonceTaken,
            format!("another payment has nonce {nonce}, or needs the same money"),
        )),
    }
}

pub(super) fn pooled(pool: &mempool::Mempool, transaction: &VerifiedTransaction) -> PooledTransfer {
    let status = if pool.is_pending(transaction) {
        TransactionStatus::Pending
    } else {
        TransactionStatus::Queued
    };
    PooledTransfer { transfer: Transfer::new(transaction.id(), transaction), status }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ListOptions {
    /// List only the transactions from or to this address.
    #[param(value_type = Option<String>)]
    address: Option<Address>,
    /// How many to skip.
    offset: Option<usize>,
    /// How many to list, up to 500; 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// The pool, and a fee estimate
#[utoipa::path(get, path = "/v1/mempool", tag = "payments", params(ListOptions), responses((status = 200, description = "The pool", body = Mempool), Errors))]
pub(super) async fn mempool(
    State(api): State<Api>,
    Options(options): Options<ListOptions>,
) -> Reply<Mempool> {
    let limit = page_size(options.limit, 100, MAX_LISTED)?;
    api.reply(move |api| {
        let room = api.node.chain.params().max_block_transactions as usize;
        let (pool, _) = api.node.chain.pool();
        let next_block = pool.best().take(if pool.pending() >= room { room } else { 0 });
        let outbidding = next_block.map(|(mined, _)| mined.fee.saturating_add(1)).min();
        let matches = |each: &&VerifiedTransaction| {
            options.address.is_none_or(|address| [each.from, each.to].contains(&address))
        };
        let queued = pool.all().filter(|each| !pool.is_pending(each));
        let in_order = pool.best().map(|(pending, _)| pending).chain(queued).filter(matches);
        let listed = in_order.skip(options.offset.unwrap_or(0)).take(limit);
        Ok(Mempool {
            pending: pool.pending(),
            queued: pool.len() - pool.pending(),
            capacity: mempool::CAPACITY,
            minimum_fee: pool.minimum_fee(),
            fee_estimate: outbidding.unwrap_or(0).max(pool.minimum_fee()),
            transactions: listed.map(|each| pooled(&pool, each)).collect(),
            matching: pool.all().filter(matches).count(),
        })
    })
    .await
}
