//! The deposit cursor on nodes that prune, or have joined from a snapshot.

use zpu_api::{ClientError, ErrorCode, SyncState};
use zpu_consensus::{Address, Hash};
use zpu_testnet::{ChainBuilder, Launch, Node};

use crate::{
    snapshots::{PRUNE, SNAPSHOT, chain, pruned, wait_status},
    support::*,
};

const SHOP: Address = Address([0x42; 32]);

/// A node that has the blocks from 289, and no peer from which to verify the others.
fn unverified(chain: &ChainBuilder, flags: &[&str]) -> Result<Node> {
    let mut source = pruned(chain)?;
    let launch = Launch::new(chain.params())?.args([SNAPSHOT, "--no-discovery"]).args(flags);
    let node = launch.joining(&source).start()?;
    let joined = wait_status(&node, "sync", |it| it.sync == SyncState::Synced)?;
    assert_eq!((joined.fully_verified, joined.earliest_body), (false, 289));
    source.stop()?;
    Ok(node)
}

fn refusal(node: &Node, since: Option<&Hash>) -> ClientError {
    node.api().changes(&SHOP, since, 100).unwrap_err()
}

#[test]
fn a_cursor_waits_for_verification_and_outlives_its_block_and_the_swap() -> Result<()> {
    let mut chain = chain();
    let node = unverified(&chain, &[])?;
    for since in [None, Some(&chain.blocks()[99].header.hash()), Some(&Hash([9; 32]))] {
        let error = refusal(&node, since);
        assert_mentions(&error.to_string(), &["try later", "(not_synced)"]);
        assert!(!error.to_string().contains("since="), "{error}");
    }

    let mut undone = chain.clone();
    let deposit = undone.payment(5, SHOP, 1000);
    undone.push(vec![deposit.clone()]);
    submit(&node, &undone.grow(1).blocks()[300..])?;
    let page = node.api().changes(&SHOP, Some(&chain.tip().hash), 100)?;
    assert_eq!(page.added[0].id, Some(deposit.id()));
    submit(&node, &chain.grow(3).blocks()[300..])?;

    let _archive = Launch::new(chain.params())?.holding(&chain)?.joining(&node).start()?;
    wait_status(&node, "verification", |it| it.fully_verified && it.earliest_body == 0)?;
    let later = node.api().changes(&SHOP, Some(&page.next), 100)?;
    assert_eq!((later.removed, later.next), (page.added, chain.tip().hash));
    assert_eq!(node.api().changes(&dev_address(0), None, 500)?.added.len(), 300);
    assert_eq!(audit(node.launch())?, replayed(&chain)?);
    Ok(())
}

#[test]
fn a_node_that_will_prune_offers_the_first_cursor_that_it_will_serve() -> Result<()> {
    let chain = chain();
    let node = unverified(&chain, &[PRUNE])?;
    let first = chain.blocks()[203].header.hash();
    assert_mentions(&refusal(&node, None).to_string(), &[&format!("since={first}"), "(pruned)"]);
    assert_eq!(refusal(&node, Some(&first)).code(), Some(&ErrorCode::NotSynced));
    Ok(())
}

#[test]
fn a_branch_that_pruning_has_cut_reports_the_deposits_that_are_left() -> Result<()> {
    let mut chain = chain();
    let node = pruned(&chain)?;
    let mut undone = chain.clone();
    for _ in 0..10 {
        undone.push(vec![undone.payment(5, SHOP, 1000)]);
    }
    submit(&node, &undone.blocks()[300..])?;
    submit(&node, &chain.grow(100).blocks()[300..])?;
    wait_status(&node, "pruning", |it| it.earliest_body == 305)?;

    let page = node.api().changes(&SHOP, Some(&undone.tip().hash), 100)?;
    let heights: Vec<_> = page.removed.iter().map(|entry| entry.height).collect();
    assert_eq!((heights, page.more), (Vec::from_iter(305..=310), true));
    assert_mentions(&refusal(&node, Some(&page.next)).to_string(), &["undone", "(pruned)"]);
    Ok(())
}
