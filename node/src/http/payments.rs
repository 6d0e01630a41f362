//! Accounts and transactions.

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use hashlink::LruCache;
use parking_lot::Mutex;
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{
    Account, History, HistoryEntry, HistoryKind, Inclusion, PooledTransfer, ProofStep, Side,
    TransactionInfo, TransactionStatus, Transfer,
};
use zpu_consensus::{
    Address, Entry, Hash, Transaction,
    merkle::{Sibling, Tree},
};
use zpu_storage::{HistoryItem, Position};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Options, Segment, page_size},
    mempool::pooled,
    summary,
};
use crate::{chain::ChainReader, ledger::Snapshot, mempool::DropReason};

pub(super) const MAX_HISTORY: usize = 500;
/// The tree of the largest block takes 1 MiB.
const CACHED_TREES: usize = 16;

/// The Merkle trees that were asked about last, by their roots. Without them, asking for each
/// payment of a block would hash the whole block once for each.
static TREES: LazyLock<Mutex<LruCache<Hash, Arc<Tree>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(CACHED_TREES)));

/// An account's balance and nonce
#[utoipa::path(
    get, path = "/v1/accounts/{address}", tag = "payments",
    params(("address" = String, Path, description = "Bech32m, starting with tzpu1")),
    responses((status = 200, description = "The account; all zero if it does not exist", body = Account), Errors),
)]
pub(super) async fn account(
    State(api): State<Arc<Api>>,
    Segment(address): Segment<Address>,
) -> Reply<Account> {
    api.reply(move |api| {
        let (mempool, snapshot) = api.chain.mempool_with_snapshot();
        let account = snapshot.account(&address)?;
        let (next_nonce, pending_out) = mempool.commitments(&address, &account);
        let allocations = &api.chain.params().allocations;
        let funded = allocations.binary_search_by_key(&address, |(funded, _)| *funded);
        Ok(Account {
            address,
            balance: account.balance,
            nonce: account.nonce,
            next_nonce,
            pending_out,
            genesis_balance: funded.map_or(0, |index| allocations[index].1),
        })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct HistoryOptions {
    /// The `next` or the `previous` of another page.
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
    State(api): State<Arc<Api>>,
    Segment(address): Segment<Address>,
    Options(options): Options<HistoryOptions>,
) -> Reply<History> {
    let limit = page_size(options.limit, 50, MAX_HISTORY)?;
    let position = |cursor: &str| {
        let (height, index) = cursor.split_once('-')?;
        Some(Position { height: height.parse().ok()?, index: index.parse().ok()? })
    };
    let unreadable = || ApiError::bad_request("`cursor` is not the `next` of a page");
    let newest =
        options.cursor.map(|cursor| position(&cursor).ok_or_else(unreadable)).transpose()?;
    api.reply(move |api| {
        let snapshot = api.chain.snapshot();
        let mut items = snapshot.history(&address, newest, limit + 1)?;
        let next = items.get(limit).map(|(position, ..)| cursor_at(*position));
        items.truncate(limit);
        let previous = match newest {
            Some(newest) => snapshot.position_above(&address, newest, limit)?.map(cursor_at),
            None => None,
        };
        let items = items.into_iter().map(|(_, block, item)| history_entry(address, &block, item));
        let earliest_body = snapshot.earliest_body();
        Ok(History { items: items.collect(), next, previous, earliest_body })
    })
    .await
}

fn cursor_at(position: Position) -> String {
    format!("{}-{}", position.height, position.index)
}

pub(super) fn history_entry(address: Address, block: &Entry, item: HistoryItem) -> HistoryEntry {
    let entry = |kind, amount| HistoryEntry {
        kind,
        height: block.height(),
        block_hash: block.hash,
        timestamp_ms: block.header.timestamp_ms,
        id: None,
        counterparty: None,
        amount,
        fee: 0,
    };
    let transfer = match item {
        HistoryItem::Reward(earned) => return entry(HistoryKind::Reward, earned),
        HistoryItem::Transfer(transfer) => transfer,
    };
    let kind = if transfer.from != address {
        HistoryKind::Received
    } else if transfer.to == address {
        HistoryKind::SentToSelf
    } else {
        HistoryKind::Sent
    };
    let counterparty = if kind == HistoryKind::Received { transfer.from } else { transfer.to };
    HistoryEntry {
        id: Some(transfer.id()),
        counterparty: Some(counterparty),
        fee: transfer.fee,
        ..entry(kind, transfer.amount)
    }
}

/// A transaction, pooled or confirmed
#[utoipa::path(
    get, path = "/v1/transactions/{id}", tag = "payments",
    params(("id" = String, Path, pattern = "^[0-9a-fA-F]{64}$")),
    responses((status = 200, description = "The transaction", body = TransactionInfo), Errors),
)]
pub(super) async fn transaction(
    State(api): State<Arc<Api>>,
    Segment(id): Segment<Hash>,
) -> Reply<TransactionInfo> {
    api.reply(move |api| {
        let (mempool, snapshot) = api.chain.mempool_with_snapshot();
        let found = mempool.get(&id).map(|found| pooled(&mempool, found));
        let reason = mempool.dropped.of(&id);
        drop(mempool);
        let Some(PooledTransfer { transfer, status }) = found else {
            return confirmed(&api.chain, &snapshot, id, reason);
        };
        Ok(TransactionInfo {
            transfer,
            status,
            block: None,
            confirmations: 0,
            is_final: false,
            work_since: 0,
            merkle_proof: None,
        })
    })
    .await
}

fn confirmed(
    chain: &ChainReader,
    snapshot: &Snapshot,
    id: Hash,
    reason: Option<DropReason>,
) -> Result<TransactionInfo, ApiError> {
    let unknown = || match reason {
        Some(reason) => dropped(id, reason),
        None if snapshot.earliest_body() > 0 => ApiError::not_found(format!(
            "the fate of transaction {id} is unknown: it is neither pooled nor on the best chain from height {}, below which this node is pruned",
            snapshot.earliest_body()
        )),
        None => {
            ApiError::not_found(format!("transaction {id} is neither pooled nor on the best chain"))
        }
    };
    let Position { height, index } = snapshot.position(&id)?.ok_or_else(unknown)?;
    let entry = snapshot.best_entry(height)?;
    let header = entry.header;
    let tip = snapshot.tip();
    let place = index as usize;
    let transaction = snapshot.transactions(&entry, place..place + 1)?.pop().ok_or_else(unknown)?;
    let step = |sibling| match sibling {
        Sibling::Left(hash) => ProofStep { side: Side::Left, hash },
        Sibling::Right(hash) => ProofStep { side: Side::Right, hash },
    };
    let proof = tree_of(snapshot, &entry)?.proof(place);
    Ok(TransactionInfo {
        transfer: Transfer::new(id, &transaction),
        status: TransactionStatus::Confirmed,
        block: Some(Inclusion {
            hash: entry.hash,
            height,
            timestamp_ms: header.timestamp_ms,
            tx_root: header.tx_root,
            index,
        }),
        confirmations: tip.height() - height + 1,
        // The mempool's snapshot does not follow a pin that leaves the tip as it is.
        is_final: summary::is_final(&chain.snapshot(), &entry)?,
        work_since: tip.total_work - entry.total_work + u128::from(header.difficulty),
        merkle_proof: Some(proof.into_iter().map(step).collect()),
    })
}

fn dropped(id: Hash, reason: DropReason) -> ApiError {
    let mut error = ApiError::not_found(format!("transaction {id} {reason}"));
    if let DropReason::Replaced(replacement) = reason {
        error.detail.replaced_by = Some(replacement);
    }
    error
}

fn tree_of(snapshot: &Snapshot, entry: &Entry) -> Result<Arc<Tree>, ApiError> {
    let root = entry.header.tx_root;
    if let Some(tree) = TREES.lock().get(&root) {
        return Ok(tree.clone());
    }
    let ids = Transaction::ids(&snapshot.block(entry)?.transactions);
    let tree = Arc::new(Tree::new(ids));
    TREES.lock().insert(root, tree.clone());
    Ok(tree)
}
