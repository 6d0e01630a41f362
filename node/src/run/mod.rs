//! A node's run, from its settings to a clean stop.

mod plan;
mod upkeep;

use std::{io::Write, net::SocketAddr, sync::Arc};

use anyhow::Context;
use tokio::net::TcpListener;
use zpu_p2p::{Multiaddr, Scope};

pub(crate) use self::plan::Plan;
use crate::{
    folder::{self, Folder, quote, raise_file_limit},
    http,
    mining::stratum,
    saver,
    services::{self, Keeping, Miner, Node, Past, Warnings},
    settings::{Settings, SyncMode},
    stop::Stop,
    supervisor::Supervisor,
};

pub(crate) async fn run(settings: &Settings, json: bool, stop: &Stop) -> anyhow::Result<()> {
    let Plan { params, listen, external, bootnodes, coinbase, api_address, api_policy, stratum } =
        Plan::new(settings)?;
    let bootstrap = settings.bootstrap || zpu_genesis::is_regtest(&params);
    raise_file_limit();

    let temporary = (settings.dev && settings.data_dir.is_none())
        .then(|| tempfile::TempDir::with_prefix("zpu-dev-"));
    let temporary = temporary.transpose().context("cannot make a temporary folder")?;
    let data_dir = temporary
        .as_ref()
        .map_or_else(|| settings.data_dir(), |folder| Ok(folder.path().into()))?;
    let folder = Arc::new(Folder::new(settings, &data_dir, &params));
    let _lock = folder.lock()?;
    let chain = match folder.open(params, settings, stop) {
        Err(_) if stop.check().is_err() => return Ok(()),
        chain => chain?,
    };
    let (params, tip) = (chain.params(), *chain.snapshot().tip());
    tracing::info!(chain = %params.name, genesis = %params.genesis().hash, height = tip.height(), data = %folder.path.display(), "zpu-node {}", env!("CARGO_PKG_VERSION"));
    chain.keep_pool_in(folder.pool_file()).map_err(|error| folder.explain(error))?;

    let has_caught_up = bootstrap || folder.has_caught_up(tip.height());
    let past = Past { bootstrap, has_caught_up, farm: folder.farm() };
    // Before any block is stored, or a first sync that is cut short would count as done.
    folder.save_caught_up(has_caught_up);

    let supervisor = Supervisor::new(settings.kill_task.clone());
    let mut miner = None;
    let result = async {
        let mut saved = folder.saved_peers();
        if settings.no_discovery {
            saved.addresses.clear();
        }
        let config = zpu_p2p::Config {
            genesis: params.genesis().hash,
            identity: folder.identity()?,
            listen,
            external,
            saved,
            bootnodes,
            discovery: !settings.no_discovery,
            mdns: settings.mdns,
            upnp: settings.upnp,
            status: (&tip).into(),
            responder: services::responder(chain.clone()),
        };
        let has_contacts = !(config.bootnodes.is_empty() && config.saved.addresses.is_empty());
        if !(has_contacts || bootstrap || settings.mdns) {
            tracing::warn!(
                "no peer is known: join a network with --bootnodes, or start one with --bootstrap"
            );
        }
        let joins_from_snapshot = settings.sync == Some(SyncMode::Snapshot);
        let keeping =
            Keeping { joins_from_snapshot, kept: settings.prune, folder: folder.database() };
        let node = Node::start(chain.clone(), config, past, keeping, &supervisor).await?;
        let listener = TcpListener::bind(api_address).await.with_context(|| {
            format!(
                "cannot serve the API on port {} ({api_address}; choose another with --api)",
                api_address.port()
            )
        })?;
        if let Some(coinbase) = coinbase.filter(|_| settings.mine) {
            miner = Some(Miner::start(node.clone(), &settings.mining, coinbase)?);
        }
        let stratum = stratum.map(|door| stratum::start(door, node.clone(), &supervisor));
        let (api, stratum) = (format!("http://{}", listener.local_addr()?), stratum.transpose()?);
        let guard = http::Guard::new(api_policy, folder.new_cookie(listener.local_addr()?)?);
        announce(&node, settings, &folder, (&api, stratum), json);
        let warnings = Warnings::start(node.clone(), miner.clone(), folder.database());
        let miners = http::Miners { own: miner.clone(), coinbase, has_stratum: stratum.is_some() };
        let (pool, pool_saves) = saver::channel();
        let (peers, peer_saves) = saver::channel();
        let savers = http::Savers { pool, peers };
        let serving = http::serve(listener, guard, node.clone(), miners, warnings, savers);
        let failing = supervisor.clone();
        supervisor.task("api", async move {
            if let Err(error) = serving.await {
                failing.fail(format!("the API failed: {error}"));
            }
        });
        if bootstrap && has_contacts {
            supervisor.task("solitude", upkeep::warn_when_alone(node.clone()));
        }
        supervisor.task("pool-file", upkeep::keep_pool(chain.clone(), pool_saves));
        supervisor.task("peer-files", upkeep::keep_peers(node.clone(), folder.clone(), peer_saves));
        supervisor.task("farm-file", upkeep::keep_farm(node.clone(), folder.clone()));
        supervisor.errand("standing", upkeep::record_catching_up(node.clone(), folder.clone()));
        let result = tokio::select! {
            // Tasks end for either of the first two reasons, and are not to blame then.
            biased;
            error = chain.ledger.failure() => Err(folder.explain(error)),
            () = stop.asked() => Ok(()),
            error = supervisor.failure() => Err(error),
        };
        *node.takes_payments.write() = false;
        upkeep::save_peers(&node, &folder, &mut None).await;
        miner.take().inspect(|miner| miner.stop());
        folder.save_farm(&node.farm);
        result
    }
    .await;

    supervisor.dismiss();
    miner.inspect(|miner| miner.stop());
    chain.close_pool();
    folder.remove_files_of_run();
    result.and(chain.close().map_err(|error| folder.explain(error)))?;
    tracing::info!(height = chain.snapshot().tip().height(), "stopped");
    Ok(())
}

