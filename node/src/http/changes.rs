//! The cursor with which a program follows an account through reorganisations.
//!
//! A cursor is a block. It stands for the account's history on the branch that ends there, so a page
//! always ends with a whole block, and may end on a branch that has been left.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{AccountChanges, ErrorCode};
use zpu_consensus::{Address, ChainIndex, Entry, Hash, Params};
use zpu_p2p::sync;
use zpu_storage::HistoryItem;

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Options, Segment, page_size},
    payments::{MAX_HISTORY, history_entry},
};
use crate::{ledger::Snapshot, mining::farm::Paid};

/// A branch that has been left has no index, and anyone can name a long one. So a page reads at most
/// this many of its blocks and transactions.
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
    State(api): State<Arc<Api>>,
    Segment(address): Segment<Address>,
    Options(options): Options<ChangesOptions>,
) -> Reply<AccountChanges> {
    let limit = page_size(options.limit, 100, MAX_HISTORY)?;
    api.reply(move |api| {
        let params = api.chain.params();
        let snapshot = api.chain.snapshot();
        let since = options.since.unwrap_or(params.genesis().hash);
        let start = snapshot.entry(&since)?.ok_or_else(|| unknown(api, &snapshot, since))?;
        let mut page = AccountChanges::default();
        let cursor = list_removed(params, &snapshot, address, start, limit, &mut page)?;
        page.next = cursor.hash;
        let has_what_follows =
            snapshot.is_best(&cursor)? && cursor.height() + 1 >= snapshot.earliest_body();
        if cursor == start && !has_what_follows {
            return Err(too_old(api, &snapshot, &cursor)?);
        }
        if has_what_follows && page.removed.len() < limit {
            let room = limit - page.removed.len();
            let items = snapshot.history_from(&address, cursor.height() + 1, room)?;
            let is_page_full = items.len() >= room;
            page.next = match items.last() {
                Some((_, block, _)) if is_page_full => block.hash,
                _ => snapshot.tip().hash,
            };
            let entries =
                items.into_iter().map(|(_, block, item)| history_entry(address, &block, item));
            page.added = entries.collect();
        }
        page.more = page.next != snapshot.tip().hash;
        Ok(page)
    })
    .await
}

/// Walks down from `cursor` towards the best chain, and lists the address's entries on the way as
/// removed. It stops at a pruned block or a full page, and gives the block that it has reached.
fn list_removed(
    params: &Params,
    snapshot: &Snapshot,
    address: Address,
    mut cursor: Entry,
    limit: usize,
    page: &mut AccountChanges,
) -> Result<Entry, ApiError> {
    let mut read = 0;
    while !snapshot.is_best(&cursor)? && page.removed.len() < limit && read < MAX_READ {
        if snapshot.is_pruned(&cursor) {
            break;
        }
        let block = snapshot.block(&cursor)?;
        read += 1 + block.transactions.len();
        let mut reward = None;
        if block.header.miner == address {
            reward = Some(HistoryItem::Reward(Paid::of(params, &block).amount));
        }
        let own =
            block.transactions.into_iter().filter(|each| [each.from, each.to].contains(&address));
        let items = own.map(HistoryItem::Transfer).chain(reward);
        page.removed.extend(items.rev().map(|item| history_entry(address, &cursor, item)));
        cursor = snapshot.stored(&cursor.header.parent)?;
    }
    page.removed.reverse();
    Ok(cursor)
}

fn unknown(api: &Api, snapshot: &Snapshot, since: Hash) -> ApiError {
    let is_syncing = api.sync.progress().state == sync::State::Syncing;
    if is_syncing || snapshot.unverified_height().is_some() {
        return ApiError::not_synced(format!(
            "this node does not know the block {since}, and is still fetching blocks: try later"
        ));
    }
    let message = format!(
        "this node does not know the block {since}. If it has no peers yet, try later. Otherwise forget \
         what you have stored, and start again without `since`"
    );
    ApiError::new(StatusCode::NOT_FOUND, ErrorCode::UnknownCursor, message)
}

/// The height from which the node holds every body, once it has verified those below a snapshot.
fn earliest_body_in_the_end(api: &Api, snapshot: &Snapshot) -> u64 {
    if snapshot.unverified_height().is_none() {
        return snapshot.earliest_body();
    }
    let first_kept = |kept| (snapshot.tip().height() + 1).saturating_sub(kept);
    api.kept.map_or(0, first_kept).min(snapshot.earliest_body())
}

/// Why nothing can be said of what follows `cursor`.
fn too_old(api: &Api, snapshot: &Snapshot, cursor: &Entry) -> Result<ApiError, ApiError> {
    let earliest = earliest_body_in_the_end(api, snapshot);
    let is_best = snapshot.is_best(cursor)?;
    if is_best && cursor.height() + 1 >= earliest {
        return Ok(ApiError::not_synced(
            "this node is still verifying the blocks after that cursor: try later, with the same one",
        ));
    }
    let restart = snapshot.best_entry(earliest.saturating_sub(1))?.hash;
    let mut error = ApiError::pruned("the history after that cursor", snapshot.earliest_body());
    if !is_best {
        error.detail.message += ", since the cursor is on a branch that has been undone";
    }
    error.detail.message += &format!(
        ", or start again with since={restart}, which leaves out all before height {earliest}"
    );
    Ok(error)
}
