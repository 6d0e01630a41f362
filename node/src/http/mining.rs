//! The state of the node's own workers and of its rigs, and the operator's changes to them.

use std::sync::Arc;

use axum::extract::State;
use zpu_api::{Device, Health, Mining, Reward};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::Segment,
};
use crate::{
    clock,
    mining::{
        farm::{Conditions, RemovalError, Report},
        workers::Miner,
    },
};

/// Forget a rig that is not connected. Its blocks stay in the day's earnings
#[utoipa::path(
    delete, path = "/v1/rigs/{id}", tag = "mining", operation_id = "remove_rig",
    params(("id" = String, Path, description = "As `/v1/mining` gives it")),
    responses((status = 200, description = "It is forgotten", body = Health), Errors),
)]
pub(super) async fn remove_rig(
    State(api): State<Arc<Api>>,
    Segment(id): Segment<String>,
) -> Reply<Health> {
    api.reply(move |api| match api.farm.lock().remove_rig(&id, clock::unix_ms()) {
        Ok(()) => Ok(Health { ok: true }),
        Err(RemovalError::Unknown) => {
            Err(ApiError::not_found("there is no such rig; /v1/mining gives each one's id"))
        }
        Err(RemovalError::Connected) => {
            Err(ApiError::bad_request("the rig is connected: stop it, and then remove it"))
        }
    })
    .await
}

/// The node's own workers, its rigs, and what they have earned
#[utoipa::path(get, path = "/v1/mining", tag = "mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn mining(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(read).await
}

/// Pause the node's own workers. Its rigs go on
#[utoipa::path(post, path = "/v1/mining/pause", tag = "mining", operation_id = "pause_mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn pause(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(|api| {
        own_workers(api)?.pause();
        read(api)
    })
    .await
}

/// Resume the node's own workers
#[utoipa::path(post, path = "/v1/mining/resume", tag = "mining", operation_id = "resume_mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn resume(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(|api| {
        own_workers(api)?.resume();
        read(api)
    })
    .await
}

fn own_workers(api: &Api) -> Result<&Miner, ApiError> {
    api.miner.as_deref().ok_or_else(|| {
        ApiError::bad_request("this node has no workers of its own: it was started without --mine")
    })
}

pub(super) fn read(api: &Api) -> Result<Mining, ApiError> {
    let pool = api.miner.as_ref().map(|miner| miner.status()).unwrap_or_default();
    let devices = pool.devices.into_iter().map(|device| Device {
        index: device.index,
        name: device.name,
        backend: device.backend,
        pci: device.pci,
        path: device.path,
        state: device.state.to_string(),
        detail: device.detail,
        attempts_per_s: device.attempts_per_s,
        power_w: device.power_w,
        temperature_c: device.temperature_c,
        accepted: device.accepted,
        errors: device.errors,
        last_error: device.last_error,
    });
    let snapshot = api.chain.snapshot();
    let params = api.chain.params();
    let now_ms = clock::unix_ms();
    let conditions = Conditions {
        now_ms,
        difficulty: params.difficulty(snapshot.tip(), now_ms),
        reward: params.reward(snapshot.tip().height() + 1),
        no_work: api.work.no_work(),
        has_stratum: api.has_stratum,
        workers_attempts_per_s: pool.attempts_per_s,
    };
    // The report is made from a copy, so that shares can be counted meanwhile.
    let accounts = api.farm.lock().clone();
    let Report { rigs, farm, workers, workers_since_ms } =
        accounts.report(&snapshot, &conditions)?;
    let found: Vec<_> = farm.found.iter().filter(|block| block.device.is_some()).cloned().collect();
    let rewards = found.iter().map(|block| Reward { hash: block.hash, amount: block.amount });
    Ok(Mining {
        enabled: api.miner.is_some(),
        mining: pool.mining,
        paused: pool.paused,
        coinbase: api.coinbase,
        attempts_per_s: pool.attempts_per_s,
        accepted: workers.blocks + workers.orphaned,
        rejected: pool.rejected,
        stale: pool.stale,
        orphaned: workers.orphaned,
        devices: devices.collect(),
        since_ms: workers_since_ms,
        earned: workers.earned.into(),
        rewards: rewards.collect(),
        found,
        rigs,
        farm,
    })
}
