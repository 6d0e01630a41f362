//! What developers build on: regtest, the cursor, and the guide's example.

use std::env;

use anyhow::{Context, Result};
use zpu_api::HistoryEntry;
use zpu_consensus::{Address, Hash};
use zpu_genesis::dev_key;
use zpu_testnet::{FEE, Launch, Node, binary, command, easy_params};

use crate::process::*;

/// Keeps nothing but the cursor, and the history that it builds.
struct Watcher {
    address: Address,
    cursor: Option<Hash>,
    entries: Vec<HistoryEntry>,
    removed: usize,
}

impl Watcher {
    /// Takes one page, and says whether there are more.
    fn step(&mut self, node: &Node, limit: usize) -> Result<bool> {
        let page = node.api().changes(&self.address, self.cursor.as_ref(), limit)?;
        let kept =
            self.entries.len().checked_sub(page.removed.len()).context("too many are removed")?;
        assert_eq!(self.entries.split_off(kept), page.removed);
        self.entries.extend(page.added);
        (self.cursor, self.removed) = (Some(page.next), self.removed + page.removed.len());
        Ok(page.more)
    }
}

#[test]
fn a_watcher_ends_with_the_true_history_through_reorganisations_and_restarts() -> Result<()> {
    for seed in 0..4 {
        let (mut dice, mut node) = (fastrand::Rng::with_seed(seed), regtest()?);
        let genesis = node.launch().params().genesis().hash;
        let mut watcher = Watcher {
            address: dev_key(0).address(),
            cursor: None,
            entries: Vec::new(),
            removed: 0,
        };
        for step in 0..150 {
            let height = node.api().status()?.height;
            match dice.u8(..12) {
                _ if step == 50 => node.restart()?,
                _ if step == 100 => node.kill().and_then(|_| node.restart())?,
                0..4 => {
                    let (key, to) = (dev_key(dice.u32(..3)), dev_key(dice.u32(..3)).address());
                    let nonce = node.api().account(&key.address())?.next_nonce;
                    node.api().submit_transaction(&key.transfer(
                        &genesis,
                        to,
                        dice.u64(..1000),
                        FEE,
                        nonce,
                    ))?;
                }
                4..6 => {
                    _ = node
                        .api()
                        .regtest_mine(dice.u64(1..4), Some(dev_key(dice.u32(..2)).address()))?
                }
                6 if height > 0 => {
                    assert_eq!(
                        node.api().regtest_reorg(dice.u64(1..=height.min(12)))?.height,
                        height + 1
                    );
                }
                _ => _ = watcher.step(&node, dice.usize(1..5))?,
            }
        }
        (0..1000).find(|_| !watcher.step(&node, 3).unwrap()).context("the pages do not end")?;
        let mut truth = node.api().history(&watcher.address, None, 500)?.items;
        truth.reverse();
        assert!(watcher.entries == truth && watcher.removed > 0, "seed {seed}");
    }
    Ok(())
}

#[test]
fn regtest_mines_only_when_asked_and_no_other_chain_does() -> Result<()> {
    let node = regtest()?;
    let send =
        ["send", "--yes", "--dev-account=1", "--amount=1", "--to", &Address([7; 32]).to_string()];
    let id = Cli::text(&node, &send)?.trim().parse()?;
    assert_eq!(Cli::json(&node, &["regtest", "mine", "40"])?["height"], 40);
    assert_eq!(node.api().transaction(&id)?.confirmations, 40);
    Cli::start(&node, &["regtest", "reorg", "41"])?.fails("holds 40 blocks")?;
    assert_eq!(Cli::json(&node, &["regtest", "reorg", "40"])?["height"], 41);
    assert_eq!((node.api().transaction(&id)?.confirmations, node.api().status()?.height), (0, 41));
    let unknown = node.api().changes(&Address([7; 32]), Some(&id), 5).unwrap_err();
    assert!(
        unknown.code() == Some("unknown_cursor") && unknown.to_string().contains("start again")
    );

    let other = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    assert_eq!(other.api().regtest_mine(1, None).unwrap_err().code(), Some("not_found"));
    Cli::start(&other, &["regtest", "mine", "1"])?.fails("--chain regtest")
}

/// Runs the commands that a page prints after `heading`, and gives what they print.
fn follow(node: &Node, page: &str, heading: &str) -> Result<String> {
    let programs = binary("zpu-cli").parent().context("no folder")?.to_owned();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&env::var("PATH")?)))?;
    let mut shell = command("sh");
    shell.args(["-ec", &printed(page, heading, "sh")?]).current_dir(node.launch().folder());
    Cli::spawn(shell.env("PATH", path).env("ZPU_NODE", node.api().url()))?.finish(0)
}

#[test]
fn the_guide_s_example_runs_as_printed() -> Result<()> {
    let (node, page) = (regtest()?, "docs/building.md");
    file(&node, "exchange.py", printed(page, "## An example", "python")?)?;
    assert_eq!(follow(&node, page, "### Trying it")?, printed(page, "### Trying it", "text")?);
    Ok(())
}
