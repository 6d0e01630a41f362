//! Reading and submitting blocks.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{FromRequest, Request, State},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{Block, BlockReceipt, BlockStatus, Blocks, Raw, Transfer};
use zpu_consensus::{ChainIndex, Entry, Hash, encode};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Options, Segment, page_size},
    replies::Replies,
    summary,
};
use crate::ledger::{Placement, Snapshot};

const MAX_BLOCKS: usize = 500;
/// A reply with more transactions than this is a large one.
const FEW_TRANSACTIONS: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum BlockId {
    Height(u64),
    Hash(Hash),
}

impl std::str::FromStr for BlockId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = text.parse().map(Self::Hash).or_else(|_| text.parse().map(Self::Height));
        id.map_err(|_| "a block is named by its height, or by its hash of 64 hex digits")
    }
}

impl BlockId {
    /// The block, which must have its body.
    fn find(&self, snapshot: &Snapshot) -> Result<Entry, ApiError> {
        let entry = self.entry(snapshot)?;
        if snapshot.is_pruned(&entry) {
            let block = format!("block {}", entry.height());
            return Err(ApiError::pruned(block, snapshot.earliest_body()));
        }
        Ok(entry)
    }

    fn entry(&self, snapshot: &Snapshot) -> Result<Entry, ApiError> {
        let tip = snapshot.tip().height();
        match *self {
            Self::Height(height) if height <= tip => Ok(snapshot.best_entry(height)?),
            Self::Height(height) => {
                Err(ApiError::not_found(format!("there is no block {height}; the tip is {tip}")))
            }
            Self::Hash(hash) => snapshot
                .entry(&hash)?
                .ok_or_else(|| ApiError::not_found(format!("there is no block {hash}"))),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct ListOptions {
    /// The highest block to list; the tip by default.
    from: Option<u64>,
    /// How many, up to 500; 20 by default.
    #[param(minimum = 1, maximum = 500)]
    limit: Option<usize>,
}

/// A page of the best chain
#[utoipa::path(get, path = "/v1/blocks", tag = "blocks", params(ListOptions), responses((status = 200, description = "The blocks", body = Blocks), Errors))]
pub(super) async fn list(
    State(api): State<Arc<Api>>,
    Options(options): Options<ListOptions>,
) -> Reply<Blocks> {
    let limit = page_size(options.limit, 20, MAX_BLOCKS)?;
    api.reply(move |api| {
        let snapshot = api.chain.snapshot();
        let from = options.from.unwrap_or(u64::MAX).min(snapshot.tip().height());
        // Below a snapshot, it is not known yet how many transactions a block has.
        let first = snapshot.unverified_height().map_or(0, |height| height + 1);
        if from < first && options.from.is_some_and(|from| from > 0) {
            return Err(ApiError::pruned(format!("block {from}"), snapshot.earliest_body()));
        }
        let mut blocks = Vec::new();
        for height in (first.min(from)..=from).rev().take(limit) {
            blocks.push(summary::of_stored(&api.chain, &snapshot, &snapshot.best_entry(height)?)?);
        }
        Ok(Blocks { blocks })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct BlockOptions {
    /// The first transaction to list.
    offset: Option<usize>,
    /// How many to list; all by default.
    limit: Option<usize>,
}

/// A block, with its transactions
#[utoipa::path(
    get, path = "/v1/blocks/{id}", tag = "blocks",
    params(("id" = String, Path, description = "A height or a hash", pattern = "^([0-9]{1,20}|[0-9a-fA-F]{64})$"), BlockOptions),
    responses((status = 200, description = "The block", body = Block), Errors),
)]
pub(super) async fn block(
    State(api): State<Arc<Api>>,
    Segment(id): Segment<BlockId>,
    Options(options): Options<BlockOptions>,
    Extension(replies): Extension<Replies>,
) -> Result<Response, ApiError> {
    let most = options.limit.unwrap_or(usize::MAX);
    reply_with_transactions(api, &replies, id, most, move |api, snapshot, entry| {
        let start = options.offset.unwrap_or(0);
        let all = snapshot.block(&entry)?.transactions;
        let page = all.iter().skip(start).take(most);
        Ok(Block {
            summary: summary::of_stored(&api.chain, &snapshot, &entry)?,
            transactions: page
                .map(|transaction| Transfer::new(transaction.id(), transaction))
                .collect(),
            fees: all.iter().map(|transaction| u128::from(transaction.fee)).sum(),
        })
    })
    .await
}

/// A block's bytes
#[utoipa::path(
    get, path = "/v1/blocks/{id}/raw", tag = "blocks",
    params(("id" = String, Path, description = "A height or a hash", pattern = "^([0-9]{1,20}|[0-9a-fA-F]{64})$")),
    responses((status = 200, description = "The bytes", body = Raw), Errors),
)]
pub(super) async fn raw(
    State(api): State<Arc<Api>>,
    Segment(id): Segment<BlockId>,
    Extension(replies): Extension<Replies>,
) -> Result<Response, ApiError> {
    reply_with_transactions(api, &replies, id, usize::MAX, |_, snapshot, entry| {
        Ok(Raw { raw: encode(&snapshot.block(&entry)?) })
    })
    .await
}

/// Builds a reply that holds up to `most` of a block's transactions. A large one waits for memory.
async fn reply_with_transactions<T: serde::Serialize + 'static>(
    api: Arc<Api>,
    replies: &Replies,
    id: BlockId,
    most: usize,
    build: impl FnOnce(&Api, Snapshot, Entry) -> Result<T, ApiError> + Send + 'static,
) -> Result<Response, ApiError> {
    let count = move |api: &Api| {
        let snapshot = api.chain.snapshot();
        Ok(snapshot.transaction_count(&id.find(&snapshot)?)?)
    };
    let Json(count) = api.clone().reply(count).await?;
    // Megabytes of JSON are written off the async threads too.
    let encoded = api.reply(move |api| {
        let snapshot = api.chain.snapshot();
        let entry = id.find(&snapshot)?;
        Ok(Json(build(api, snapshot, entry)?).into_response())
    });
    let response = async {
        match encoded.await {
            Ok(Json(response)) => response,
            Err(error) => error.into_response(),
        }
    };
    if count.min(most) <= FEW_TRANSACTIONS {
        return Ok(response.await);
    }
    Ok(replies.of_large_block(response).await)
}

/// Verify and store a block
#[utoipa::path(
    post, path = "/v1/blocks", tag = "blocks", operation_id = "submit_block", request_body = Raw,
    responses((status = 200, description = "It is stored", body = BlockReceipt), Errors),
)]
pub(super) async fn submit(State(api): State<Arc<Api>>, request: Request) -> Reply<BlockReceipt> {
    let turn = api.limits.uploads.clone().acquire_owned().await;
    let Body::<Raw>(body) = Body::from_request(request, &api).await?;
    api.reply(move |api| {
        let _turn = turn;
        api.chain.params().check_encoded_version(&body.raw)?;
        let block = zpu_consensus::Block::decode(&body.raw)?;
        drop(body);
        let hash = block.header.hash();
        let status = match api.submitter.submit_block(block)? {
            Placement::Tip => BlockStatus::Tip,
            Placement::Side => BlockStatus::Side,
            Placement::Known => BlockStatus::Known,
        };
        Ok(BlockReceipt { hash, status })
    })
    .await
}
