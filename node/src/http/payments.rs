//! Accounts, transactions and the pool.

use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{
    Account, History, HistoryEntry, HistoryKind, Inclusion, Mempool, PooledTransfer, ProofStep,
    Raw, Side, TransactionInfo, TransactionReceipt, TransactionStatus, Transfer,
};
use zpu_consensus::{
    Address, Entry, Hash, Transaction, VerifiedTransaction,
    merkle::{self, Sibling},
};
use zpu_storage::{HistoryItem, Position};

use super::{
    Api, ApiError, Reply,
    error::{Body, Errors, Options, Segment, page_size},
};
use crate::{Admission, ledger::Snapshot, mempool};

const MAX_HISTORY: usize = 500;
const LISTED_POOLED: usize = 100;

/// An account's balance and nonce
#[utoipa::path(
    get, path = "/v1/accounts/{address}", tag = "payments",
    params(("address" = String, Path, description = "Bech32m, starting with tzpu1")),
    responses((status = 200, description = "The account; all zero if it does not exist", body = Account), Errors),
)]
pub(super) async fn account(
    State(api): State<Api>,
    Segment(address): Segment<Address>,
) -> Reply<Account> {
    api.reply(move |api| {
        let (pool, snapshot) = api.node.chain.pool();
        let account = snapshot.account(&address)?;
        let (next_nonce, pending_out) = pool.commitments(&address, &account);
        Ok(Account {
            address,
            balance: account.balance,
            nonce: account.nonce,
            next_nonce,
            pending_out,
        })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct HistoryOptions {
    /// The `next` of the page before.
    cursor: Option<String>,
    /// How many items, up to 500; 50 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// An address's transfers and rewards
#[utoipa::path(
    get, path = "/v1/accounts/{address}/history", tag = "payments",
    params(("address" = String, Path, description = "Bech32m, starting with tzpu1"), HistoryOptions),
    responses((status = 200, description = "A page", body = History), Errors),
)]
pub(super) async fn history(
    State(api): State<Api>,
    Segment(address): Segment<Address>,
    Options(options): Options<HistoryOptions>,
) -> Reply<History> {
    let limit = page_size(options.limit, 50, MAX_HISTORY)?;
    let position = |cursor: &str| {
        let (height, index) = cursor.split_once('-')?;
        Some(Position { height: height.parse().ok()?, index: index.parse().ok()? })
    };
    let unreadable = || ApiError::bad_request("`cursor` is not the `next` of a page");
    let newest = options.cursor.map(|it| position(&it).ok_or_else(unreadable)).transpose()?;
    api.reply(move |api| {
        let mut items = api.node.chain.snapshot().history(&address, newest, limit + 1)?;
        let next = items.get(limit).map(|(it, ..)| format!("{}-{}", it.height, it.index));
        items.truncate(limit);
        let items = items.into_iter().map(|(_, block, item)| history_entry(address, &block, item));
        Ok(History { items: items.collect(), next })
    })
    .await
}

fn history_entry(address: Address, block: &Entry, item: HistoryItem) -> HistoryEntry {
    let (kind, id, counterparty, amount, fee) = match item {
        HistoryItem::Reward(earned) => (HistoryKind::Reward, None, None, earned, 0),
        HistoryItem::Transfer(it) => {
            let (kind, other) = match (it.from == address, it.to == address) {
                (true, true) => (HistoryKind::SentToSelf, address),
                (true, false) => (HistoryKind::Sent, it.to),
                (false, _) => (HistoryKind::Received, it.from),
            };
            (kind, Some(it.id()), Some(other), it.amount, it.fee)
        }
    };
    let (height, block_hash, timestamp_ms) =
        (block.height(), block.hash, block.header.timestamp_ms);
    HistoryEntry { kind, height, block_hash, timestamp_ms, id, counterparty, amount, fee }
}

/// Pool and gossip a transaction
#[utoipa::path(
    post, path = "/v1/transactions", tag = "payments", operation_id = "submit_transaction", request_body = Raw,
    responses((status = 200, description = "It is pooled, or was confirmed before", body = TransactionReceipt), Errors),
)]
pub(super) async fn submit(
    State(api): State<Api>,
    Body(body): Body<Raw>,
) -> Reply<TransactionReceipt> {
    let transaction = Transaction::decode(&body.raw)?;
    api.reply(move |api| {
        let id = transaction.id();
        if api.node.chain.offer(transaction.clone())?? == Admission::Added {
            api.node.gossip(transaction);
        }
        let (pool, snapshot) = api.node.chain.pool();
        let status = match pool.get(&id) {
            Some(found) => pooled(&pool, found).status,
            None if snapshot.position(&id)?.is_some() => TransactionStatus::Confirmed,
            None => {
                return Err(ApiError::bad_request("another transaction took its place at once"));
            }
        };
        Ok(TransactionReceipt { id, status })
    })
    .await
}

