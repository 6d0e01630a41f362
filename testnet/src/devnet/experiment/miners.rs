//! The miners of an experiment.
//!
//! Each is a `zpu-cli mine` on one CPU thread, beside its node. So a rate can change without a
//! restart of the node, and a node of any release can mine.

use std::{collections::BTreeMap, process::Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;
use zpu_support::time::unix_ms;

use super::companion::Companion;
use crate::{
    Node,
    devnet::{chain::coinbase, record::MiningPeriod},
};

pub(super) const LOG_FILE: &str = "miner.log";

struct Miner {
    process: Companion,
    max_rate: f64,
    started_ms: u64,
}

/// What `zpu-cli mine` prints at its end. One that is stopped as it starts prints nothing.
#[derive(Default, Deserialize)]
struct MinerResult {
    attempts: u64,
}

#[derive(Default)]
pub(super) struct Miners {
    /// By node.
    running: BTreeMap<usize, Miner>,
    pub(super) finished: Vec<MiningPeriod>,
}

impl Miners {
    /// Starts the miner of a node that has none running. At a rate of 0 there is none.
    pub(super) fn start(&mut self, index: usize, node: &Node, max_rate: f64) -> Result<()> {
        if max_rate > 0.0 {
            let process = spawn(index, node, &["--max-rate", &max_rate.to_string()])?;
            self.running.insert(index, Miner { process, max_rate, started_ms: unix_ms() });
        }
        Ok(())
    }

    /// Stops the miners of these nodes, all at one time.
    pub(super) fn stop(&mut self, nodes: impl IntoIterator<Item = usize>) -> Result<()> {
        let mut stopping = Vec::new();
        for node in nodes {
            let Some(mut miner) = self.running.remove(&node) else { continue };
            miner.process.ask_to_stop()?;
            stopping.push((node, miner));
        }
        let stopped_ms = unix_ms();
        for (node, miner) in stopping {
            let output = miner.process.output()?;
            let result: MinerResult = serde_json::from_slice(&output).unwrap_or_default();
            self.finished.push(MiningPeriod {
                node,
                max_rate: miner.max_rate,
                time_ms: miner.started_ms..stopped_ms,
                attempts: result.attempts,
            });
        }
        Ok(())
    }

    pub(super) fn rate_of(&self, node: usize) -> Option<f64> {
        self.running.get(&node).map(|miner| miner.max_rate)
    }

    pub(super) fn check_running(&mut self, names: &[String]) -> Result<()> {
        for (&node, miner) in &mut self.running {
            miner
                .process
                .check_running()
                .with_context(|| format!("the miner of {}", names[node]))?;
        }
        Ok(())
    }
}

/// A miner that ends after one block.
pub(super) fn for_one_block(index: usize, node: &Node) -> Result<Companion> {
    spawn(index, node, &["--max-blocks", "1"])
}

fn spawn(index: usize, node: &Node, flags: &[&str]) -> Result<Companion> {
    let mut command = Companion::command(node.api().url());
    command.args(["mine", "--backend", "cpu", "--threads", "1"]).args(flags);
    command.args(["--address", &coinbase(index).to_string()]);
    Companion::spawn(&mut command, Stdio::piped(), &node.launch().folder().join(LOG_FILE))
}
