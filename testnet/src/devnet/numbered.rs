//! The network of `zpu-devnet up`: numbered nodes, each linked to a few of those before it.

use std::path::PathBuf;

use anyhow::Result;
use zpu_consensus::Params;

use super::{chain::coinbase, link::Quality, network::Network};
use crate::Launch;

/// A node is linked to so many just before it, so that the loss of one or two cuts nobody off.
const NEAR_LINKS: usize = 3;

/// Whether a node is started with a miner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Miner,
    Follower,
}

/// What all the nodes have in common.
pub(super) struct CommonSettings {
    pub(super) params: Params,
    pub(super) folder: PathBuf,
    pub(super) base_port: Option<u16>,
    pub(super) mining_flags: Vec<String>,
    pub(super) quality: Quality,
}

pub(super) struct NumberedNetwork {
    pub(super) network: Network,
    common: CommonSettings,
}

impl NumberedNetwork {
    pub(super) fn new(common: CommonSettings) -> Result<Self> {
        Ok(Self { network: Network::new()?, common })
    }

    /// Starts the next node, in a folder of its own.
    pub(super) fn add(&mut self, role: Role) -> Result<()> {
        let index = self.network.nodes.len();
        let folder = self.common.folder.join(format!("node{index}"));
        let launch = Launch::in_folder(&self.common.params, &folder)?;
        self.network.add(&index.to_string(), launch.args(self.flags(index, role)))?;

        // A folder keeps its bans, and with them an earlier run's nodes would not meet again.
        let api = self.network.nodes[index].api();
        for ban in api.peers()?.bans {
            api.unban(&ban.target)?;
        }

        // The link to the node half way back keeps every path short.
        for before in (0..index).rev() {
            if index - before <= NEAR_LINKS || before == index / 2 {
                self.network.link(index, before, self.common.quality)?;
            }
        }
        self.connect()
    }

    pub(super) fn stop(&mut self, index: usize) -> Result<()> {
        self.network.stop(index)?;
        self.connect()
    }

    pub(super) fn start(&mut self, index: usize) -> Result<()> {
        self.network.start(index)?;
        self.connect()
    }

    /// Cuts the links between these groups, and no others.
    pub(super) fn partition(&mut self, groups: Vec<Vec<usize>>) -> Result<()> {
        self.network.groups = groups;
        self.connect()
    }

    /// Restarts a node with or without its miner.
    pub(super) fn set_role(&mut self, index: usize, role: Role) -> Result<()> {
        self.network.restart_with(index, &self.flags(index, role))
    }

    /// Links each running node to the one before it in its group, so that every group holds together.
    fn connect(&mut self) -> Result<()> {
        let running = self.network.running();
        for (place, &index) in running.iter().enumerate() {
            let group = self.network.group_of(index);
            let before =
                running[..place].iter().rfind(|&&other| self.network.group_of(other) == group);
            if let Some(&before) = before {
                self.network.link(index, before, self.common.quality)?;
            }
        }
        self.network.connect()
    }

    fn flags(&self, index: usize, role: Role) -> Vec<String> {
        let mut flags = vec![format!("--coinbase={}", coinbase(index))];
        if let Some(base) = self.common.base_port {
            let port = usize::from(base) + 2 * index;
            flags.push(format!("--listen=127.0.0.1:{port}"));
            flags.push(format!("--api=127.0.0.1:{}", port + 1));
        }
        if index == 0 {
            flags.push("--bootstrap".into());
        }
        if role == Role::Miner {
            flags.push("--mine".into());
            flags.extend_from_slice(&self.common.mining_flags);
        }
        flags
    }
}
