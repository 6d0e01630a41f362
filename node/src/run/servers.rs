//! Starts a run's side that faces its users: the API, the node's workers, Stratum and the explorer.

use anyhow::Context;
use zpu_api::Site;

use super::{
    announce::Served, network::StartedNetwork, parts::Parts, plan::ServerPlan, upkeep::Savers,
};
use crate::{
    budget::Budget,
    http,
    mining::{stratum, workers::Miner},
    services::Warnings,
};

/// Binds and serves every port, and says where. The workers that it starts are left in `parts`, so
/// that they are stopped even if a later port cannot be bound.
pub(super) fn start(
    parts: &mut Parts<'_>,
    network: &StartedNetwork,
    savers: Savers,
    plan: ServerPlan,
    budget: Budget,
) -> anyhow::Result<Served> {
    let Parts { settings, folder, farm, supervisor, miner, .. } = parts;
    let ServerPlan { coinbase, api_address, api_policy, stratum, explorer } = plan;
    let handles = &network.handles;

    let limits = http::Limits::new(&budget.api);
    let listener = http::Listener::bind(api_address, budget.api, api_policy.proxies.clone())
        .with_context(|| {
            let port = api_address.port();
            format!(
                "cannot serve the API on port {port} ({api_address}; choose another with --api)"
            )
        })?;
    if settings.mine
        && let Some(coinbase) = coinbase
    {
        let work = handles.work.clone();
        *miner = Some(Miner::start(work, farm.clone(), &settings.mining, coinbase, supervisor)?);
    }
    let mut stratum_address = None;
    if let Some(config) = stratum {
        let work = handles.work.clone();
        let address = stratum::start(config, budget.stratum, work, farm.clone(), supervisor)?;
        stratum_address = Some(address);
    }
    let explorer =
        explorer.map(|config| http::Explorer::bind(config, budget.explorer)).transpose()?;
    let served = Served {
        api: listener.address()?,
        stratum: stratum_address,
        explorer: explorer.as_ref().map(http::Explorer::address).transpose()?,
    };

    let guard = http::Guard::new(api_policy, folder.new_cookie(served.api)?);
    let spec_change = network.spec_change.clone();
    let warnings =
        Warnings::start(handles, miner.clone(), folder.database(), spec_change, supervisor);
    let api = http::Api {
        chain: handles.chain.clone(),
        submitter: handles.submitter.clone(),
        work: handles.work.clone(),
        sync: handles.sync.clone(),
        statistics: handles.statistics.clone(),
        network: handles.network.clone(),
        warnings,
        checkpoints: network.checkpoints.clone(),
        spec: network.spec.clone(),
        miner: miner.clone(),
        farm: farm.clone(),
        coinbase,
        has_stratum: stratum_address.is_some(),
        kept: settings.prune,
        mempool_saver: savers.mempool,
        peers_saver: savers.peers,
        site: Site { explorer: false, faucet_url: settings.faucet_url()? },
        limits,
    };
    if let Some(explorer) = explorer {
        explorer.start(&api, supervisor);
    }
    supervisor.task("api", http::serve(listener, guard, api));
    Ok(served)
}
