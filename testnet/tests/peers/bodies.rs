//! Peers whose headers are valid and whose bodies are missing, damaged or invalid.

use anyhow::Result;
use zpu_consensus::{Hash, Transaction};
use zpu_p2p::wire::Response;
use zpu_testnet::{ChainBuilder, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    peer::{Peer, withhold},
};

scenarios!(withheld_bodies, withheld_transactions, damaged_bodies, a_fork_that_overspends);

pub(crate) fn grow_with_payments(chain: &mut ChainBuilder, count: usize) {
    for _ in 0..count {
        chain.push(vec![chain.payment(0, STRANGER, 7)]);
    }
}

fn damage(mut response: Response) -> Option<Response> {
    let spoil = |transaction: &mut Transaction| transaction.amount += 1;
    match &mut response {
        Response::Bodies(bodies) => bodies.iter_mut().flatten().for_each(spoil),
        Response::Transactions(transactions) => transactions.iter_mut().for_each(spoil),
        _ => {}
    }
    Some(response)
}

fn withheld_bodies(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|spec| spec.epoch_length = 1024))?;
    let mut fork = arena.fork();
    let peers = arena.peers(4, withhold)?;
    grow_with_payments(&mut fork, 100);
    for peer in &peers {
        peer.offer(fork.blocks());
    }
    wait_until("bodies to be asked for", || peers.iter().any(|peer| peer.asked() > 1))?;
    arena.holds_up()
}

/// Announces children of the node's tip, whichever that is, and never gives their transactions.
fn withheld_transactions(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let api = arena.node.api().clone();
    let peers = arena.peers(4, withhold)?;
    let mut block = arena.fork().candidate(vec![arena.chain.payment(0, STRANGER, 7)], |_| ());
    let mut announce = || {
        let tip = api.blocks(None, 1)?.blocks.remove(0);
        let header = &mut block.header;
        header.parent = tip.hash;
        header.height = tip.height + 1;
        header.timestamp_ms = tip.timestamp_ms + 1;
        for peer in &peers {
            block.header.nonce += 1;
            peer.announce(&block);
        }
        anyhow::Ok(())
    };
    wait_until("a request", || announce().is_ok() && peers.iter().any(|peer| peer.asked() > 0))?;
    arena.holds_up_under(announce)
}

fn damaged_bodies(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    for by_gossip in [true, false] {
        grow_with_payments(&mut arena.chain, if by_gossip { 1 } else { 5 });
        let blocks = arena.chain.blocks();
        let peer = Peer::joining(&arena.node, damage)?;
        let last = &blocks[blocks.len() - 1];
        peer.hold(blocks);
        let provoke = || if by_gossip { peer.announce(last) } else { peer.offer(blocks) };
        assert_eq!(peer.banned_for(&arena.node, provoke)?, "bad_tx_root");
        assert!(!arena.stores(last)?);

        // The real bodies, for the same headers.
        arena.honest.offer(blocks);
        arena.honest.announce(last);
        arena.node.wait_tip(&arena.chain.tip().hash)?;
    }
    arena.holds_up()
}

fn a_fork_that_overspends(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|_| ());
    let mut fork = chain.clone();
    grow_with_payments(&mut chain, 3);
    fork.set_miner(STRANGER).grow(2);
    fork.push_wrong(vec![fork.payment(1, STRANGER, u64::MAX / 2)], |header| {
        header.state_root = Hash::ZERO
    });
    fork.grow(20);

    let mut arena = Arena::new(mode, chain)?;
    let api = arena.node.api().clone();
    let state = || anyhow::Ok((api.account(&STRANGER)?, api.history(&STRANGER, None, 50)?));
    let before = state()?;
    for peer in arena.peers(2, Some)? {
        let code = peer.banned_for(&arena.node, || peer.offer(fork.blocks()))?;
        assert_eq!(code, "insufficient_balance");
        assert_eq!(state()?, before);
        assert_eq!(api.status()?.best_hash, arena.chain.tip().hash);
    }
    arena.holds_up()
}

/// The honest copy of the announcement is then a duplicate, which gossip never delivers.
#[test]
fn a_block_that_a_withholding_peer_announces_first_comes_from_another() -> Result<()> {
    let mut arena = Arena::new(Mode::Patient, Mode::Patient.chain(|_| ()))?;
    let withholder = Peer::joining(&arena.node, withhold)?;
    let block = arena.chain.push(vec![arena.chain.payment(0, STRANGER, 7)]).clone();
    wait_until("its transactions to be asked for", || {
        withholder.announce(&block);
        withholder.asked() > 0
    })?;
    withholder.offer(arena.chain.blocks());
    wait_until("its body to be asked for", || withholder.asked() > 2)?;
    arena.honest.offer(arena.chain.blocks());
    arena.honest.announce(&block);
    arena.node.wait_tip(&block.header.hash())?;
    arena.holds_up()
}
