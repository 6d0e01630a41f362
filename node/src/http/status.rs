//! The node's state, and the probes for a cluster. Each kind of caller is shown only its own part.

use std::sync::Arc;

use axum::{Extension, Json, extract::State};
use zpu_api::{Health, Reach, Reachable, Site, Status, SyncState};
use zpu_p2p::{Multiaddr, Scope, sync};

use super::{
    access::Caller,
    api::{Api, Reply},
    error::{ApiError, Errors},
};
use crate::{
    clock,
    ledger::Snapshot,
    multiaddr::{is_relayed, port_of},
    services::{no_peers, waiting_for},
    settings::PEER_PORT,
};

/// The network's rate is taken over this many blocks.
const RATE_BLOCKS: u64 = 60;

/// The node's state
///
/// A proxy's visitor is shown no `listen_addrs`, `coinbase`, `warnings` or `reach_advice`. The explorer's
/// listener also leaves out `mining`, `disk_bytes`, the node's reach and why it waits.
#[utoipa::path(get, path = "/v1/status", tag = "node", responses((status = 200, description = "The state", body = Status), Errors))]
pub(super) async fn status(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
) -> Reply<Status> {
    let is_explorer = api.site.explorer;
    let Json(mut status) = api.reply(read).await?;
    if caller.is_visitor() {
        status = public_part(status);
    }
    Ok(Json(if is_explorer { without_the_machine(status) } else { status }))
}

fn public_part(mut status: Status) -> Status {
    status.listen_addrs.clear();
    status.coinbase = None;
    status.warnings.clear();
    status.reach_advice = None;
    status
}

/// The world learns of the chain, and not of the machine that serves it.
fn without_the_machine(mut status: Status) -> Status {
    status.mining = false;
    status.disk_bytes = 0;
    status.reach = Reach::Unknown;
    status.reachable = Reachable::Unknown;
    status.waiting_for = None;
    status.no_peers = None;
    status
}

/// Whether this is the public explorer, and where the network's faucet is
#[utoipa::path(get, path = "/v1/site", tag = "node", responses((status = 200, description = "The site", body = Site), Errors))]
pub(super) async fn site(State(api): State<Arc<Api>>) -> Json<Site> {
    Json(api.site.clone())
}

