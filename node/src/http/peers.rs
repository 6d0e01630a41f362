//! Listing, adding, dropping and banning peers.

use std::sync::Arc;

use axum::{Json, extract::State};
use zpu_api::{Ban, BannedPeer, FailedDial, Health, NewBan, NewPeer, Peer, Peers};
use zpu_p2p::{BanTarget, NetworkInfo, PeerId, TimedBan};

use super::{
    api::{Api, Reply},
    error::{ApiError, Errors},
    extract::{Body, Segment},
};
use crate::{clock, ledger::ChainError};

const DEFAULT_BAN_SECONDS: u32 = 86_400;
const DONE: Reply<Health> = Ok(Json(Health { ok: true }));

/// Connected peers, bans and failed dials
#[utoipa::path(get, path = "/v1/peers", tag = "node", responses((status = 200, description = "The peers", body = Peers), Errors))]
pub(super) async fn peers(State(api): State<Arc<Api>>) -> Reply<Peers> {
    let info = api.network.info();
    let peers = listed(&info.borrow());
    Ok(Json(peers))
}

fn listed(info: &NetworkInfo) -> Peers {
    let connected = info.peers.iter().map(|(id, peer)| Peer {
        peer_id: id.to_string(),
        address: peer.address.to_string(),
        outbound: peer.outbound,
        agent: peer.agent.clone(),
        ping_ms: peer.ping_ms,
        height: peer.status.height,
        best_hash: peer.status.best_hash,
        total_work: peer.status.total_work,
        rules_conflict: peer.disagreement.map(|disagreement| disagreement.to_string()),
        set_aside: peer.set_aside_reason().map(String::from),
    });
    let banned = info.recent_bans.iter().map(|ban| BannedPeer {
        peer_id: ban.peer.to_string(),
        code: ban.code.into(),
        reason: ban.reason.clone(),
    });
    let failed_dials = info.failed_dials.iter().map(|dial| FailedDial {
        address: dial.address.clone(),
        reason: dial.reason.clone(),
        at_ms: dial.at_ms,
    });
    Peers {
        peers: connected.collect(),
        banned: banned.collect(),
        bans: info.saved.bans.iter().cloned().map(shown).collect(),
        failed_dials: failed_dials.collect(),
    }
}

fn shown(ban: TimedBan) -> Ban {
    Ban { target: ban.target.to_string(), until_ms: ban.until_ms, reason: ban.reason }
}

/// Connect to a peer, and stay connected until the node stops
///
/// If the dial fails, `GET /v1/peers` says why, and it is repeated.
#[utoipa::path(post, path = "/v1/peers", tag = "node", request_body = NewPeer, responses((status = 200, description = "It is being dialled", body = Health), Errors))]
pub(super) async fn add_peer(
    State(api): State<Arc<Api>>,
    Body(peer): Body<NewPeer>,
) -> Reply<Health> {
    let address = peer.address.parse().map_err(ApiError::bad_request)?;
    api.network
        .add_peer(address)
        .await
        .ok_or(ChainError::Stopping)?
        .map_err(ApiError::bad_request)?;
    DONE
}

/// Disconnect a peer, and do not dial it for ten minutes
#[utoipa::path(
    delete, path = "/v1/peers/{id}", tag = "node", params(("id" = String, Path, description = "Its peer id")),
    responses((status = 200, description = "It is disconnected", body = Health), Errors),
)]
pub(super) async fn drop_peer(
    State(api): State<Arc<Api>>,
    Segment(id): Segment<String>,
) -> Reply<Health> {
    let id: PeerId = id
        .trim()
        .parse()
        .map_err(|_| ApiError::bad_request("expected a peer id, as /v1/peers lists it"))?;
    if !api.network.drop_peer(id).await.ok_or(ChainError::Stopping)? {
        return Err(ApiError::not_found(format!("the peer {id} is neither connected nor added")));
    }
    DONE
}

/// Ban a peer or an IP address
#[utoipa::path(post, path = "/v1/bans", tag = "node", request_body = NewBan, responses((status = 200, description = "It is in force", body = Ban), Errors))]
pub(super) async fn ban(State(api): State<Arc<Api>>, Body(new): Body<NewBan>) -> Reply<Ban> {
    let target = new.target.parse().map_err(ApiError::bad_request)?;
    let seconds = match new.seconds.unwrap_or(DEFAULT_BAN_SECONDS) {
        0 => return Err(ApiError::bad_request("`seconds` must be 1 or more")),
        seconds => u64::from(seconds),
    };
    let until_ms = clock::unix_ms() + 1000 * seconds;
    let ban = TimedBan { target, until_ms, reason: "the operator banned it".into() };
    api.network.impose(ban.clone()).await.ok_or(ChainError::Stopping)?;
    save_bans(&api).await?;
    Ok(Json(shown(ban)))
}

/// Lift a ban
#[utoipa::path(
    delete, path = "/v1/bans/{target}", tag = "node", params(("target" = String, Path, description = "A peer id or an IP address")),
    responses((status = 200, description = "It is lifted", body = Health), Errors),
)]
pub(super) async fn unban(
    State(api): State<Arc<Api>>,
    Segment(target): Segment<BanTarget>,
) -> Reply<Health> {
    if !api.network.unban(target).await.ok_or(ChainError::Stopping)? {
        return Err(ApiError::not_found(format!("{target} is not banned")));
    }
    save_bans(&api).await?;
    DONE
}

async fn save_bans(api: &Api) -> Result<(), ApiError> {
    if api.peers_saver.save().await {
        return Ok(());
    }
    let message = "the change is in force, and could not be put on disk, so a restart would undo it. \
                   The node's log says why";
    Err(ApiError::internal(message))
}
