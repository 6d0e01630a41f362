//! Partitions, invalid branches and clocks.

use zpu_api::{BlockStatus, ErrorCode, Status};
use zpu_consensus::{Address, ChainSpec, Params, encode};
use zpu_p2p::limits::MAX_HEADERS;
use zpu_support::time::unix_ms;
use zpu_testnet::{ChainBuilder, Launch, Node, easy_params, easy_spec};

use crate::support::*;

/// Joins two networks through a new node, so that none of theirs restarts.
fn bridge(left: &Node, right: &Node) -> Result<Node> {
    Launch::new(left.launch().params())?.joining(left).joining(right).start()
}

#[test]
fn groups_that_mined_apart_for_epochs_converge_on_the_heavier_chain() -> Result<()> {
    let params = quick_params();
    let group = |account| -> Result<[Node; 2]> {
        let miner = Launch::new(&params)?.args(["--bootstrap"]).mining(account).start()?;
        Ok([Launch::new(&params)?.joining(&miner).start()?, miner])
    };
    let mut groups = [group(0)?, group(1)?];
    let mut tips: Vec<Status> = Vec::new();
    for [follower, miner] in &mut groups {
        // The second group goes on until it is the heavier.
        let work = tips.first().map_or(0, |first| first.total_work);
        let epochs = 4 * u64::from(params.epoch_length);
        follower.wait("enough work", |it| it.height >= epochs && it.total_work > work)?;
        miner.restart_with(&["--bootnodes", follower.address()])?;
        tips.push(follower.wait_tip(&miner.api().status()?.best_hash)?);
    }
    let first_block = |group: usize| groups[group][0].api().block(1).map(|it| it.summary.hash);
    assert_ne!(first_block(0)?, first_block(1)?);

    let bridge = bridge(&groups[0][0], &groups[1][0])?;
    for node in groups.iter().flatten().chain([&bridge]) {
        node.wait_tip(&tips[1].best_hash)?;
        assert_eq!(audit(node.launch())?, audit(groups[1][1].launch())?);
        assert_eq!(node.api().peers()?.banned, []);
    }
    Ok(())
}

#[test]
fn a_partition_longer_than_a_sync_batch_heals_to_the_shorter_heavier_chain() -> Result<()> {
    let params = Params::new(ChainSpec { half_life_ms: 10_000, ..easy_spec() })?;
    let mut long = busy_chain(&params, 10, 1);
    let mut heavy = long.clone();
    grow_busy(&mut long, 20, 2, 2);
    long.grow(MAX_HEADERS as u64 + 400);
    grow_busy(&mut heavy, 20, 2, 3);
    heavy.grow(MAX_HEADERS as u64).set_spacing_ms(1).grow(70);
    assert!(heavy.tip().outweighs(long.tip()) && heavy.tip().height() < long.tip().height());

    let loser = node_with(&long)?;
    let winner = node_with(&heavy)?;
    let expected = audit(winner.launch())?;
    let bridge = bridge(&loser, &winner)?;
    for node in [&loser, &bridge, &winner] {
        node.wait_tip(&heavy.tip().hash)?;
        assert_eq!(audit(node.launch())?, expected);
        assert_eq!(node.api().peers()?.banned, []);
    }
    Ok(())
}

#[test]
fn a_heavier_fork_whose_third_block_overspends_changes_nothing() -> Result<()> {
    let mut chain = busy_chain(&easy_params(), 8, 2);
    let mut fork = chain.clone();
    grow_busy(&mut chain, 4, 3, 2);
    grow_busy(&mut fork, 2, 3, 3);
    let everything = fork.account(&dev_address(0)).balance;
    fork.push_wrong(vec![fork.payment(0, Address([9; 32]), everything)], |_| ());
    let (heaviest, lighter) = fork.grow(2).blocks()[8..].split_last().unwrap();

    // With a commit memory of one byte, each step of the reorganisation is a commit.
    for flags in [&[][..], &["--commit-memory", "1"]] {
        let mut node = Launch::new(chain.params())?.holding(&chain)?.args(flags).start()?;
        let before = audit(node.launch())?;
        submit(&node, lighter)?;
        let refusal = node.api().submit_block(encode(heaviest)).unwrap_err();
        assert_eq!(refusal.code(), Some(&ErrorCode::InsufficientBalance));
        for _ in 0..2 {
            assert_eq!(node.api().status()?.best_hash, chain.tip().hash);
            assert_eq!(audit(node.launch())?, before);
            node.restart()?;
        }
        submit(&node, &[chain.clone().push(Vec::new()).clone()])?;
        assert_eq!(node.api().status()?.height, 13);
    }
    Ok(())
}

#[test]
fn the_real_body_is_accepted_after_a_damaged_one() -> Result<()> {
    let chain = busy_chain(&easy_params(), 1, 3);
    let node = Launch::new(chain.params())?.start()?;
    let mut damaged = chain.blocks()[0].clone();
    damaged.transactions[1].amount ^= 1;
    assert_eq!(
        node.api().submit_block(encode(&damaged)).unwrap_err().code(),
        Some(&ErrorCode::BadTxRoot)
    );
    assert_eq!(node.api().submit_block(encode(&chain.blocks()[0]))?.status, BlockStatus::Tip);
    Ok(())
}

#[test]
fn an_early_block_bans_nobody_and_is_accepted_when_its_time_comes() -> Result<()> {
    let mut chain = ChainBuilder::new(&easy_params());
    let node = Launch::new(chain.params())?.start()?;
    let fast = Launch::new(chain.params())?.joining(&node);
    let allowed_from = unix_ms() + 10_000;
    let timestamp = allowed_from + u64::from(chain.params().max_future_ms);
    plant(&fast, chain.push_at(timestamp, Vec::new()))?;
    let fast = fast.start()?;

    node.wait_log("check the clock")?;
    node.wait_tip(&chain.tip().hash)?;
    assert!(unix_ms() >= allowed_from);
    println!("accepted {} ms after its time", unix_ms() - allowed_from);
    for node in [&node, &fast] {
        assert_eq!(node.api().peers()?.banned, []);
    }
    Ok(())
}
