//! Starts a run's side that faces its peers: sync, relay and the steward's checkpoints.

use std::time::Duration;

use axum::body::Bytes;
use tokio::sync::watch;
use zpu_p2p::Network;

use super::{parts::Parts, plan::PeerPlan};
use crate::{
    folder::CatchUp,
    http, pace,
    services::{self, Checkpoints, Handles, Retention, SavedState},
};

/// How often a node under `--bootstrap` looks whether it has a peer.
const PEER_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// What the servers need of the running network.
pub(super) struct StartedNetwork {
    pub(super) handles: Handles,
    /// It is there if the node follows a steward.
    pub(super) checkpoints: Option<Checkpoints>,
    /// The spec for newcomers, as TOML.
    pub(super) spec: Bytes,
    /// How the spec at the URL of `--chain` differs from ours, if it does.
    pub(super) spec_change: watch::Receiver<Option<String>>,
}

pub(super) async fn start(
    parts: &Parts<'_>,
    plan: PeerPlan,
    inbound_sockets: usize,
) -> anyhow::Result<StartedNetwork> {
    let Parts { settings, folder, chain, supervisor, .. } = parts;
    let params = chain.params();
    let spec = http::public_spec(params, &plan.external)?;
    let remote_spec = settings.remote_spec()?;
    let spec_change =
        services::watch_spec(remote_spec, folder.flags.clone(), params.clone(), supervisor);

    let config = peer_config(parts, plan, inbound_sockets)?;
    let knows_a_peer = !config.bootnodes.is_empty() || !config.saved.addresses.is_empty();
    if !knows_a_peer && !parts.is_bootstrap && !settings.mdns {
        tracing::warn!(
            "no peer is known: join a network with --bootnodes, or start one with --bootstrap"
        );
    }
    let saved_state = SavedState {
        bootstrap: parts.is_bootstrap,
        has_caught_up: parts.catch_up == CatchUp::Done,
    };
    let retention = Retention {
        mode: settings.sync.unwrap_or_default(),
        kept: settings.prune,
        folder: folder.database(),
    };
    let handles =
        services::start(chain.clone(), config, saved_state, retention, supervisor).await?;

    let checkpoints = folder.steward(params, settings).map(|steward| {
        let file = folder.checkpoint_file();
        Checkpoints::start(steward, file, chain.clone(), &handles.network, supervisor)
    });
    if parts.is_bootstrap && knows_a_peer {
        supervisor.task("peer-check", warn_when_alone(handles.network.clone()));
    }
    Ok(StartedNetwork { handles, checkpoints, spec, spec_change })
}

fn peer_config(
    parts: &Parts<'_>,
    plan: PeerPlan,
    inbound_sockets: usize,
) -> anyhow::Result<zpu_p2p::Config> {
    let Parts { settings, folder, chain, .. } = parts;
    let mut saved = folder.saved_peers();
    if settings.no_discovery {
        saved.addresses.clear();
    }
    Ok(zpu_p2p::Config {
        params: chain.params().clone(),
        identity: folder.identity()?,
        listen: plan.listen,
        external: plan.external,
        saved,
        bootnodes: plan.bootnodes,
        discovery: !settings.no_discovery,
        mdns: settings.mdns,
        upnp: settings.upnp,
        inbound_sockets,
        status: chain.snapshot().tip().into(),
        responder: services::responder(chain.clone()),
    })
}

/// Warns a node that knows of peers, and under `--bootstrap` mines without them.
async fn warn_when_alone(network: Network) {
    let mut was_alone = false;
    loop {
        pace::sleep(PEER_CHECK_INTERVAL).await;
        let is_alone = network.info().borrow().peers.is_empty();
        if is_alone && !was_alone {
            tracing::warn!(
                "no known peer can be reached: under --bootstrap, blocks mined now may be replaced"
            );
        }
        was_alone = is_alone;
    }
}
