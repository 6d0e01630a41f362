//! The node's state and its peers.

use axum::{Json, extract::State};
use zpu_api::{BannedPeer, Health, Peer, Peers, Reachable, Status, StatusDetail, SyncState};
use zpu_p2p::{Scope, sync};

use super::{Api, ApiError, Reply, error::Errors};
use crate::clock;

/// The network's rate is taken over this many blocks.
const RATE_BLOCKS: u64 = 60;

/// The node's state
#[utoipa::path(get, path = "/v1/status", tag = "node", responses((status = 200, description = "The state", body = StatusDetail), Errors))]
pub(super) async fn status(State(api): State<Api>) -> Reply<StatusDetail> {
    api.reply(read).await
}

pub(super) fn read(api: &Api) -> Result<StatusDetail, ApiError> {
    let (chain, now) = (&api.node.chain, clock::unix_ms());
    let (params, snapshot, progress) =
        (chain.params(), chain.snapshot(), *api.node.progress.borrow());
    let tip = snapshot.tip();
    let difficulty = params.difficulty(tip, now);
    // The genesis block's timestamp says nothing about when mining began.
    let first =
        snapshot.best_entry(tip.height().saturating_sub(RATE_BLOCKS).max(1).min(tip.height()))?;
    let span_ms = now.max(tip.header.timestamp_ms) - first.header.timestamp_ms;
    let rate =
        (first != *tip).then(|| (tip.total_work - first.total_work) as f64 * 1e3 / span_ms as f64);
    let (mempool, mining) =
        (chain.pool().0.len(), api.miner.as_ref().is_some_and(|miner| miner.workers().mining));
    let warnings = api.warnings.now();
    let info = api.node.network.info();
    let info = info.borrow();
    let mut detail = StatusDetail::from(Status {
        version: env!("CARGO_PKG_VERSION").into(),
        chain: params.name.clone(),
        genesis_hash: params.genesis().hash,
        pow_profile: params.pow_profile.name().into(),
        block_time_s: f64::from(params.block_time_ms) / 1e3,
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
        peer_id: api.node.network.peer_id().to_string(),
        listen_addrs: info.addresses.iter().map(ToString::to_string).collect(),
        reachable: match info.reached_from {
            Some(Scope::Public) => Reachable::Internet,
            Some(Scope::Private) => Reachable::LocalNetwork,
            Some(Scope::Loopback) | None => Reachable::Unknown,
        },
        mining,
        coinbase: api.coinbase,
        mempool,
    });
    detail.warnings = warnings;
    Ok(detail)
}

/// Connected and banned peers
#[utoipa::path(get, path = "/v1/peers", tag = "node", responses((status = 200, description = "The peers", body = Peers), Errors))]
pub(super) async fn peers(State(api): State<Api>) -> Json<Peers> {
    let info = api.node.network.info();
    let info = info.borrow();
    let peers = info.peers.iter().map(|(id, peer)| Peer {
        peer_id: id.to_string(),
        address: peer.address.to_string(),
        outbound: peer.outbound,
        agent: peer.agent.clone(),
        ping_ms: peer.ping_ms,
        height: peer.status.height,
        best_hash: peer.status.best_hash,
        total_work: peer.status.total_work,
    });
    let banned = info.bans.iter().map(|ban| BannedPeer {
        peer_id: ban.peer.to_string(),
        code: ban.code.into(),
        reason: ban.reason.clone(),
    });
    Json(Peers { peers: peers.collect(), banned: banned.collect() })
}

/// Passes while the node runs
#[utoipa::path(get, path = "/health", tag = "node", responses((status = 200, description = "It runs", body = Health), Errors))]
pub(super) async fn health() -> Json<Health> {
    Json(Health { ok: true })
}

/// Passes while the node is synced, and its clock lets it take blocks
#[utoipa::path(get, path = "/ready", tag = "node", responses((status = 200, description = "It is synced", body = Health), Errors))]
pub(super) async fn ready(State(api): State<Api>) -> Reply<Health> {
    if let Some(cause) = api.warnings.tip_in_future() {
        return Err(ApiError::not_synced(cause));
    }
    match api.node.progress.borrow().state {
        sync::State::Synced => Ok(Json(Health { ok: true })),
        sync::State::Syncing => Err(ApiError::not_synced("the node is syncing")),
        sync::State::Waiting => Err(ApiError::not_synced("the node has no peers")),
    }
}
