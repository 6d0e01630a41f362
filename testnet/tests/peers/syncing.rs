//! Sync peers that are mute, slow or boastful, and blocks that come too soon.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Duration,
};

use anyhow::Result;
use zpu_api::SyncState;
use zpu_consensus::encode;
use zpu_p2p::wire::{Response, Topic};
use zpu_support::time::unix_ms;
use zpu_testnet::{Launch, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    bodies::grow_with_payments,
    peer::{GREATEST_CLAIM, Peer},
};

#[test]
fn a_sync_peer_that_goes_mute_is_replaced_with_the_reason_logged() -> Result<()> {
    let mut chain = Mode::Patient.chain(|_| ());
    grow_with_payments(&mut chain, 200);
    let node = Launch::new(chain.params())?.start()?;
    let answers = AtomicUsize::new(0);
    let fading = Peer::joining(&node, move |response| {
        let answered_before = answers.fetch_add(1, Ordering::Relaxed);
        (answered_before < 3).then_some(response)
    })?;
    fading.offer(chain.blocks());
    wait_until("it to go mute", || fading.asked() > 3)?;

    // On another branch, so that the node cannot just borrow its bodies.
    let mut other = Mode::Patient.chain(|_| ());
    grow_with_payments(other.set_miner(STRANGER), 150);
    let honest = Peer::joining(&node, Some)?;
    honest.offer(other.blocks());
    node.wait_tip(&other.tip().hash)?;
    let id = fading.id().to_string();
    let explains = |line: &str| line.contains("stalled") || line.contains("did not answer");
    wait_until("the reason", || {
        node.log().lines().any(|line| line.contains(&id) && explains(line))
    })?;
    assert_eq!(node.api().peers()?.banned, []);
    Ok(())
}

#[test]
fn a_slow_sync_peer_that_progresses_is_kept() -> Result<()> {
    let mut chain = Mode::Patient.chain(|_| ());
    grow_with_payments(&mut chain, 12);
    let node = Launch::new(chain.params())?.start()?;
    let slow = Peer::joining(&node, |mut response| {
        if let Response::Bodies(bodies) = &mut response {
            thread::sleep(Duration::from_secs(3));
            bodies.truncate(2);
        }
        Some(response)
    })?;
    slow.offer(chain.blocks());
    node.wait_tip(&chain.tip().hash)?;
    let log = node.log();
    assert!(!log.contains("stopped syncing") && !log.contains("disconnected"), "{log}");
    Ok(())
}

#[test]
fn a_claim_of_enormous_work_never_pauses_a_synced_miner() -> Result<()> {
    let params = zpu_genesis::builtin("dev").unwrap();
    let node = Launch::new(&params)?.mining(0).start()?;
    let honest = Peer::joining(&node, Some)?;
    node.wait("mining", |status| status.mining && status.sync == SyncState::Synced)?;

    let claimants = [Peer::joining(&node, |_| None)?, Peer::joining(&node, Some)?];
    for peer in &claimants {
        peer.network.set_status(GREATEST_CLAIM);
    }
    wait_until("each to be asked", || claimants.iter().all(|peer| peer.asked() > 0))?;
    // Now every peer that it has claims more.
    drop(honest);
    let start = node.wait("the honest peer to leave", |status| status.peers == 2)?.height;
    node.wait("five more blocks", |status| {
        assert!(status.mining && status.sync == SyncState::Synced, "{status:?}");
        status.height >= start + 5
    })?;
    Ok(())
}

#[test]
fn an_early_block_bans_nobody_is_warned_of_and_is_accepted_later() -> Result<()> {
    let mut arena = Arena::new(Mode::Patient, Mode::Patient.chain(|_| ()))?;
    let due_ms = unix_ms() + 10_000;
    let timestamp_ms = due_ms + u64::from(arena.chain.params().max_future_ms);
    let block = arena.chain.push_at(timestamp_ms, Vec::new()).clone();
    arena.honest.offer(arena.chain.blocks());
    arena.honest.announce(&block);
    arena.node.wait_log("check the clock")?;
    arena.node.wait_tip(&block.header.hash())?;
    assert!(unix_ms() >= due_ms);
    assert_eq!(arena.node.api().peers()?.banned, []);
    Ok(())
}

#[test]
fn blocks_of_a_newer_version_ban_nobody_and_do_not_fill_the_log() -> Result<()> {
    let mut arena = Arena::new(Mode::Patient, Mode::Patient.chain(|_| ()))?;
    let newer = Peer::joining(&arena.node, Some)?;
    let announce = || newer.network.publish(Topic::Blocks, encode(&(2u32, fastrand::u64(..))));
    let warnings = |arena: &Arena| arena.node.log().matches("An upgrade may be due").count();
    wait_until("the warning", || {
        announce();
        warnings(&arena) > 0
    })?;
    arena.holds_up_under(|| {
        announce();
        Ok(())
    })?;
    assert!(warnings(&arena) < 5 && arena.node.api().peers()?.banned.is_empty());
    Ok(())
}
