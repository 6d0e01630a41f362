//! A session's bodies: fetched from several peers, checked as they come, handed on in order.

use std::collections::BTreeSet;

use libp2p::PeerId;
use zpu_consensus::{Fault, RuleError, Transaction, VerifiedBlock};

use super::{
    Job, Ticket,
    end::End,
    session::{Body, Context, Session},
};
use crate::{
    limits::{MAX_BODIES, MAX_HEADERS},
    wire::Request,
};

/// Requests and checks under way. Each holds 2.5 MB at most.
const MAX_FETCHES: usize = 6;
const MAX_REQUESTS_PER_PEER: usize = 2;
/// Checked transactions that wait for an earlier block, about 24 MB.
const MAX_BUFFERED_TRANSACTIONS: usize = 1 << 17;
/// The first missing body is asked of another peer after this long.
const PATIENCE_MS: u64 = 2000;
/// One commit takes blocks until it has this many transactions.
const CONNECT_TRANSACTIONS: usize = 8192;

struct Fetch {
    ticket: Ticket,
    peer: PeerId,
    heights: Vec<u64>,
    since_ms: u64,
    /// The bodies have come and are being checked.
    arrived: bool,
}

#[derive(Default)]
pub(super) struct Download {
    fetches: Vec<Fetch>,
    /// Peers that claimed enough work but did not deliver this branch.
    unhelpful: BTreeSet<PeerId>,
    /// How many bodies fitted the last response.
    fitted: usize,
}

impl Session {
    /// Asks `peers`, given with their claimed work, for the bodies that there is room for.
    pub(super) fn fetch_bodies(&mut self, cx: &mut Context, peers: &[(PeerId, u128)]) {
        self.overtake_straggler(cx, peers);
        while self.download.fetches.len() < MAX_FETCHES {
            let mut buffered = 0;
            let window = self.queue.iter().take(MAX_HEADERS).take_while(|slot| {
                if let Body::Ready(block) = &slot.body {
                    buffered += block.ids().len();
                }
                buffered < MAX_BUFFERED_TRANSACTIONS
            });
            let wanted: Vec<_> = window
                .filter(|slot| matches!(slot.body, Body::Wanted))
                .take((self.download.fitted + self.download.fitted / 2).clamp(1, MAX_BODIES))
                .map(|slot| slot.header.height())
                .collect();
            let Some(peer) = self.idlest(peers, &wanted, MAX_REQUESTS_PER_PEER) else { return };
            self.fetch(cx, peer, wanted);
        }
    }

    /// Everything waits for the first body, so a slow peer must not keep it.
    fn overtake_straggler(&mut self, cx: &mut Context, peers: &[(PeerId, u128)]) {
        let Some(Body::Coming(ticket)) = self.queue.front().map(|slot| &slot.body) else { return };
        let late = |fetch: &&Fetch| {
            fetch.ticket == *ticket
                && !fetch.arrived
                && cx.now.steady_ms > fetch.since_ms + PATIENCE_MS
        };
        let Some(straggler) = self.download.fetches.iter().find(late) else { return };
        let (slow, heights) = (straggler.peer, straggler.heights.clone());
        if slow != self.peer {
            self.give_up_on(slow);
        } else if let Some(peer) = self.idlest(peers, &heights, 1) {
            // The owner's request stays open, in case it is our own link that is slow.
            self.fetch(cx, peer, heights);
        }
    }

    /// The peer with the fewest open requests, below `limit`, that should have these blocks.
    fn idlest(&self, peers: &[(PeerId, u128)], heights: &[u64], limit: usize) -> Option<PeerId> {
        let work = self.queue[self.index_of(*heights.last()?)?].header.total_work;
        let open = |peer: PeerId| {
            self.download
                .fetches
                .iter()
                .filter(|fetch| fetch.peer == peer && !fetch.arrived)
                .count()
        };
        let others = peers.iter().filter(|(_, claimed)| *claimed >= work).map(|(peer, _)| *peer);
        let helpers = others.filter(|peer| !self.download.unhelpful.contains(peer));
        let candidates = std::iter::once(self.peer).chain(helpers);
        candidates.filter(|peer| open(*peer) < limit).min_by_key(|peer| open(*peer))
    }

    fn fetch(&mut self, cx: &mut Context, peer: PeerId, mut heights: Vec<u64>) {
        heights.retain(|height| self.lacking(*height).is_some());
        let places: Vec<_> = heights.iter().filter_map(|height| self.lacking(*height)).collect();
        let hashes = places.iter().map(|&at| self.queue[at].header.hash).collect();
        let ticket = self.request(cx, peer, Request::Bodies(hashes));
        places.iter().for_each(|&at| self.queue[at].body = Body::Coming(ticket));
        let since_ms = cx.now.steady_ms;
        self.download.fetches.push(Fetch { ticket, peer, heights, since_ms, arrived: false });
    }

