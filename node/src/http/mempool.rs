//! Adding to the mempool, and listing it.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{Mempool, PooledTransfer, Raw, TransactionReceipt, TransactionStatus, Transfer};
use zpu_consensus::{Address, Transaction, VerifiedTransaction};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Options, page_size},
};
use crate::{mempool, submitter::PaymentTerms};

const MAX_LISTED: usize = 500;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SubmitOptions {
    /// Refuse it with `nonce_taken` if it would replace a transaction, or was sent before.
    new: Option<bool>,
    /// With `new`: its signature is salted, so no other payer can have sent the same bytes. If the
    /// node has had it, it is not refused as another's.
    unique: Option<bool>,
}

/// Pool and gossip a transaction
#[utoipa::path(
    post, path = "/v1/transactions", tag = "payments", operation_id = "submit_transaction", request_body = Raw, params(SubmitOptions),
    responses((status = 200, description = "It is pooled and on disk, or was confirmed before", body = TransactionReceipt), Errors),
)]
pub(super) async fn submit(
    State(api): State<Arc<Api>>,
    Options(options): Options<SubmitOptions>,
    Body(body): Body<Raw>,
) -> Reply<TransactionReceipt> {
    let transaction = Transaction::decode(&body.raw)?;
    let id = transaction.id();
    let sender = transaction.from;
    // A sender's reverted payments come back first. The wait comes before the request takes a turn,
    // so that it holds up no other.
    api.submitter.restored_for(&sender).await;
    let Json(status) = api.clone().reply(move |api| admit(api, transaction, &options)).await?;
    // A reorganisation may have come in between, and the save must cover what that brings back.
    api.submitter.restored_for(&sender).await;
    // Also for one that was known, whose first sender may still be waiting for the disk.
    let is_saved = api.mempool_saver.save().await;
    if !is_saved && status != Some(TransactionStatus::Confirmed) {
        let message = "the node has the payment, and could not put it on disk. It may still be \
                       mined, so send the same bytes again and sign no other";
        return Err(ApiError::internal(message));
    }
    let displaced = || ApiError::bad_request("another transaction took its place at once");
    Ok(Json(TransactionReceipt { id, status: status.ok_or_else(displaced)? }))
}

/// Adds a transaction to the mempool. It has no status if it has left again.
fn admit(
    api: &Api,
    transaction: Transaction,
    options: &SubmitOptions,
) -> Result<Option<TransactionStatus>, ApiError> {
    let id = transaction.id();
    let terms = match (options.new, options.unique) {
        (Some(true), Some(true)) => PaymentTerms::Unique,
        (Some(true), _) => PaymentTerms::New,
        _ => PaymentTerms::MayReplace,
    };
    api.submitter.submit_payment(transaction, terms)?;
    let (mempool, snapshot) = api.chain.mempool_with_snapshot();
    if let Some(found) = mempool.get(&id) {
        return Ok(Some(pooled(&mempool, found).status));
    }
    drop(mempool);
    Ok(snapshot.position(&id)?.map(|_| TransactionStatus::Confirmed))
}

pub(super) fn pooled(
    mempool: &mempool::Mempool,
    transaction: &VerifiedTransaction,
) -> PooledTransfer {
    let status = if mempool.is_pending(transaction) {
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
    State(api): State<Arc<Api>>,
    Options(options): Options<ListOptions>,
) -> Reply<Mempool> {
    let limit = page_size(options.limit, 100, MAX_LISTED)?;
    api.reply(move |api| {
        let next_height = api.chain.snapshot().tip().height() + 1;
        let room = api.chain.params().rules(next_height).max_block_transactions as usize;
        let mempool = api.chain.mempool();
        let matches = |each: &&VerifiedTransaction| {
            options.address.is_none_or(|address| [each.from, each.to].contains(&address))
        };
        let queued = mempool.all().filter(|each| !mempool.is_pending(each));
        let in_order = mempool.best().chain(queued).filter(matches);
        let listed = in_order.skip(options.offset.unwrap_or(0)).take(limit);
        Ok(Mempool {
            pending: mempool.pending(),
            queued: mempool.len() - mempool.pending(),
            capacity: mempool::CAPACITY,
            minimum_fee: mempool.minimum_fee(),
            fee_estimate: fee_estimate(&mempool, room),
            transactions: listed.map(|each| pooled(&mempool, each)).collect(),
            matching: mempool.all().filter(matches).count(),
        })
    })
    .await
}

/// A fee that is enough for the next block, which has `room` for that many transactions.
fn fee_estimate(mempool: &mempool::Mempool, room: usize) -> u64 {
    if mempool.pending() < room {
        return mempool.minimum_fee();
    }
    let outbidding = mempool.best().take(room).map(|mined| mined.fee.saturating_add(1)).min();
    outbidding.unwrap_or(0).max(mempool.minimum_fee())
}
