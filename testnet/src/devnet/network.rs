//! The nodes of a devnet.

use std::{collections::HashSet, path::PathBuf, thread};

use anyhow::{Context, Result, bail, ensure};
use zpu_api::{Mining, Status};
use zpu_consensus::{Address, Params};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_miner_gpu::MiningSettings;

use crate::{Launch, Node, Signal, wait_until};

pub(super) const MAX_NODES: u8 = 64;
/// A ban lasts until it is lifted, or for a year.
const BAN_SECONDS: u32 = 365 * 86_400;

/// Whether a node is started with a miner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Miner,
    Follower,
}

/// What a node said when last asked.
pub(super) enum State {
    Answered(Box<Status>, Option<Box<Mining>>),
    Silent,
    Ended(std::process::ExitStatus),
}

impl State {
    pub(super) fn status(&self) -> Option<&Status> {
        match self {
            Self::Answered(status, _) => Some(status),
            _ => None,
        }
    }

    /// Why none of the node's workers will mine again, if so.
    pub(super) fn mining_failure(&self) -> Option<&str> {
        let Self::Answered(_, Some(mining)) = self else { return None };
        let error = mining.devices.first()?.last_error.as_deref();
        error.filter(|_| mining.devices.iter().all(|device| device.state == "stopped"))
    }
}

/// Running nodes, which are asked to stop when this is dropped.
pub(super) struct Network {
    pub(super) nodes: Vec<Node>,
    /// Nodes that may reach only each other; none unless it is partitioned.
    pub(super) groups: Vec<Vec<usize>>,
    /// Nodes that were stopped on purpose.
    pub(super) stopped: HashSet<usize>,
    params: Params,
    folder: PathBuf,
    base_port: Option<u16>,
    mining_flags: Vec<String>,
}

impl Network {
    pub(super) fn new(
        params: Params,
        folder: PathBuf,
        base_port: Option<u16>,
        mining: &MiningSettings,
    ) -> Self {
        Self {
            nodes: Vec::new(),
            groups: Vec::new(),
            stopped: HashSet::new(),
            params,
            folder,
            base_port,
            mining_flags: mining.to_args(),
        }
    }

    /// Starts the next node, in a folder of its own.
    pub(super) fn add(&mut self, role: Role) -> Result<()> {
        let index = self.nodes.len();
        ensure!(index < MAX_NODES.into(), "a devnet has at most {MAX_NODES} nodes");
        let launch = Launch::in_folder(&self.params, &self.folder.join(format!("node{index}")))?;
        let node = launch.args(self.flags(index, role)).start();
        self.nodes.push(node.with_context(|| format!("node {index}"))?);
        // An earlier run in this folder may have ended in a partition.
        self.lift_bans(index, &[])?;
        self.connect()
    }

    pub(super) fn stop(&mut self, index: usize) -> Result<()> {
        self.stopped.insert(index);
        self.nodes[index].stop()?;
        self.connect()
    }

    pub(super) fn start(&mut self, index: usize) -> Result<()> {
        ensure!(self.nodes[index].ended()?.is_some(), "node {index} is running");
        self.nodes[index].restart().with_context(|| format!("node {index}"))?;
        self.stopped.remove(&index);
        self.divide(self.groups.clone())
    }

    fn running(&mut self) -> Vec<usize> {
        (0..self.nodes.len())
            .filter(|&index| matches!(self.nodes[index].ended(), Ok(None)))
            .collect()
    }

    fn group_of(&self, index: usize) -> Option<usize> {
        self.groups.iter().position(|group| group.contains(&index))
    }

    /// Has each node ban those of the other groups, and no others.
    pub(super) fn divide(&mut self, groups: Vec<Vec<usize>>) -> Result<()> {
        self.groups = groups;
        for index in self.running() {
            let others =
                (0..self.nodes.len()).filter(|&other| self.group_of(other) != self.group_of(index));
            let strangers: Vec<_> = others.map(|other| self.nodes[other].peer_id()).collect();
            let api = self.nodes[index].api();
            for id in &strangers {
                api.ban(id, Some(BAN_SECONDS))?;
            }
            self.lift_bans(index, &strangers)?;
            let is_stranger = |peer: &zpu_api::Peer| strangers.contains(&&*peer.peer_id);
            wait_until("the groups to part", || {
                api.peers().is_ok_and(|it| !it.peers.iter().any(is_stranger))
            })?;
        }
        self.connect()
    }

    fn lift_bans(&self, index: usize, except: &[&str]) -> Result<()> {
        let api = self.nodes[index].api();
        for ban in api.peers()?.bans {
            if !except.contains(&ban.target.as_str()) {
                api.unban(&ban.target)?;
            }
        }
        Ok(())
    }

    /// Has each node dial the running one before it in its group now, and not at its next attempt.
    fn connect(&mut self) -> Result<()> {
        let running = self.running();
        for (place, &index) in running.iter().enumerate() {
            let before = running[..place]
                .iter()
                .rfind(|&&other| self.group_of(other) == self.group_of(index));
            let Some(&before) = before else { continue };
            self.nodes[index].api().add_peer(self.nodes[before].address())?;
        }
        Ok(())
    }

    /// Restarts a node with or without its miner.
    pub(super) fn set_role(&mut self, index: usize, role: Role) -> Result<()> {
        let flags = self.flags(index, role);
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        self.nodes[index].restart_with(&flags).with_context(|| format!("node {index}"))
    }

    /// The first node starts the network. Each joins through it and through the one before it.
    fn flags(&self, index: usize, role: Role) -> Vec<String> {
        let mut flags = vec![format!("--coinbase={}", coinbase(index))];
        if let Some(base) = self.base_port {
            let port = usize::from(base) + 2 * index;
            flags.extend([
                format!("--listen=127.0.0.1:{port}"),
                format!("--api=127.0.0.1:{}", port + 1),
            ]);
        }
        let mut bootnodes = match index {
            0 => (1..self.nodes.len()).collect(),
            _ => vec![0, index - 1],
        };
        bootnodes.dedup();
        flags.extend(
            bootnodes.iter().map(|&it| format!("--bootnodes={}", self.nodes[it].address())),
        );
        if index == 0 {
            flags.push("--bootstrap".into());
        }
        if role == Role::Miner {
            flags.push("--mine".into());
            flags.extend_from_slice(&self.mining_flags);
        }
        flags
    }

    pub(super) fn states(&mut self) -> Result<Vec<State>> {
        let ask = |node: &mut Node| {
            Ok(match (node.ended()?, node.api().status()) {
                (Some(ending), _) => State::Ended(ending),
                (None, Err(_)) => State::Silent,
                (None, Ok(status)) => {
                    let mining = node.api().mining().ok().filter(|mining| mining.enabled);
                    State::Answered(status.into(), mining.map(Box::new))
                }
            })
        };
        self.nodes.iter_mut().map(ask).collect()
    }

    /// Fails, quoting its log, if a node has ended.
    pub(super) fn check_running(&mut self) -> Result<()> {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if let Some(ending) = node.ended()? {
                bail!("node {index} ended with {ending}. {}", node.log_ending());
            }
        }
        Ok(())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A node that does not stop is killed as it is dropped.
        thread::scope(|scope| {
            for node in &mut self.nodes {
                scope.spawn(|| node.signal(Signal::TERM).and_then(|()| node.wait_exit()));
            }
        });
    }
}

/// Miners are paid to keys past the funded ones, so that only payments move those balances.
fn coinbase(index: usize) -> Address {
    dev_key(DEV_ACCOUNTS + index as u32).address()
}
