//! Power cuts and kills at random syncs: in commits, reorganisations, flushes, starts and stops.

use std::{fs, os::unix::process::ExitStatusExt, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use zpu_consensus::{Block, ChainIndex, Hash, encode};
use zpu_node::{Chain, Tuning};
use zpu_storage::{MemoryDisk, Store, View};
use zpu_testnet::{ChainBuilder, Launch, Node, easy_params, wait_until};

use crate::{shim::Shim, support::*};

/// A flush every few blocks, and a commit for each step of a reorganisation.
const SMALL: [&str; 4] = ["--write-buffers", "200000", "--commit-memory", "1"];
/// Cuts of one database, after which the next begins from nothing.
const ROUNDS_A_LIFE: usize = 10;

/// What the cuts met, to show that they tested something.
#[derive(Debug, Default)]
struct Tally {
    cuts: usize,
    in_flush: usize,
    in_reorganisation: usize,
    damaged_logs: usize,
    acknowledged: usize,
}

/// Blocks in the order of their arrival, with a change of branch every few.
fn with_forks(random: &mut fastrand::Rng) -> Vec<Block> {
    let mut chain = ChainBuilder::new(&easy_params());
    let mut blocks = Vec::new();
    for salt in 0..30 {
        let fork = chain.blocks().len();
        let depth = random.u64(1..8);
        let mut loser = chain.clone();
        grow_busy(&mut loser, depth, 3, 2 * salt);
        grow_busy(&mut chain, depth + 1, 3, 2 * salt + 1);
        blocks.extend(
            [&loser, &chain].into_iter().flat_map(|branch| branch.blocks()[fork..].to_vec()),
        );
    }
    blocks
}

fn equals_a_replay(view: &View) -> Result<bool> {
    let params = Arc::new(easy_params());
    let replay = Chain::open(
        params.clone(),
        Store::in_memory(&MemoryDisk::default(), &params)?,
        Tuning::default(),
    )?;
    let mut heights = 1..=view.tip().height();
    let next = || heights.next().map(|height| view.block(&view.best_entry(height)?)).transpose();
    replay.import(next, u64::MAX, drop).map_err(|error| anyhow::anyhow!("{error:?}"))?;
    Ok(replay.snapshot().tip() == view.tip() && replay.snapshot().audit()? == view.audit()?)
}

/// One database, from its creation on.
struct Life<'a> {
    launch: Launch,
    shim: Shim,
    /// It syncs from this node, or else is handed `blocks`.
    source: Option<&'a Node>,
    blocks: &'a [Block],
    acknowledged: Vec<Hash>,
}

impl Life<'_> {
    /// Runs the node until the shim kills it, or kills it at its work's end.
    fn run_until_cut(&mut self, random: &mut fastrand::Rng) -> Result<()> {
        let (name, most) =
            [(".log", 40), (".sst", 100), ("MANIFEST", 24), ("", 200)][random.usize(..4)];
        let doomed = self.shim.under(self.launch.clone()).env("SHIM_CUT_IN", name);
        let mut node = doomed.env("SHIM_CUT_AT", random.u32(1..most).to_string()).spawn()?;
        if node.wait_started().is_ok() {
            if let Some(source) = self.source {
                let target = source.api().status()?.height;
                wait_until("the sync's end", || {
                    node.api().status().map_or(true, |status| status.height == target)
                })?;
            }
            for block in self.blocks[self.acknowledged.len()..].iter().take(random.usize(1..40)) {
                let Ok(receipt) = node.api().submit_block(encode(block)) else { break };
                self.acknowledged.push(receipt.hash);
            }
        }
        let ending = if random.bool() { node.stop()? } else { node.kill()? };
        ensure!(ending.success() || ending.signal().is_some(), "{ending}. {}", node.log_ending());
        ensure!(!node.log().contains("lost blocks"), "{}", node.log_ending());
        Ok(())
    }

    /// Returns whether a reorganisation is unfinished.
    fn check(&self) -> Result<bool> {
        if self.acknowledged.is_empty() && !database(&self.launch).join("ZPU").exists() {
            return Ok(false);
        }
        inspect(&self.launch, |view| {
            ensure!(equals_a_replay(view)?, "it differs from a replay");
            let is_unfinished = view.reorganisation()?.is_some();
            for hash in &self.acknowledged {
                let entry = view.entry(hash)?.context("an acknowledged block is lost")?;
                ensure!(is_unfinished || !entry.outweighs(view.tip()), "the tip has gone back");
            }
            Ok(is_unfinished)
        })
    }
}

