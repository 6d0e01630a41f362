//! Peers that send too much, or are too many.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use zpu_consensus::{Terms, Transaction, encode};
use zpu_p2p::{
    limits::{MAX_GOSSIP_TRANSACTIONS, MAX_INBOUND},
    wire::{Request, Response, Topic},
};
use zpu_testnet::{FEE, Launch, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    peer::{Peer, RUNTIME, status_message},
};

scenarios!(transaction_spam, request_floods, many_identities);

fn transaction_spam(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let genesis = arena.chain.params().genesis().hash;
    let sign = |key, fee, n| {
        zpu_genesis::dev_key(key)
            .transfer(&genesis, Terms { to: STRANGER, amount: 1, fee, nonce: n })
    };

    let forged = encode(&vec![Transaction { amount: 2, ..sign(0, FEE, 0) }]);
    for (payload, code) in [(forged, "bad_signature"), (vec![0xff; 9], "malformed")] {
        let peer = Peer::joining(&arena.node, Some)?;
        let provoke = || peer.network.publish(Topic::Transactions, payload.clone());
        assert_eq!(peer.banned_for(&arena.node, provoke)?, code);
    }

    // Well signed, and all but the first of no use: unfunded, underpaying or far in the future.
    let useless = |n| [sign(100 + n as u32, FEE, 0), sign(1, 1, n), sign(2, FEE, (1 << 40) + n)];
    let mut spam: Vec<_> = (0..1000).flat_map(useless).collect();
    let wanted = sign(0, FEE, 0);
    let peers = arena.peers(4, Some)?;
    arena.holds_up_under(|| {
        fastrand::shuffle(&mut spam);
        for (batch, peer) in spam.chunks(MAX_GOSSIP_TRANSACTIONS).zip(&peers) {
            peer.network.publish(Topic::Transactions, encode(&batch));
        }
        Ok(())
    })?;
    // A full queue drops messages, and a repeated message must differ to be looked at.
    let mut filler = spam.iter().cycle();
    wait_until("an honest transaction to reach the mempool", || {
        let batch = vec![wanted.clone(), filler.next().unwrap().clone()];
        arena.honest.network.publish(Topic::Transactions, encode(&batch));
        arena.node.api().transaction(&wanted.id()).is_ok()
    })?;
    assert_eq!(arena.node.api().status()?.mempool, 1);
    Ok(())
}

fn request_floods(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|spec| spec.epoch_length = 1 << 20);
    chain.grow(2100);
    let mut arena = Arena::new(mode, chain)?;
    let node = arena.node.peer_id().parse()?;
    let peers = arena.peers(4, Some)?;
    let request = Request::Headers(vec![arena.chain.params().genesis().hash]);
    let mut refused = 0;
    arena.holds_up_under(|| {
        let asking = peers.iter().cycle().take(48);
        let all = asking.map(|peer| peer.network.request(node, request.clone()));
        let answers = RUNTIME.block_on(futures::future::join_all(all));
        refused += answers.iter().filter(|answer| **answer == Ok(Response::Busy)).count();
        Ok(())
    })?;
    assert!(refused > 0);
    Ok(())
}

/// Loopback has no limit per address, so here they meet the limit on all inbound connections.
/// `scripts/netns-scenario` has the same from an address of its own.
fn many_identities(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let params = arena.chain.params().clone();
    let api = arena.node.api().clone();
    let dial = |_| Peer::start(&params, arena.node.address(), Some);
    let _crowd = (0..MAX_INBOUND + 16).map(dial).collect::<Result<Vec<_>>>()?;
    arena.node.wait("the inbound slots to fill", |status| status.peers >= MAX_INBOUND)?;
    arena.holds_up()?;
    assert_eq!(api.status()?.peers, MAX_INBOUND);
    Ok(())
}

#[test]
fn a_node_whose_inbound_slots_are_full_still_dials_out() -> Result<()> {
    let chain = Mode::Patient.chain(|_| ());
    let mut bootnode = Launch::new(chain.params())?.holding(&chain)?.start()?;
    // Stopped, it keeps its port and answers nobody.
    bootnode.signal(zpu_testnet::Signal::STOP)?;
    let node = Launch::new(chain.params())?.joining(&bootnode).start()?;
    let dial = |_| Peer::start(chain.params(), node.address(), Some);
    let _crowd = (0..MAX_INBOUND + 4).map(dial).collect::<Result<Vec<_>>>()?;
    node.wait("the inbound slots to fill", |status| status.peers >= MAX_INBOUND)?;

    bootnode.signal(zpu_testnet::Signal::CONT)?;
    node.wait_tip(&chain.tip().hash)?;
    let peers = node.api().peers()?.peers;
    assert!(peers.iter().any(|peer| peer.outbound && peer.peer_id == bootnode.peer_id()));
    Ok(())
}

#[test]
fn reconnecting_does_not_refill_a_peers_rate() -> Result<()> {
    let params = zpu_testnet::easy_params();
    let node = Launch::new(&params)?.start()?;
    let id = node.peer_id().parse()?;
    let request = Request::Status(status_message(params.genesis().into()));
    let start = Instant::now();
    let mut answered = 0;
    for _ in 0..5 {
        let peer = Peer::start_as([1; 32], &params, node.address(), Some)?;
        wait_until("a connection", || peer.is_connected())?;
        for _ in 0..50 {
            let all = (0..8).map(|_| peer.network.request(id, request.clone()));
            let answers = RUNTIME.block_on(futures::future::join_all(all));
            answered +=
                answers.iter().filter(|answer| matches!(answer, Ok(Response::Status(_)))).count();
        }
        drop(peer);
        node.wait("the peer to leave", |status| status.peers == 0)?;
    }
    // A burst of 400, and 200 a second.
    let allowed = 400 + start.elapsed().as_millis() as usize / 5 + 1;
    assert!((300..=allowed).contains(&answered), "{answered} answers, {allowed} allowed");
    Ok(())
}

#[test]
fn a_peer_that_keeps_exceeding_its_rate_is_disconnected_and_not_banned() -> Result<()> {
    let mut arena = Arena::new(Mode::Patient, Mode::Patient.chain(|_| ()))?;
    let mut stale = arena.chain.blocks()[0].clone();
    let peer = Peer::joining(&arena.node, Some)?;
    wait_until("it to be thrown out", || {
        for _ in 0..10 {
            for _ in 0..100 {
                stale.header.nonce += 1;
                peer.announce(&stale);
            }
            thread::sleep(Duration::from_millis(10));
        }
        arena.node.log().contains("keeps sending too much")
    })?;
    assert_eq!(arena.node.api().peers()?.banned, []);
    arena.holds_up()
}
