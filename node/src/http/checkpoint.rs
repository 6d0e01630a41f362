//! The steward's latest checkpoint. Anyone may hand one in, as its signature is all its authority.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use zpu_api::{CheckpointInfo, CheckpointState, ErrorCode, Raw};
use zpu_consensus::{ChainIndex, Checkpoint, encode};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::Body,
};
use crate::services::Checkpoints;

/// The steward's latest checkpoint
#[utoipa::path(
    get, path = "/v1/checkpoint", tag = "blocks", operation_id = "checkpoint",
    responses((status = 200, description = "The checkpoint", body = CheckpointInfo), Errors),
)]
pub(super) async fn latest(State(api): State<Arc<Api>>) -> Reply<CheckpointInfo> {
    api.reply(read).await
}

/// Hand in a checkpoint that the steward has signed
///
/// One that is not the latest changes nothing, and is no error.
#[utoipa::path(
    post, path = "/v1/checkpoint", tag = "blocks", operation_id = "submit_checkpoint", request_body = Raw,
    responses((status = 200, description = "The latest checkpoint, which is in force", body = CheckpointInfo), Errors),
)]
pub(super) async fn submit(
    State(api): State<Arc<Api>>,
    Body(body): Body<Raw>,
) -> Reply<CheckpointInfo> {
    let checkpoint = Checkpoint::decode(&body.raw)?;
    let submitted = checkpoints(&api)?.submit(checkpoint).await;
    submitted
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, ErrorCode::BadSignature, error))?;
    api.reply(read).await
}

fn checkpoints(api: &Api) -> Result<&Checkpoints, ApiError> {
    api.checkpoints.as_ref().ok_or_else(|| {
        let cause = match api.chain.params().steward {
            Some(_) => "it was started with --no-steward",
            None => "its spec names none",
        };
        ApiError::not_found(format!("this node follows no steward: {cause}"))
    })
}

fn read(api: &Api) -> Result<CheckpointInfo, ApiError> {
    let checkpoints = checkpoints(api)?;
    let steward = checkpoints.steward();
    let checkpoint = checkpoints.in_force().ok_or_else(|| {
        ApiError::not_found(format!(
            "no checkpoint of the steward, {steward}, has reached this node"
        ))
    })?;
    let Checkpoint { sequence, pin, .. } = checkpoint;
    let snapshot = api.chain.snapshot();
    let state = if snapshot.best_hash(pin.height)? == Some(pin.hash) {
        CheckpointState::Final
    } else if snapshot.pins().iter().any(|in_force| in_force == pin) {
        CheckpointState::Waiting
    } else {
        CheckpointState::Overruled
    };
    let raw = encode(&checkpoint);
    Ok(CheckpointInfo { sequence, height: pin.height, hash: pin.hash, raw, steward, state })
}
