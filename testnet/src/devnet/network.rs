//! The nodes of a devnet.

use std::{path::Path, thread};

use anyhow::{Context, Result, bail};
use zpu_api::{Mining, Status};
use zpu_consensus::{Address, Params};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_miner_gpu::MiningSettings;

use crate::{Launch, Node, Signal};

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
    mining_flags: Vec<String>,
}

impl Network {
    pub(super) fn new(mining: &MiningSettings) -> Self {
        Self { nodes: Vec::new(), mining_flags: mining.to_args() }
    }

    /// Starts the next node, in a folder of its own under `folder`.
    pub(super) fn add(&mut self, params: &Params, folder: &Path, mines: bool) -> Result<()> {
        let index = self.nodes.len();
        let launch = Launch::in_folder(params, &folder.join(format!("node{index}")))?;
        let node = launch.args(self.flags(index, mines)).start();
        self.nodes.push(node.with_context(|| format!("node {index}"))?);
        Ok(())
    }

    /// Restarts a node with or without its miner.
    pub(super) fn set_mining(&mut self, index: usize, mines: bool) -> Result<()> {
        let flags = self.flags(index, mines);
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        self.nodes[index].restart_with(&flags).with_context(|| format!("node {index}"))
    }

    /// The first node starts the network. Each joins through it and through the one before it.
    fn flags(&self, index: usize, mines: bool) -> Vec<String> {
        let mut flags = vec![format!("--coinbase={}", coinbase(index))];
        let mut bootnodes = match index {
            0 => (1..self.nodes.len()).collect(),
            _ => vec![0, index - 1],
        };
        bootnodes.dedup();
        flags.extend(
            bootnodes.iter().map(|&it| format!("--bootnodes={}", self.nodes[it].address())),
        );
        flags.extend((index == 0).then(|| "--bootstrap".into()));
        if mines {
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