fn survive(cuts: usize, seed: u64, loses_power: bool) -> Result<()> {
    let random = &mut fastrand::Rng::with_seed(seed);
    let blocks = with_forks(random);
    let mut tally = Tally::default();
    let source = node_with(&busy_chain(&easy_params(), 400, 3))?;
    for number in 0..cuts / ROUNDS_A_LIFE {
        let launch = Launch::new(&easy_params())?.args(SMALL);
        let shim = Shim::new()?;
        let mut life =
            Life { launch, shim, source: None, blocks: &blocks, acknowledged: Vec::new() };
        if number % 4 == 3 {
            life = Life {
                launch: life.launch.joining(&source),
                source: Some(&source),
                blocks: &[],
                ..life
            };
        }
        for _ in 0..ROUNDS_A_LIFE {
            tally.cuts += 1;
            life.run_until_cut(random).with_context(|| format!("{tally:?}"))?;
            let files = fs::read_dir(database(&life.launch)).into_iter().flatten().flatten();
            let logs = files.filter(|file| file.path().extension() == Some("log".as_ref()));
            tally.in_flush += usize::from(logs.count() > 1);
            if loses_power {
                let damaged = life.shim.cut_power(&[database(&life.launch)], random)?;
                let is_log = |path: &&PathBuf| path.extension() == Some("log".as_ref());
                tally.damaged_logs += damaged.iter().filter(is_log).count();
            }
            tally.in_reorganisation +=
                usize::from(life.check().with_context(|| format!("{tally:?}"))?);
        }
        ensure!(life.launch.clone().start()?.stop()?.success() && !life.check()?);
        tally.acknowledged += life.acknowledged.len();
    }
    println!("{tally:?}");
    assert!(tally.in_flush > 0 && tally.acknowledged > 0, "{tally:?}");
    assert_eq!(tally.damaged_logs > 0, loses_power);
    Ok(())
}

#[test]
fn forty_power_cuts_lose_no_acknowledged_block() -> Result<()> {
    survive(40, 1, true)
}

#[test]
#[ignore = "takes minutes"]
fn long_1000_power_cuts_lose_no_acknowledged_block() -> Result<()> {
    survive(1000, 2, true)
}

#[test]
#[ignore = "takes minutes"]
fn long_1000_kills_lose_no_acknowledged_block() -> Result<()> {
    survive(1000, 3, false)
}

#[test]
fn a_block_is_announced_during_its_write_and_acknowledged_after_it() -> Result<()> {
    let shim = Shim::new()?;
    let slow = shim.under(Launch::new(&easy_params())?).args(["--bootstrap"]).start()?;
    let peer = Launch::new(&easy_params())?.joining(&slow).start()?;
    // Until gossip has carried a block, it may not be ready to.
    wait_until("gossip", || {
        let relayed = || metric(&peer, "zpu_block_relay_seconds_count").unwrap();
        peer.wait_tip(&mine_one(&slow).unwrap()).is_ok() && relayed() > 0.0
    })?;
    let height = slow.api().status()?.height;
    for stage in ["proof", "body", "commit"] {
        assert_eq!(metric(&slow, &format!("zpu_block_{stage}_seconds_count"))?, height as f64);
        assert!(metric(&slow, &format!("zpu_block_{stage}_seconds_sum"))? > 0.0);
    }
    shim.hold_syncs(true)?;
    std::thread::scope(|scope| {
        let submission = scope.spawn(|| mine_one(&slow));
        let seen = peer.wait_height(height + 1);
        let meanwhile = (submission.is_finished(), slow.api().status()?.height);
        shim.hold_syncs(false)?;
        assert_eq!(meanwhile, (false, height));
        assert_eq!(submission.join().unwrap()?, seen?.best_hash);
        Ok(())
    })
}