/// Over TCP if there is a choice. An address with a name was given by the user.
fn furthest_reaching(addresses: &[Multiaddr]) -> Option<&Multiaddr> {
    addresses.iter().rev().max_by_key(|address| {
        let text = address.to_string();
        let scope = if text.starts_with("/dns") { Some(Scope::Public) } else { Scope::of(address) };
        (scope, text.contains("/tcp/"))
    })
}

/// Says where the node can be reached.
fn announce(
    node: &Node,
    settings: &Settings,
    folder: &Folder,
    (api, stratum): (&str, Option<SocketAddr>),
    json: bool,
) {
    let addresses = node.network.info().borrow().addresses.clone();
    if let Some(address) = furthest_reaching(&addresses) {
        tracing::info!(
            "others join with: zpu-node --chain {} --bootnodes {address}",
            quote(settings.chain_name())
        );
    }
    tracing::info!("the API and the web page are at {api}");
    tracing::info!("the API's cookie is in {}", folder.path.join(zpu_api::cookie::FILE).display());
    let stratum = stratum.map(|address| format!("stratum+tcp://{address}"));
    if let Some(url) = &stratum {
        tracing::info!("rigs mine with: zpu-cli mine --node {url} --address ADDRESS");
    }
    let running = serde_json::json!({
        "pid": std::process::id(),
        "api": api,
        "stratum": stratum,
        "peer_id": node.network.peer_id().to_string(),
        "listen_addrs": Vec::from_iter(addresses.iter().map(ToString::to_string)),
    });
    folder.save(folder::RUNNING, format!("{running}\n").as_bytes());
    if json {
        writeln!(std::io::stdout(), "{running}").ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_are_told_the_address_that_reaches_furthest() {
        let nearest_first = [
            "/ip6/fe80::1/tcp/9440",
            "/ip4/127.0.0.1/tcp/9440",
            "/ip4/192.168.1.2/udp/9440/quic-v1",
            "/ip4/192.168.1.2/tcp/9440",
            "/dns/home.test/tcp/9440",
        ];
        let addresses = nearest_first.map(|address| address.parse().unwrap());
        for last in 0..addresses.len() {
            assert_eq!(furthest_reaching(&addresses[..=last]), Some(&addresses[last]));
        }
    }
}
