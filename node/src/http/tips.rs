//! Listing the known branches, and excluding and reconsidering blocks.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use zpu_api::{ErrorCode, ExclusionChange, NewExclusion, Tips};
use zpu_consensus::{ChainIndex, Hash};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Segment},
};
use crate::chain::PinsError;

/// The end of each known branch, the pins and the exclusions
#[utoipa::path(get, path = "/v1/tips", tag = "chain", responses((status = 200, description = "The branches", body = Tips), Errors))]
pub(super) async fn tips(State(api): State<Arc<Api>>) -> Reply<Tips> {
    api.reply(|api| Ok(api.chain.tips()?)).await
}

/// Rule out a block and all its descendants
///
/// The reply comes once the node has moved to the best chain without them.
#[utoipa::path(post, path = "/v1/exclusions", tag = "chain", request_body = NewExclusion, responses((status = 200, description = "It is excluded", body = ExclusionChange), Errors))]
pub(super) async fn exclude(
    State(api): State<Arc<Api>>,
    Body(NewExclusion { hash }): Body<NewExclusion>,
) -> Reply<ExclusionChange> {
    api.reply(move |api| {
        let changed = api.submitter.exclude(hash).map_err(refusal)?;
        outcome(api, hash, changed)
    })
    .await
}

/// Take back a block's exclusion, or its mark as invalid
///
/// The block is checked again if its branch is then the best.
#[utoipa::path(
    delete, path = "/v1/exclusions/{hash}", tag = "chain", params(("hash" = String, Path, description = "The block's hash")),
    responses((status = 200, description = "It is reconsidered", body = ExclusionChange), Errors),
)]
pub(super) async fn reconsider(
    State(api): State<Arc<Api>>,
    Segment(hash): Segment<Hash>,
) -> Reply<ExclusionChange> {
    api.reply(move |api| {
        let changed = api.submitter.reconsider(hash).map_err(refusal)?;
        let outcome = outcome(api, hash, changed)?;
        if !outcome.changed && !outcome.known {
            return Err(ApiError::not_found(format!(
                "block {hash} is neither stored nor excluded; /v1/tips lists the exclusions"
            )));
        }
        Ok(outcome)
    })
    .await
}

fn outcome(api: &Api, hash: Hash, changed: bool) -> Result<ExclusionChange, ApiError> {
    let snapshot = api.chain.snapshot();
    Ok(ExclusionChange {
        hash,
        known: snapshot.entry(&hash)?.is_some(),
        changed,
        best_hash: snapshot.tip().hash,
        height: snapshot.tip().height(),
        replays: snapshot.fit().excluded.is_some(),
    })
}

fn refusal(error: PinsError) -> ApiError {
    match error {
        PinsError::Contradiction(what) => {
            let message = format!("{what}. Take the checkpoint out and restart the node first");
            ApiError::new(StatusCode::CONFLICT, ErrorCode::Checkpoint, message)
        }
        PinsError::Genesis | PinsError::TooMany => ApiError::bad_request(error),
        PinsError::Unsaved(cause) => {
            let message = format!("{cause}, so nothing has changed");
            ApiError::internal(message)
        }
        PinsError::Chain(error) => error.into(),
    }
}
