//! Work for rigs that mine over HTTP, and their winning nonces.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use zpu_api::{
    RigProtocol, Submission, SubmissionReply, Work,
    stratum::{check_name, check_session},
};
use zpu_consensus::{Address, Hash, target};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Options},
};
use crate::{
    clock,
    mining::{
        farm::{Arrival, Effort, Finder, Paid, RigId},
        templates::describe,
    },
};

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

/// What a rig says of itself. A miner that says nothing is listed as `unnamed`, without a rate.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct RigOptions {
    /// The rig's name.
    rig: Option<String>,
    /// Text that differs from run to run, and so tells rigs of one name apart.
    session: Option<String>,
    /// How long the rig has run.
    uptime_ms: Option<u64>,
    /// Those that it has made on this node's work since its last request.
    attempts: Option<u64>,
}

impl RigOptions {
    fn check(&self) -> Result<(), ApiError> {
        check_name(self.rig.as_deref().unwrap_or_default()).map_err(ApiError::bad_request)?;
        check_session(self.session.as_deref().unwrap_or_default()).map_err(ApiError::bad_request)
    }

    /// Counts the request for the rig that mines to `address`, and gives that rig.
    fn count_request(&self, api: &Api, address: Address) -> RigId {
        let now_ms = clock::unix_ms();
        let arrival = Arrival {
            name: self.rig.clone().unwrap_or_default(),
            address,
            // Miners that give none cannot be told apart, and share a record.
            session: Some(self.session.clone().unwrap_or_default()),
            protocol: RigProtocol::Http,
            from: None,
        };
        let started_ms = self.uptime_ms.map_or(0, |uptime_ms| now_ms.saturating_sub(uptime_ms));
        api.farm.lock().count_request(&arrival, started_ms, self.attempts, now_ms)
    }

    fn count_attempts(&self, api: &Api) {
        if let Some(attempts @ 1..) = self.attempts {
            let now_ms = clock::unix_ms();
            let block_difficulty =
                api.chain.params().difficulty(api.chain.snapshot().tip(), now_ms);
            api.farm.lock().count_effort(Effort { attempts, block_difficulty }, now_ms);
        }
    }
}

/// A block to mine
#[utoipa::path(get, path = "/v1/work", tag = "mining", params(WorkOptions, RigOptions), responses((status = 200, description = "The work", body = Work), Errors))]
pub(super) async fn work(
    State(api): State<Arc<Api>>,
    Options(options): Options<WorkOptions>,
    Options(rig): Options<RigOptions>,
) -> Reply<Work> {
    rig.check()?;
    let miner = options.address.or(api.coinbase).ok_or_else(|| {
        ApiError::bad_request(
            "no address would be paid: give `address`, or start the node with --coinbase",
        )
    })?;
    zpu_genesis::check_payee(api.chain.params(), &miner).map_err(ApiError::bad_request)?;
    // A single look at the work makes nobody a rig.
    if rig.rig.is_some() || options.after.is_some() {
        rig.count_request(&api, miner);
        rig.count_attempts(&api);
    }
    let after = options.after.and_then(|id| id.parse().ok());
    let work = api.work.work(miner, after).await?.ok_or_else(|| {
        ApiError::not_synced(api.work.no_work().unwrap_or("the node has only just caught up"))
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
        reward: Some(api.chain.params().reward(work.header.height)),
    }))
}

/// Submit a winning nonce
#[utoipa::path(
    post, path = "/v1/submit", tag = "mining", operation_id = "submit_nonce", params(RigOptions), request_body = Submission,
    responses((status = 200, description = "Accepted or not, also for an unreadable body", body = SubmissionReply), Errors),
)]
pub(super) async fn submit(
    State(api): State<Arc<Api>>,
    Options(rig): Options<RigOptions>,
    body: Result<Body<Submission>, ApiError>,
) -> Reply<SubmissionReply> {
    rig.check()?;
    let solved = match body {
        Ok(Body(submission)) => api.reply(move |api| solve(api, &rig, &submission)).await,
        // The guards on a body's type and size hold here as everywhere.
        Err(error) if error.status != axum::http::StatusCode::BAD_REQUEST => return Err(error),
        Err(error) => Err(error),
    };
    let refused = |error: String| SubmissionReply {
        accepted: false,
        block_hash: None,
        amount: None,
        error: Some(error),
    };
    Ok(Json(match solved {
        Ok(Json(Some(paid))) => SubmissionReply {
            accepted: true,
            block_hash: Some(paid.hash),
            amount: Some(paid.amount),
            error: None,
        },
        Ok(Json(None)) => refused("stale: the tip has changed, or the work is unknown".into()),
        Err(ApiError { detail, .. }) => refused(format!("{}: {}", detail.code, detail.message)),
    }))
}

fn solve(api: &Api, rig: &RigOptions, submission: &Submission) -> Result<Option<Paid>, ApiError> {
    rig.count_attempts(api);
    let Ok(work_id) = submission.work_id.parse() else { return Ok(None) };
    let record = |paid, address| {
        let finder = Finder::Rig(rig.count_request(api, address));
        let now_ms = clock::unix_ms();
        let mut farm = api.farm.lock();
        farm.record(paid, finder, now_ms);
        // If the rig reports no attempts, its block counts as average work, and so moves no luck.
        if rig.attempts.is_none() {
            farm.count_effort(Effort::ONE_BLOCK, now_ms);
        }
    };
    Ok(api.work.solve(work_id, submission.nonce, record)?)
}
