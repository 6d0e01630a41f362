//! Work for outside miners, and the state of the node's own and of its rigs.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{
    BlockFate, Device, Farm, FoundBlock, Mining, Reward, Submission, SubmissionReply, Work,
};
use zpu_consensus::{Address, Hash, target};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Options},
};
use crate::{clock, mining::templates::describe};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WorkOptions {
    /// Who is paid; the node's `--coinbase` by default.
    #[param(value_type = Option<String>)]
    address: Option<Address>,
    /// A `work_id`. The reply waits until there is other work, a second at most. Without it, the work
    /// has every payment accepted so far.
    after: Option<String>,
}

/// A block to mine
#[utoipa::path(get, path = "/v1/work", tag = "mining", params(WorkOptions), responses((status = 200, description = "The work", body = Work), Errors))]
pub(super) async fn work(
    State(api): State<Arc<Api>>,
    Options(options): Options<WorkOptions>,
) -> Reply<Work> {
    let miner = options.address.or(api.coinbase).ok_or_else(|| {
        ApiError::bad_request(
            "no address would be paid: give `address`, or start the node with --coinbase",
        )
    })?;
    zpu_genesis::check_payee(api.chain.params(), &miner).map_err(ApiError::bad_request)?;
    let after = options.after.and_then(|id| id.parse().ok());
    let work = api.work.work(miner, after).await?.ok_or_else(|| {
        ApiError::not_synced("the node has not caught up with a peer; to start a network alone, it needs --bootstrap")
    })?;
    let profile = describe(api.chain.params().pow_profile);
    Ok(Json(Work {
        api_version: 1,
        work_id: work.id.to_string(),
        version: profile.id,
        profile,
        height: work.header.height,
        parent: work.header.parent,
        header_without_nonce: work.header.without_nonce(),
        challenge: Hash(work.header.attempt().challenge),
        target: Hash(target(work.header.difficulty)),
        epoch_seed: Hash(work.epoch_seed),
        next_epoch_seed: work.next_epoch_seed.map(Hash),
    }))
}

/// Submit a winning nonce
#[utoipa::path(
    post, path = "/v1/submit", tag = "mining", operation_id = "submit_nonce", request_body = Submission,
    responses((status = 200, description = "Accepted or not, also for an unreadable body", body = SubmissionReply), Errors),
)]
pub(super) async fn submit(
    State(api): State<Arc<Api>>,
    body: Result<Body<Submission>, ApiError>,
) -> Reply<SubmissionReply> {
    let solved = match body {
        Ok(Body(Submission { work_id, nonce })) => {
            api.reply(move |api| {
                work_id.parse().map_or(Ok(None), |id| Ok(api.work.solve(id, nonce)?))
            })
            .await
        }
        // The guards on a body's type and size hold here as everywhere.
        Err(error) if error.status != axum::http::StatusCode::BAD_REQUEST => return Err(error),
        Err(error) => Err(error),
    };
    let refused =
        |error: String| SubmissionReply { accepted: false, block_hash: None, error: Some(error) };
    Ok(Json(match solved {
        Ok(Json(Some(paid))) => {
            SubmissionReply { accepted: true, block_hash: Some(paid.hash), error: None }
        }
        Ok(Json(None)) => refused("stale: the tip has changed, or the work is unknown".into()),
        Err(ApiError { detail, .. }) => refused(format!("{}: {}", detail.code, detail.message)),
    }))
}

/// The node's own workers, its rigs, and what they have earned
#[utoipa::path(get, path = "/v1/mining", tag = "mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn mining(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(|api| Ok(read(api))).await
}

/// Pause the node's own workers. Its rigs go on
#[utoipa::path(post, path = "/v1/mining/pause", tag = "mining", operation_id = "pause_mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn pause(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(|api| set_paused(api, true)).await
}

/// Resume the node's own workers
#[utoipa::path(post, path = "/v1/mining/resume", tag = "mining", operation_id = "resume_mining", responses((status = 200, description = "The workers", body = Mining), Errors))]
pub(super) async fn resume(State(api): State<Arc<Api>>) -> Reply<Mining> {
    api.reply(|api| set_paused(api, false)).await
}

fn set_paused(api: &Api, is_paused: bool) -> Result<Mining, ApiError> {
    let miner = api.miner.as_ref().ok_or_else(|| {
        ApiError::bad_request("this node has no workers of its own: it was started without --mine")
    })?;
    miner.set_paused(is_paused);
    Ok(read(api))
}

pub(super) fn read(api: &Api) -> Mining {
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
    let found = pool.found.into_iter().map(|block| FoundBlock {
        height: block.height,
        hash: Hash(block.hash),
        device: block.device,
        found_at_ms: block.found_at_ms,
        fate: match block.fate {
            zpu_miner_gpu::FoundBlockState::Accepted => BlockFate::Accepted,
            zpu_miner_gpu::FoundBlockState::Orphaned => BlockFate::Orphaned,
        },
    });
    let snapshot = api.chain.snapshot();
    let now_ms = clock::unix_ms();
    let accounts = api.farm.lock().clone();
    let rigs = accounts.rigs(now_ms);
    let rate = pool.attempts_per_s + rigs.iter().map(|rig| rig.attempts_per_s).sum::<f64>();
    let difficulty = api.chain.params().difficulty(snapshot.tip(), now_ms);
    let farm = Farm {
        stratum: api.has_stratum,
        attempts_per_s: rate,
        expected_block_s: (rate > 0.0).then(|| difficulty as f64 / rate),
        ..accounts.takings.report(&snapshot, now_ms)
    };
    let earned = api.miner.as_ref().map(|miner| miner.earned());
    let recent = earned.iter().flat_map(|earned| &earned.recent);
    Mining {
        enabled: api.miner.is_some(),
        mining: pool.mining,
        paused: pool.paused,
        coinbase: api.coinbase,
        attempts_per_s: pool.attempts_per_s,
        accepted: pool.accepted,
        rejected: pool.rejected,
        stale: pool.stale,
        orphaned: pool.orphaned,
        devices: devices.collect(),
        found: found.collect(),
        since_ms: earned.as_ref().map(|earned| earned.since_ms),
        earned: earned.as_ref().map_or(0, |earned| earned.total),
        rewards: recent.map(|paid| Reward { hash: paid.hash, amount: paid.amount }).collect(),
        rigs,
        farm,
    }
}