pub(super) fn read(api: &Api) -> Result<Status, ApiError> {
    let chain = &api.chain;
    let now = clock::unix_ms();
    let params = chain.params();
    let snapshot = chain.snapshot();
    let progress = api.sync.progress();
    let tip = snapshot.tip();
    let difficulty = params.difficulty(tip, now);
    let rate = network_rate(&snapshot, now)?;
    let mempool = chain.mempool().len();
    let mining = api.miner.as_ref().is_some_and(|miner| miner.workers().mining);
    let warnings = api.warnings.now();
    let disk_bytes = chain.disk_bytes();
    let snapshots = api.sync.snapshots();
    let info = api.network.info();
    let info = info.borrow();
    let is_joining = snapshots.report.is_joining && snapshots.phase.is_some();
    let estimate = api.sync.pace().estimate.filter(|_| !info.peers.is_empty());
    let reach = match info.reach {
        zpu_p2p::Reach::Direct => Reach::Direct,
        zpu_p2p::Reach::Relayed => Reach::Relayed,
        zpu_p2p::Reach::Unreachable => Reach::Unreachable,
        zpu_p2p::Reach::Unknown => Reach::Unknown,
    };
    let needs_advice = matches!(reach, Reach::Relayed | Reach::Unreachable);
    Ok(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        chain: params.name.clone(),
        genesis_hash: params.genesis().hash,
        pow_profile: params.pow_profile.name().into(),
        block_time_s: f64::from(params.rules(tip.height() + 1).block_time_ms) / 1e3,
        rules_version: tip.header.version,
        next_upgrade: params.next_upgrade(tip.height()),
        height: tip.height(),
        best_hash: tip.hash,
        state_root: tip.header.state_root,
        total_work: tip.total_work,
        difficulty,
        tip_age_s: now.saturating_sub(tip.header.timestamp_ms) as f64 / 1e3,
        network_attempts_per_s: rate,
        expected_next_block_s: rate.map(|rate| difficulty as f64 / rate),
        sync: match progress.state {
            sync::State::Waiting => SyncState::Waiting,
            sync::State::Syncing => SyncState::Syncing,
            sync::State::Synced => SyncState::Synced,
        },
        sync_target_height: progress.target_height,
        peers: info.peers.len(),
        peer_id: api.network.peer_id().to_string(),
        listen_addrs: info.addresses.iter().map(ToString::to_string).collect(),
        reachable: match info.reached_from {
            Some(Scope::Public) => Reachable::Internet,
            Some(Scope::Private) => Reachable::LocalNetwork,
            Some(Scope::Loopback) | None => Reachable::Unknown,
        },
        mining,
        coinbase: api.coinbase,
        mempool,
        warnings,
        reach,
        reach_advice: needs_advice.then(|| advice(&info.addresses)),
        steward: api.checkpoints.as_ref().map(|checkpoints| checkpoints.steward()),
        final_height: snapshot.final_height(),
        exclusions: snapshot.pins().excluded().len() as u64,
        earliest_body: snapshot.earliest_body(),
        fully_verified: snapshot.unverified_height().is_none() && !is_joining,
        disk_bytes,
        phase: snapshots.phase,
        sync_blocks_per_s: estimate.map(|estimate| estimate.per_second),
        sync_seconds_left: estimate.map(|estimate| estimate.seconds_left),
        waiting_for: waiting_for(&api.sync, &info, &snapshot),
        no_peers: no_peers(&api.sync, &info),
        time_ms: now,
    })
}

/// The attempts a second that the latest blocks show, up to now. There is none before block 2.
fn network_rate(snapshot: &Snapshot, now_ms: u64) -> Result<Option<f64>, ApiError> {
    let tip = snapshot.tip();
    // The genesis block's timestamp says nothing about when mining began, so block 1 is the earliest.
    let first_height = tip.height().saturating_sub(RATE_BLOCKS).max(1);
    if first_height >= tip.height() {
        return Ok(None);
    }
    let first = snapshot.best_entry(first_height)?;
    let span_ms = now_ms.max(tip.header.timestamp_ms) - first.header.timestamp_ms;
    Ok(Some((tip.total_work - first.total_work) as f64 * 1e3 / span_ms as f64))
}

fn advice(addresses: &[Multiaddr]) -> String {
    let direct = addresses.iter().find(|address| !is_relayed(address));
    let port = direct.and_then(port_of).unwrap_or(PEER_PORT);
    format!(
        "It syncs and mines as it is. To serve more peers, forward port {port}, TCP and UDP, on the \
         router and open it in the firewall, or pass --upnp"
    )
}

/// Passes while the node runs
#[utoipa::path(get, path = "/health", tag = "node", responses((status = 200, description = "It runs", body = Health), Errors))]
pub(super) async fn health() -> Json<Health> {
    Json(Health { ok: true })
}

/// Passes while the node is synced, and its clock lets it take blocks
#[utoipa::path(get, path = "/ready", tag = "node", responses((status = 200, description = "It is synced", body = Health), Errors))]
pub(super) async fn ready(
    State(api): State<Arc<Api>>,
    Extension(caller): Extension<Caller>,
) -> Reply<Health> {
    if let Some(cause) = api.warnings.tip_in_future() {
        if caller.is_visitor() {
            return Err(ApiError::not_synced("the node cannot take blocks"));
        }
        return Err(ApiError::not_synced(cause));
    }
    match api.sync.progress().state {
        sync::State::Synced => Ok(Json(Health { ok: true })),
        sync::State::Syncing => Err(ApiError::not_synced("the node is syncing")),
        sync::State::Waiting => Err(ApiError::not_synced("the node has no peers")),
    }
}
