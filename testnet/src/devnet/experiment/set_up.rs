//! Starts a scenario's nodes, and joins them by its links.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_support::durable;
use zpu_wallet::keys::KeyFile;

use super::companion::Companion;
use crate::{
    Launch, Node, PATIENCE,
    devnet::{interrupt::Interrupts, network::Network, scenario::Scenario},
};

pub(super) const STEWARD_LOG_FILE: &str = "steward.log";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Connected nodes take a gossip heartbeat and two round trips more until blocks pass between them.
const HEARTBEAT: Duration = Duration::from_secs(1);

/// A key that is made for one run, and named as the steward in every node's spec.
pub(super) struct Steward {
    key_file: PathBuf,
    address: Address,
}

impl Steward {
    /// There is one if a node has a `steward_depth`.
    pub(super) fn of(scenario: &Scenario, folder: &Path) -> Result<Option<Self>> {
        if scenario.nodes.iter().all(|node| node.steward_depth.is_none()) {
            return Ok(None);
        }
        let key = KeyFile::new_unencrypted()?;
        let key_file = folder.join("steward.key");
        durable::create(&key_file, key.to_text().as_bytes())?;
        Ok(Some(Self { key_file, address: key.address() }))
    }

    /// Signs the block that is `depth` below the node's tip, again and again.
    pub(super) fn follow(&self, node: &Node, depth: u64) -> Result<Companion> {
        let mut command = Companion::command(node.api().url());
        command.args(["checkpoint", "follow", "--depth", &depth.to_string()]);
        command.arg("--key").arg(&self.key_file);
        Companion::spawn(
            &mut command,
            Stdio::null(),
            &node.launch().folder().join(STEWARD_LOG_FILE),
        )
    }
}

/// Starts every node, also one that is to start late: its links need its port.
pub(super) fn start_nodes(
    network: &mut Network,
    scenario: &Scenario,
    steward: Option<&Steward>,
    folder: &Path,
    interrupts: &Interrupts,
) -> Result<()> {
    for plan in &scenario.nodes {
        let mut spec = ChainSpec::clone(&plan.params);
        if let Some(steward) = steward {
            spec.steward = Some(steward.address);
        }
        let launch = Launch::in_folder(&Params::new(spec)?, &folder.join(&plan.name))?;
        // With --bootstrap, a miner that is cut off from all others goes on alone.
        let launch = launch.program(&plan.binary).args(["--bootstrap"]).args(&plan.flags);
        network.add(&plan.name, launch)?;
        interrupts.check()?;
    }
    Ok(())
}

/// Opens the links, and waits until each one between running nodes is ready to carry blocks.
pub(super) fn join_nodes(
    network: &mut Network,
    scenario: &Scenario,
    interrupts: &Interrupts,
) -> Result<()> {
    for link in &scenario.links {
        // A node treats outbound and inbound peers differently. The end that dials alternates, so
        // that a node gets both kinds.
        let [lower, higher] = link.ends;
        if (higher - lower) % 2 == 1 {
            network.link(higher, lower, link.quality)?;
        } else {
            network.link(lower, higher, link.quality)?;
        }
    }
    network.connect()?;

    let start = Instant::now();
    for index in network.running() {
        while let Some(missing) = missing_neighbour(network, index)? {
            if start.elapsed() > PATIENCE {
                let name = &network.names[index];
                let other = &network.names[missing];
                bail!("{name} does not connect to {other}. {}", network.nodes[index].log_ending());
            }
            network.check_running()?;
            interrupts.pause(POLL_INTERVAL)?;
        }
    }
    interrupts.pause(HEARTBEAT + 4 * scenario.longest_delay())
}

fn missing_neighbour(network: &Network, index: usize) -> Result<Option<usize>> {
    let peers = network.nodes[index].api().peers()?.peers;
    let is_missing = |neighbour: &usize| {
        let id = network.nodes[*neighbour].peer_id();
        !network.stopped.contains(neighbour) && !peers.iter().any(|peer| peer.peer_id == id)
    };
    Ok(network.neighbours(index).into_iter().find(is_missing))
}
