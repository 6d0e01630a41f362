//! Peers whose headers or claims are false, or true and worthless.

use anyhow::Result;
use zpu_consensus::{Block, Branch, Hash, Header};
use zpu_p2p::{limits::MAX_HEADERS, wire::Response};
use zpu_testnet::{ChainBuilder, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    peer::{GREATEST_CLAIM, Peer, withhold},
};

scenarios!(bad_proofs, forks_across_old_epochs, long_cheap_forks, sibling_floods, false_claims);

/// `kept` blocks of `chain`, then `count` headers that pass the cheap rules. No nonce is mined,
/// and no body matches.
fn unmined(chain: &ChainBuilder, kept: usize, count: usize) -> Vec<Block> {
    let params = chain.params();
    let mut blocks = chain.blocks()[..kept].to_vec();
    let mut branch = Branch::genesis(params);
    for height in 1..=kept + count {
        if height > kept {
            let parent = branch.last();
            let timestamp_ms = parent.header.timestamp_ms + u64::from(params.block_time_ms);
            let header = Header {
                height: height as u64,
                parent: parent.hash,
                tx_root: Hash([1; 32]),
                timestamp_ms,
                difficulty: params.difficulty(parent, timestamp_ms),
                nonce: fastrand::u64(..),
                ..parent.header
            };
            blocks.push(Block { header, transactions: Vec::new() });
        }
        branch.extend(params, &blocks[height - 1].header, u64::MAX).unwrap();
    }
    blocks
}

fn bad_proofs(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|spec| spec.base_difficulty = 8))?;
    // The builder takes the lowest nonce that wins.
    let mut candidates =
        (0..).map(|n| arena.chain.candidate(vec![], |header| header.timestamp_ms += n));
    let mut loser = candidates.find(|block| block.header.nonce > 0).unwrap();
    loser.header.nonce = 0;
    let gossiper = Peer::joining(&arena.node, Some)?;
    assert_eq!(gossiper.banned_for(&arena.node, || gossiper.announce(&loser))?, "bad_pow");

    let forged = unmined(&arena.chain, 3, 2 * MAX_HEADERS);
    let server = Peer::joining(&arena.node, Some)?;
    assert_eq!(server.banned_for(&arena.node, || server.offer(&forged))?, "bad_pow");

    // A ban costs a peer on loopback nothing: it comes back under another name.
    let params = arena.chain.params().clone();
    let address = arena.node.address().to_string();
    let mut recent = std::collections::VecDeque::new();
    arena.holds_up_under(|| {
        let peer = Peer::start(&params, &address, Some)?;
        peer.offer(&forged);
        recent.push_front(peer);
        recent.truncate(8);
        std::thread::sleep(std::time::Duration::from_millis(100));
        Ok(())
    })
}

fn forks_across_old_epochs(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|spec| {
        spec.epoch_length = 16;
        spec.epoch_lag = 8;
    });
    chain.grow(16 * 12);
    let mut arena = Arena::new(mode, chain)?;
    let chain = arena.chain.clone();
    let peers = arena.peers(8, withhold)?;
    // At difficulty 1 every proof holds, so the node must derive each fork's 60 sets of weights.
    for (index, peer) in peers.iter().enumerate() {
        peer.offer(&unmined(&chain, 16 * index, 16 * 60));
    }
    wait_until("the node to ask", || peers.iter().any(|peer| peer.asked() > 0))?;
    arena.holds_up_under(|| {
        let old = unmined(&chain, fastrand::usize(..chain.blocks().len()), 1);
        for peer in &peers {
            peer.announce(&old[old.len() - 1]);
        }
        Ok(())
    })
}

fn long_cheap_forks(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|spec| {
        spec.half_life_ms = 999;
        spec.stall_ms = 0;
    });
    // Each quick block doubles the difficulty, and a slow one brings it back to 1.
    chain.set_spacing_ms(1).grow(14).set_spacing_ms(60_000).grow(1);
    let fork = unmined(&chain, 1, 4 * MAX_HEADERS - 9);
    assert!(chain.tip().total_work > fork.len() as u128 + 1);
    let mut arena = Arena::new(mode, chain)?;
    // A peer that was asked for a body would give a wrong one, and be banned.
    let peers = arena.peers(4, Some)?;
    for peer in &peers {
        peer.hold(&fork);
        peer.network.set_status(GREATEST_CLAIM);
    }
    arena.holds_up()?;
    wait_until("the whole fork to be read", || peers.iter().all(|peer| peer.asked() >= 4))?;
    assert!(!arena.stores(&fork[1])? && arena.node.api().peers()?.banned.is_empty());
    Ok(())
}

fn sibling_floods(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|_| ());
    let mut sibling = chain.candidate(Vec::new(), |header| header.miner = STRANGER);
    chain.grow(1);
    let mut arena = Arena::new(mode, chain)?;
    let first = sibling.clone();
    let peers = arena.peers(4, Some)?;
    arena.holds_up_under(|| {
        for peer in peers.iter().cycle().take(100) {
            peer.announce(&sibling);
            sibling.header.nonce += 1;
        }
        Ok(())
    })?;
    assert!(!arena.stores(&first)?);
    Ok(())
}

fn false_claims(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let mut peers = arena.peers(6, |_| None)?;
    peers.extend(arena.peers(3, |_| Some(Response::Headers(Vec::new())))?);
    peers.extend(arena.peers(3, |_| Some(Response::Busy))?);
    for peer in &peers {
        peer.network.set_status(GREATEST_CLAIM);
    }
    wait_until("each to be asked", || peers.iter().all(|peer| peer.asked() > 0))?;
    arena.holds_up()?;
    assert_eq!(arena.node.api().status()?.sync, zpu_api::SyncState::Synced);
    Ok(())
}