fn pooled(pool: &mempool::Mempool, transaction: &VerifiedTransaction) -> PooledTransfer {
    let status = if pool.is_pending(transaction) {
        TransactionStatus::Pending
    } else {
        TransactionStatus::Queued
    };
    PooledTransfer { transfer: Transfer::new(transaction.id(), transaction), status }
}

/// A transaction, pooled or confirmed
#[utoipa::path(
    get, path = "/v1/transactions/{id}", tag = "payments",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{64}$")),
    responses((status = 200, description = "The transaction", body = TransactionInfo), Errors),
)]
pub(super) async fn transaction(
    State(api): State<Api>,
    Segment(id): Segment<Hash>,
) -> Reply<TransactionInfo> {
    api.reply(move |api| {
        let (pool, snapshot) = api.node.chain.pool();
        let found = pool.get(&id).map(|it| pooled(&pool, it));
        drop(pool);
        let Some(PooledTransfer { transfer, status }) = found else {
            return confirmed(&snapshot, id);
        };
        Ok(TransactionInfo {
            transfer,
            status,
            block: None,
            confirmations: 0,
            work_since: 0,
            merkle_proof: None,
        })
    })
    .await
}

fn confirmed(snapshot: &Snapshot, id: Hash) -> Result<TransactionInfo, ApiError> {
    let unknown =
        || ApiError::not_found(format!("transaction {id} is neither pooled nor on the best chain"));
    let Position { height, index } = snapshot.position(&id)?.ok_or_else(unknown)?;
    let (entry, tip) = (snapshot.best_entry(height)?, snapshot.tip());
    let (header, transactions) = (entry.header, snapshot.block(&entry)?.transactions);
    let step = |sibling| match sibling {
        Sibling::Left(hash) => ProofStep { side: Side::Left, hash },
        Sibling::Right(hash) => ProofStep { side: Side::Right, hash },
    };
    let proof = merkle::proof(&Transaction::ids(&transactions), index as usize);
    Ok(TransactionInfo {
        transfer: Transfer::new(id, transactions.get(index as usize).ok_or_else(unknown)?),
        status: TransactionStatus::Confirmed,
        block: Some(Inclusion {
            hash: entry.hash,
            height,
            timestamp_ms: header.timestamp_ms,
            tx_root: header.tx_root,
            index,
        }),
        confirmations: tip.height() - height + 1,
        work_since: tip.total_work - entry.total_work + u128::from(header.difficulty),
        merkle_proof: Some(proof.into_iter().map(step).collect()),
    })
}

/// The pool, and a fee estimate
#[utoipa::path(get, path = "/v1/mempool", tag = "payments", responses((status = 200, description = "The pool", body = Mempool), Errors))]
pub(super) async fn mempool(State(api): State<Api>) -> Reply<Mempool> {
    api.reply(|api| {
        let room = api.node.chain.params().max_block_transactions as usize;
        let (pool, _) = api.node.chain.pool();
        let next_block = pool.best().take(if pool.pending() >= room { room } else { 0 });
        let outbidding = next_block.map(|(it, _)| it.fee.saturating_add(1)).min();
        let queued = pool.all().filter(|it| !pool.is_pending(it));
        let listed = pool.best().map(|(it, _)| it).chain(queued).take(LISTED_POOLED);
        Ok(Mempool {
            pending: pool.pending(),
            queued: pool.len() - pool.pending(),
            capacity: mempool::CAPACITY,
            minimum_fee: pool.minimum_fee(),
            fee_estimate: outbidding.unwrap_or(0).max(pool.minimum_fee()),
            transactions: listed.map(|it| pooled(&pool, it)).collect(),
        })
    })
    .await
}
