//! The cursor with which a program follows an account through reorganisations.
//!
//! A cursor is a block. It stands for the account's history on the branch that ends there, so a page
//! always ends with a whole block, and may end on a branch that has been left.

use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::AccountChanges;
use zpu_consensus::{Address, ChainIndex, Entry, Hash, Params};
use zpu_storage::HistoryItem;

use super::{
    Api, ApiError, Reply,
    error::{Errors, Options, Segment, page_size},
    payments::{MAX_HISTORY, history_entry},
};
use crate::{farm::Paid, ledger::Snapshot};

/// A branch that has been left has no index. A page reads this many of its blocks and transactions.
const MAX_READ: usize = 32_768;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ChangesOptions {
    /// The `next` of the last reply, or any block's hash; genesis by default.
    #[param(value_type = Option<String>)]
    since: Option<Hash>,
    /// The page ends with the block in which it reaches this many entries, up to 500; 100 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// What has left and joined an address's history since a block
#[utoipa::path(
    get, path = "/v1/accounts/{address}/changes", tag = "payments",
    params(("address" = String, Path, description = "Bech32m, starting with tzpu1"), ChangesOptions),
    responses((status = 200, description = "A page", body = AccountChanges), Errors),
)]
pub(super) async fn changes(
    State(api): State<Api>,
    Segment(address): Segment<Address>,
    Options(options): Options<ChangesOptions>,
) -> Reply<AccountChanges> {
    let limit = page_size(options.limit, 100, MAX_HISTORY)?;
    api.reply(move |api| {
        let (params, snapshot) = (api.node.chain.params(), api.node.chain.snapshot());
        let since = options.since.unwrap_or(params.genesis().hash);
        let cursor = snapshot.entry(&since)?.ok_or_else(|| unknown(since))?;
        if !snapshot.can_change_to(&cursor)? {
            return Err(too_old(&snapshot)?);
        }
        let mut page = AccountChanges::default();
        let cursor = take_back(params, &snapshot, address, cursor, limit, &mut page)?;
        page.next = cursor.hash;
        if snapshot.is_best(&cursor)? && page.removed.len() < limit {
            let room = limit - page.removed.len();
            let items = snapshot.history_from(&address, cursor.height() + 1, room)?;
            let last = items.last().filter(|_| items.len() >= room);
            page.next = last.map_or(snapshot.tip().hash, |(_, block, _)| block.hash);
            let entries =
                items.into_iter().map(|(_, block, item)| history_entry(address, &block, item));
            page.added = entries.collect();
        }
        page.more = page.next != snapshot.tip().hash;
        Ok(page)
    })
    .await
}

/// Walks down from `cursor` towards the best chain, and says how far it came.
fn take_back(
    params: &Params,
    snapshot: &Snapshot,
    address: Address,
    mut cursor: Entry,
    limit: usize,
    page: &mut AccountChanges,
) -> Result<Entry, ApiError> {
    let mut read = 0;
    while !snapshot.is_best(&cursor)? && page.removed.len() < limit && read < MAX_READ {
        let block = snapshot.block(&cursor)?;
        read += 1 + block.transactions.len();
        let is_miner = block.header.miner == address;
        let reward = is_miner.then(|| HistoryItem::Reward(Paid::of(params, &block).amount));
        let own = block.transactions.into_iter().filter(|it| [it.from, it.to].contains(&address));
        let items = own.map(HistoryItem::Transfer).chain(reward);
        page.removed.extend(items.rev().map(|item| history_entry(address, &cursor, item)));
        cursor = snapshot.stored(&cursor.header.parent)?;
    }
    page.removed.reverse();
    Ok(cursor)
}

fn unknown(since: Hash) -> ApiError {
    let message = format!(
        "this node does not know the block {since}. If it is still syncing, try later. Otherwise forget \
         what you have stored, and start again without `since`"
    );
    ApiError::new(StatusCode::NOT_FOUND, "unknown_cursor", message)
}

fn too_old(snapshot: &Snapshot) -> Result<ApiError, ApiError> {
    let earliest = snapshot.earliest_body();
    let mut error = ApiError::pruned("the history after that cursor", earliest);
    error.detail.message += &format!(
        ", or start again with since={}, which leaves out all before that height",
        snapshot.best_entry(earliest - 1)?.hash
    );
    Ok(error)
}