    /// The place in the queue of the block at this height, if it has no checked body.
    fn lacking(&self, height: u64) -> Option<usize> {
        self.index_of(height).filter(|&at| !matches!(self.queue[at].body, Body::Ready(_)))
    }

    /// Ends a fetch. What it was to bring is wanted again.
    fn end_fetch(&mut self, ticket: Ticket) -> Option<Fetch> {
        let position = self.download.fetches.iter().position(|fetch| fetch.ticket == ticket)?;
        let fetch = self.download.fetches.swap_remove(position);
        for height in &fetch.heights {
            if let Some(at) = self.index_of(*height)
                && matches!(self.queue[at].body, Body::Coming(under) if under == ticket)
            {
                self.queue[at].body = Body::Wanted;
            }
        }
        Some(fetch)
    }

    fn give_up_on(&mut self, peer: PeerId) {
        self.download.unhelpful.insert(peer);
        let open =
            self.download.fetches.iter().filter(|fetch| fetch.peer == peer && !fetch.arrived);
        for ticket in Vec::from_iter(open.map(|fetch| fetch.ticket)) {
            self.end_fetch(ticket);
        }
    }

    pub(super) fn on_bodies(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        response: Result<Vec<Vec<Transaction>>, End>,
    ) -> Result<(), End> {
        let Some(fetch) = self.end_fetch(ticket) else { return Ok(()) };
        let bodies = match response {
            Ok(bodies) if !bodies.is_empty() => bodies,
            failure if fetch.peer == self.peer => {
                return Err(failure.err().unwrap_or(End::Withheld));
            }
            _ => {
                self.give_up_on(fetch.peer);
                return Ok(());
            }
        };
        let all_fitted = bodies.len() >= fetch.heights.len();
        let grown = self.download.fitted.max(2 * bodies.len());
        self.download.fitted = if all_fitted { grown } else { bodies.len() };

        let arrived = fetch.heights.iter().zip(bodies);
        let (places, bodies): (Vec<_>, Vec<_>) =
            arrived.filter_map(|(height, body)| Some((self.lacking(*height)?, body))).unzip();
        let headers: Vec<_> = places.iter().map(|&at| self.queue[at].header).collect();
        let heights = headers.iter().map(|header| header.height()).collect();
        let ticket = self.start(cx, Job::Check(headers.into_iter().zip(bodies).collect()));
        places.iter().for_each(|&at| self.queue[at].body = Body::Coming(ticket));
        self.download.fetches.push(Fetch { ticket, heights, arrived: true, ..fetch });
        Ok(())
    }

    pub(super) fn on_checked(
        &mut self,
        cx: &mut Context,
        ticket: Ticket,
        result: Result<Vec<VerifiedBlock>, RuleError>,
    ) -> Result<(), End> {
        let Some(fetch) = self.end_fetch(ticket) else { return Ok(()) };
        match result {
            Ok(blocks) => {
                for block in blocks {
                    if let Some(at) = self.lacking(block.entry().height()) {
                        self.queue[at].body = Body::Ready(block.into());
                    }
                }
            }
            // A damaged body says nothing about its header, nor about the peer that gave us that.
            Err(error) if error.fault() == Fault::Sender && fetch.peer != self.peer => {
                Self::ban(cx, fetch.peer, &error);
                self.give_up_on(fetch.peer);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Takes the blocks at the front that are ready, as many as one commit should hold.
    pub(super) fn take_ready(&mut self) -> Vec<VerifiedBlock> {
        let (mut blocks, mut transactions) = (Vec::new(), 0);
        while blocks.len() < MAX_HEADERS
            && transactions < CONNECT_TRANSACTIONS
            && let Some(slot) = self.queue.pop_front_if(|slot| matches!(slot.body, Body::Ready(_)))
            && let Body::Ready(block) = slot.body
        {
            transactions += block.ids().len();
            blocks.push(*block);
        }
        blocks
    }

    /// Frees the bodies that a session which no longer leads cannot hand on.
    pub(super) fn release_bodies(&mut self) {
        let beyond_gap =
            self.queue.iter_mut().skip_while(|slot| matches!(slot.body, Body::Ready(_)));
        for slot in beyond_gap.take(MAX_HEADERS) {
            if matches!(&slot.body, Body::Ready(block) if !block.ids().is_empty()) {
                slot.body = Body::Wanted;
            }
        }
    }
}
