//! `regtest mine` and `regtest reorg`: have a regtest node make blocks, or replace its latest ones.

use std::time::Duration;

use anyhow::{Result, ensure};
use zpu_api::Client;

use crate::{args::RegtestCommand, output::Outcome};

/// Each block is written to disk, and there may be 10,000, on a machine that is busy.
const TIMEOUT: Duration = Duration::from_secs(3600);

pub(crate) fn run(client: &Client, command: &RegtestCommand) -> Result<Outcome> {
    let chain = client.status()?.chain;
    ensure!(chain == "regtest", "the node is on {chain}: start one with --chain regtest");
    let client = client.clone().with_timeout(TIMEOUT);
    let tip = match command {
        RegtestCommand::Mine { blocks, address } => client.regtest_mine(*blocks, *address)?,
        RegtestCommand::Reorg { depth } => client.regtest_reorg(*depth)?,
    };
    let line = format!("the tip is {} at height {}", tip.best_hash, tip.height);
    Ok(Outcome::new(tip, vec![line]))
}
