//! A node's run, from its settings to a clean stop.

mod announce;
mod farm;
mod plan;
mod upkeep;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use zpu_support::output::Format;

use self::announce::{Served, announce};
pub(crate) use self::plan::Plan;
use crate::{
    budget::{Budget, Server},
    folder::Folder,
    http,
    mining::{stratum, workers::Miner},
    saver,
    services::{self, Checkpoints, Retention, SavedState, Warnings},
    settings::Settings,
    stop::Stop,
    supervisor::Supervisor,
    system::{file_limit, raise_file_limit},
};

pub(crate) async fn run(settings: &Settings, format: Format, stop: &Stop) -> anyhow::Result<()> {
    let Plan {
        params,
        listen,
        external,
        bootnodes,
        coinbase,
        api_address,
        api_policy,
        stratum,
        explorer,
    } = Plan::new(settings)?;
    let bootstrap = settings.bootstrap || zpu_genesis::is_regtest(&params);
    raise_file_limit();
    let mut servers = Vec::from_iter(stratum.as_ref().map(|_| Server::Stratum));
    servers.extend(explorer.as_ref().map(|_| Server::Explorer));
    let budget = Budget::new(file_limit(), &servers);
    budget.log_shortfalls();

    let mut temporary = None;
    let data_dir = if settings.dev && settings.data_dir.is_none() {
        let made =
            tempfile::TempDir::with_prefix("zpu-dev-").context("cannot make a temporary folder")?;
        temporary.insert(made).path().to_owned()
    } else {
        settings.data_dir()?
    };
    let folder = Arc::new(Folder::new(settings, &data_dir, &params));
    let _lock = folder.lock()?;
    let chain = match folder.open_with_pins(params, settings, stop) {
        Err(_) if stop.was_asked() => return Ok(()),
        chain => chain?,
    };
    let params = chain.params();
    let tip = *chain.snapshot().tip();
    tracing::info!(chain = %params.name, genesis = %params.genesis().hash, height = tip.height(), data = %folder.path.display(), "zpu-node {}", env!("CARGO_PKG_VERSION"));
    chain.keep_reorganisations_in(folder.reorganisations_file());
    chain.keep_mempool_in(folder.mempool_file()).map_err(|error| folder.explain(error))?;

    let has_caught_up = bootstrap || folder.has_caught_up(tip.height());
    let saved_state = SavedState { bootstrap, has_caught_up };
    let farm = Arc::new(Mutex::new(folder.farm(&chain)?));
    // Before any block is stored, or a first sync that is cut short would count as done.
    folder.save_caught_up(has_caught_up);

    let supervisor = Supervisor::new(settings.test_hooks.kill_task.clone());
    let mut miner = None;
    let result = async {
        let mut saved = folder.saved_peers();
        if settings.no_discovery {
            saved.addresses.clear();
        }
        let spec = http::public_spec(params, &external)?;
        if explorer.is_some() && external.is_empty() && params.bootnodes.is_empty() {
            tracing::warn!(
                "those who join by the explorer's URL will find no peer: give --external-address"
            );
        }
        let remote_spec = settings.remote_spec()?;
        let spec_change =
            services::watch_spec(remote_spec, folder.flags.clone(), params.clone(), &supervisor);
        let config = zpu_p2p::Config {
            params: params.clone(),
            identity: folder.identity()?,
            listen,
            external,
            saved,
            bootnodes,
            discovery: !settings.no_discovery,
            mdns: settings.mdns,
            upnp: settings.upnp,
            inbound_sockets: budget.inbound_peer_sockets,
            status: (&tip).into(),
            responder: services::responder(chain.clone()),
        };
        let has_contacts = !(config.bootnodes.is_empty() && config.saved.addresses.is_empty());
        if !(has_contacts || bootstrap || settings.mdns) {
            tracing::warn!(
                "no peer is known: join a network with --bootnodes, or start one with --bootstrap"
            );
        }
        let mode = settings.sync.unwrap_or_default();
        let retention = Retention { mode, kept: settings.prune, folder: folder.database() };
        let handles =
            services::start(chain.clone(), config, saved_state, retention, &supervisor).await?;
        let checkpoints = folder.steward(params, settings).map(|steward| {
            let file = folder.checkpoint_file();
            Checkpoints::start(steward, file, chain.clone(), &handles.network, &supervisor)
        });
        let limits = http::Limits::new(&budget.api);
        let listener = http::Listener::bind(api_address, budget.api, api_policy.proxies.clone())
            .with_context(|| {
                format!(
                    "cannot serve the API on port {} ({api_address}; choose another with --api)",
                    api_address.port()
                )
            })?;
        if settings.mine
            && let Some(coinbase) = coinbase
        {
            let work = handles.work.clone();
            miner =
                Some(Miner::start(work, farm.clone(), &settings.mining, coinbase, &supervisor)?);
        }
        let stratum = match stratum {
            Some(config) => Some(stratum::start(
                config,
                budget.stratum,
                handles.work.clone(),
                farm.clone(),
                &supervisor,
            )?),
            None => None,
        };
        let explorer =
            explorer.map(|config| http::Explorer::bind(config, budget.explorer)).transpose()?;
        let served = Served {
            api: listener.address()?,
            stratum,
            explorer: explorer.as_ref().map(http::Explorer::address).transpose()?,
        };
        let guard = http::Guard::new(api_policy, folder.new_cookie(served.api)?);
        let network = &handles.network;
        announce(network, settings, &folder, &served, format);
        let (mempool_saver, mempool_saves) = saver::channel();
        let (peers_saver, peer_saves) = saver::channel();
        let api = http::Api {
            chain: handles.chain.clone(),
            submitter: handles.submitter.clone(),
            work: handles.work.clone(),
            sync: handles.sync.clone(),
            statistics: handles.statistics.clone(),
            network: network.clone(),
            warnings: Warnings::start(
                &handles,
                miner.clone(),
                folder.database(),
                spec_change,
                &supervisor,
            ),
            checkpoints,
            spec,
            miner: miner.clone(),
            farm: farm.clone(),
            coinbase,
            has_stratum: stratum.is_some(),
            kept: settings.prune,
            mempool_saver,
            peers_saver,
            site: zpu_api::Site { explorer: false, faucet_url: settings.faucet_url()? },
            limits,
        };
        if let Some(explorer) = explorer {
            explorer.start(&api, &supervisor);
        }
        supervisor.task("api", http::serve(listener, guard, api));
        if bootstrap && has_contacts {
            supervisor.task("solitude", upkeep::warn_when_alone(network.clone()));
        }
        supervisor.task("pool-file", upkeep::keep_mempool(chain.clone(), mempool_saves));
        supervisor
            .task("peer-files", upkeep::keep_peers(network.clone(), folder.clone(), peer_saves));
        let accounts = farm::keep_farm(
            farm.clone(),
            folder.clone(),
            handles.chain.clone(),
            handles.work.clone(),
        );
        supervisor.task("farm-file", accounts);
        supervisor.task("tables", upkeep::merge_small_tables(chain.clone()));
        if let Some(time) = settings.test_hooks.skip_ms_per_block.map(Duration::from_millis) {
            supervisor.task("pace", upkeep::skip_time_at_each_tip(chain.clone(), time));
        }
        supervisor.short_task(
            "standing",
            upkeep::record_catching_up(handles.sync.clone(), folder.clone()),
        );
        let result = tokio::select! {
            // Tasks end for either of the first two reasons, and are not to blame then.
            biased;
            error = chain.failure() => Err(folder.explain(error)),
            () = stop.asked() => Ok(()),
            error = supervisor.failure() => Err(error),
        };
        handles.submitter.stop_taking_payments();
        upkeep::save_peers(network, &folder, &mut None).await;
        if let Some(miner) = miner.take() {
            miner.stop();
        }
        folder.save_farm(&farm);
        result
    }
    .await;

    supervisor.cancel_all();
    if let Some(miner) = miner {
        miner.stop();
    }
    chain.close_mempool();
    folder.remove_files_of_run();
    result.and(chain.close().map_err(|error| folder.explain(error)))?;
    tracing::info!(height = chain.snapshot().tip().height(), "stopped");
    Ok(())
}
