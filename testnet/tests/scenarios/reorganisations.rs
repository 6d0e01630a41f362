//! A reorganisation stays on record, and a block shows when it arrived.

use std::fs;

use zpu_consensus::Address;
use zpu_support::time::unix_ms;
use zpu_testnet::{ChainBuilder, Launch, Node, easy_params};

use crate::{shim::Shim, support::*};

const HOUR: i64 = 3600;

fn first_seen_ms(node: &Node, block: impl std::fmt::Display) -> Result<Option<u64>> {
    Ok(node.api().block(block)?.summary.first_seen_ms)
}

#[test]
fn a_rewrite_is_recorded_with_its_payments_and_warns_for_a_day_across_kills() -> Result<()> {
    let mut old = ChainBuilder::new(&easy_params());
    let mut new = old.grow(3).clone();
    let [returned, spent_twice, on_both] =
        [0, 1, 2].map(|payer| old.payment(payer, Address([7; 32]), 5));
    old.push(vec![returned.clone(), spent_twice.clone(), on_both.clone()]);
    old.grow(6);
    new.set_miner(dev_address(5));
    new.push(vec![new.payment(1, Address([8; 32]), 5), on_both]);
    new.grow(7);

    let shim = Shim::new()?;
    let launch = shim.under(Launch::new(old.params())?.holding(&old)?);
    let mut node = launch.args(["--bootstrap"]).start()?;
    assert_eq!(node.api().reorganisations(0)?.total, 0);
    submit(&node, &new.blocks()[3..])?;
    let recorded = node.api().reorganisations(0)?;
    let record = &recorded.reorganisations[0];
    assert_eq!([record.fork_height, record.reverted, record.new_height], [3, 7, 11]);
    assert_eq!([record.old_tip, record.new_tip], [old.tip().hash, new.tip().hash]);
    assert_eq!([record.unconfirmed, record.lost], [2, 1]);
    let listed: Vec<_> = record.payments.iter().map(|it| (it.id, it.height, it.lost)).collect();
    assert_eq!(listed, [(spent_twice.id(), 4, true), (returned.id(), 4, false)]);
    assert_eq!([recorded.stale_blocks, recorded.stale_window], [7, 11]);
    assert_eq!(recorded.stale_rate, 7.0 / 18.0);
    node.wait_log("deep reorganisation")?;
    let log = node.log();
    let line = log.lines().find(|line| line.contains("deep reorganisation")).unwrap();
    assert_mentions(line, &["WARN", "fork_height=3", "reverted=7", "work=7"]);

    node.kill()?;
    node.restart()?;
    assert_eq!(node.api().reorganisations(0)?, recorded);
    assert_eq!(node.api().reorganisations(1)?.reorganisations, []);
    assert_eq!(metric(&node, "zpu_reorganisations_total")?, 1.0);
    assert_eq!(metric(&node, "zpu_reorganisation_deepest_blocks")?, 7.0);

    submit(&node, &new.grow(70).blocks()[11..])?;
    // A later one shows too, though it is less deep.
    let mut rival = new.clone();
    submit(&node, &new.grow(6).blocks()[81..])?;
    submit(&node, &rival.set_miner(dev_address(6)).grow(7).blocks()[81..])?;
    node.wait("the second warning", |status| {
        status.warnings.iter().any(|warning| warning.message.contains("6 blocks above height 81"))
    })?;
    shim.set_clock_ahead(23 * HOUR)?;
    let warning = wait_warning(&node, "reorganisation")?;
    assert_mentions(&warning, &["7 blocks above height 3", "7 attempts of work", "2 payments"]);
    shim.set_clock_ahead(25 * HOUR)?;
    wait_cleared(&node, "reorganisation")
}

#[test]
fn a_change_of_branch_that_was_committed_and_not_recorded_is_recorded_at_the_start() -> Result<()> {
    let mut old = ChainBuilder::new(&easy_params());
    let mut new = old.clone();
    new.set_miner(dev_address(5)).grow(3);
    // An import keeps no record, so it leaves the folder as a kill just after the commit does.
    let launch = Launch::new(old.params())?.holding(old.grow(2))?.holding(&new)?;
    let file = launch.chain_folder().join("reorganisations.jsonl");
    assert!(!file.exists());
    let node = launch.start()?;
    let recorded = node.api().reorganisations(0)?.reorganisations;
    assert_eq!(recorded.len(), 1);
    assert_eq!([recorded[0].fork_height, recorded[0].reverted], [0, 2]);
    assert_eq!(fs::read_to_string(file)?.lines().count(), 1);
    Ok(())
}

#[test]
fn a_block_shows_when_it_arrived_by_sync_by_gossip_or_from_a_miner() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let mut side = chain.clone();
    let miner = Launch::new(chain.params())?.holding(chain.grow(2))?;
    let miner = miner.args(["--bootstrap"]).start()?;
    let started_ms = unix_ms();
    let follower = Launch::new(chain.params())?.joining(&miner).start()?;
    follower.wait_tip(&chain.tip().hash)?;
    assert!(first_seen_ms(&follower, 1)? >= Some(started_ms));
    submit(&miner, chain.blocks())?;
    assert_eq!(first_seen_ms(&miner, 1)?, None);

    let before_ms = unix_ms();
    let mined = mine_one(&miner)?;
    follower.wait_tip(&mined)?;
    submit(&miner, side.set_miner(dev_address(5)).grow(1).blocks())?;
    let times = [
        Some(before_ms),
        first_seen_ms(&miner, mined)?,
        follower.api().blocks(None, 1)?.blocks[0].first_seen_ms,
        first_seen_ms(&miner, side.tip().hash)?,
        Some(unix_ms()),
    ];
    assert!(times.is_sorted(), "{times:?}");
    Ok(())
}
