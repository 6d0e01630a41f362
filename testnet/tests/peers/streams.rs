//! Peers whose messages are too large or too slow, who never read ours, or who lose them.

use anyhow::Result;
use zpu_consensus::Terms;
use zpu_p2p::{
    limits::MAX_REQUEST_SIZE,
    wire::{Request, RequestError, Response},
};
use zpu_testnet::{FEE, Launch, PATIENCE, wait_for, wait_until};

use crate::{
    arena::{Arena, Mode, STRANGER},
    peer::RUNTIME,
    raw::{Frame, RawPeer, Script},
};

scenarios!(oversized_messages, trickled_messages, unread_responses);

/// The most bytes that the node takes in answer to a request for headers.
fn headers_limit() -> usize {
    Request::Headers(Vec::new()).response_limit()
}

fn crowd(arena: &Arena, count: usize, script: &Script) -> Result<Vec<RawPeer>> {
    (0..count).map(|_| RawPeer::joining(&arena.node, script.clone())).collect()
}

fn oversized_messages(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let huge = Frame::stating(u32::MAX as usize, 1 << 20);
    // Neither arrives whole. The length alone condemns the first. The second could hold longer
    // headers of a later version, until its start shows that it does not.
    for answer in [huge.clone(), Frame::stating(headers_limit() + 1, headers_limit())] {
        let peer = RawPeer::joining(&arena.node, Script { answer, ..Script::default() })?;
        let ban = wait_for("a ban", PATIENCE, || {
            let mut bans = arena.node.api().peers()?.banned.into_iter();
            Ok(bans.find(|ban| ban.peer_id == peer.id.to_string()))
        })?;
        assert!(ban.code == "malformed" && ban.reason.contains("above"), "{ban:?}");
    }
    let script = Script {
        answer: Frame::of(&Response::Busy),
        requests: vec![huge; 12],
        gossip: Some(vec![1; 16 << 20]),
        ..Script::default()
    };
    let peers = crowd(&arena, 8, &script)?;
    wait_until("each to be asked", || peers.iter().all(RawPeer::has_answered))?;
    arena.holds_up()
}

fn trickled_messages(mode: Mode) -> Result<()> {
    let mut arena = Arena::new(mode, mode.chain(|_| ()))?;
    let nearly = |length| Frame::stating(length, length - 1000);
    let requests = vec![nearly(MAX_REQUEST_SIZE); 14];
    let script = Script { answer: nearly(headers_limit()), requests, ..Script::default() };
    let peers = crowd(&arena, 48, &script)?;
    wait_until("each to be asked", || peers.iter().all(RawPeer::has_answered))?;
    arena.holds_up()
}

fn unread_responses(mode: Mode) -> Result<()> {
    let mut chain = mode.chain(|_| ());
    let genesis = chain.params().genesis().hash;
    let key = zpu_genesis::dev_key(0);
    let count = chain.params().max_block_transactions.into();
    let full = (0..count)
        .map(|nonce| key.transfer(&genesis, Terms { to: STRANGER, amount: 1, fee: FEE, nonce }))
        .collect();
    let block = chain.push(full).clone();
    let mut arena = Arena::new(mode, chain)?;

    let request = Request::Bodies(vec![block.header.hash()]);
    let requests = vec![Frame::of(&request); 12];
    let script = Script { answer: Frame::of(&Response::Busy), requests, ..Script::default() };
    let peers = crowd(&arena, 48, &script)?;
    wait_until("each to be asked", || peers.iter().all(RawPeer::has_answered))?;
    arena.holds_up()?;
    let answer = arena.honest.network.request(arena.node.peer_id().parse()?, request);
    assert!(RUNTIME.block_on(answer)? == Response::Bodies(vec![block.transactions]));
    Ok(())
}

/// The node's log, once a peer has answered it after losing this many requests.
fn log_after_lost_requests(lost_requests: usize) -> Result<String> {
    let node = Launch::new(Mode::Patient.chain(|_| ()).params())?.start()?;
    let script = Script { answer: Frame::of(&Response::Busy), lost_requests, ..Script::default() };
    let peer = RawPeer::joining(&node, script)?;
    wait_until("the peer to answer", || peer.has_answered())?;
    Ok(node.log())
}

#[test]
fn a_request_that_is_lost_with_a_connection_is_sent_on_another_twice_at_most() -> Result<()> {
    let failure = format!("stopped syncing from a peer: {}", RequestError::Closed);
    // Sync gives a peer up at its third failure, and each failure takes three losses.
    let log = log_after_lost_requests(8)?;
    assert!(!log.contains(&failure), "{log}");
    let log = log_after_lost_requests(9)?;
    assert!(log.contains(&failure), "{log}");
    Ok(())
}
