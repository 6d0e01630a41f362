//! A node's run, from its settings to a clean stop.
//!
//! The settings are checked first, so that a mistyped one leaves the disk untouched. Then the data
//! folder is opened, and the network, the periodic saves and the servers start in that order.
//! However the run ends, the mempool and the database are closed last.

mod announce;
mod farm;
mod network;
mod parts;
mod plan;
mod servers;
mod upkeep;

use std::sync::Arc;

use anyhow::Context;
use tempfile::TempDir;
use zpu_support::output::Format;

pub(crate) use self::plan::Plan;
use self::{
    announce::announce,
    parts::Parts,
    plan::{PeerPlan, ServerPlan},
};
use crate::{
    budget::Budget,
    folder::Folder,
    settings::Settings,
    stop::Stop,
    system::{file_limit, raise_file_limit},
};

pub(crate) async fn run(settings: &Settings, format: Format, stop: &Stop) -> anyhow::Result<()> {
    let Plan { params, peers, servers } = Plan::new(settings)?;
    raise_file_limit();
    let budget = Budget::new(file_limit(), &servers.besides_the_api());
    budget.log_shortfalls();

    let temporary = temporary_data_dir(settings)?;
    let data_dir = match &temporary {
        Some(temporary) => temporary.path().to_owned(),
        None => settings.data_dir()?,
    };
    let folder = Arc::new(Folder::new(settings, &data_dir, &params));
    let _lock = folder.lock()?;
    let chain = match folder.open_with_pins(params, settings, stop) {
        Err(_) if stop.was_asked() => return Ok(()),
        chain => chain?,
    };
    let mut parts = Parts::load(settings, folder.clone(), chain.clone())?;

    let result = serve(&mut parts, peers, servers, budget, format, stop).await;

    parts.supervisor.cancel_all();
    parts.stop_miner();
    chain.close_mempool();
    folder.remove_files_of_run();
    let closed = chain.close().map_err(|error| folder.explain(error));
    result?;
    closed?;
    tracing::info!(height = chain.snapshot().tip().height(), "stopped");
    Ok(())
}

/// The folder of a `--dev` node that was given none. It is deleted when dropped.
fn temporary_data_dir(settings: &Settings) -> anyhow::Result<Option<TempDir>> {
    if !settings.dev || settings.data_dir.is_some() {
        return Ok(None);
    }
    TempDir::with_prefix("zpu-dev-").map(Some).context("cannot make a temporary folder")
}

/// Starts every task, waits until the node is asked to stop or fails, and saves the peers and the
/// farm's accounts.
async fn serve(
    parts: &mut Parts<'_>,
    peers: PeerPlan,
    servers: ServerPlan,
    budget: Budget,
    format: Format,
    stop: &Stop,
) -> anyhow::Result<()> {
    let gives_newcomers_a_peer =
        !peers.external.is_empty() || !parts.chain.params().bootnodes.is_empty();
    if servers.explorer.is_some() && !gives_newcomers_a_peer {
        tracing::warn!(
            "those who join by the explorer's URL will find no peer: give --external-address"
        );
    }
    let started = network::start(parts, peers, budget.inbound_peer_sockets).await?;
    let handles = &started.handles;
    let savers = upkeep::start(parts, handles);
    let served = servers::start(parts, &started, savers, servers, budget)?;
    announce(&handles.network, parts.settings, &parts.folder, &served, format);

    let result = tokio::select! {
        // Tasks end for either of the first two reasons, and are not to blame then.
        biased;
        error = parts.chain.failure() => Err(parts.folder.explain(error)),
        () = stop.asked() => Ok(()),
        error = parts.supervisor.failure() => Err(error),
    };
    handles.submitter.stop_taking_payments();
    upkeep::save_peers(&handles.network, &parts.folder, &mut None).await;
    parts.stop_miner();
    parts.folder.save_farm(&parts.farm);
    result
}
