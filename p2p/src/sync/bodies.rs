//! A session's bodies: fetched from several peers, checked as they come, handed on in order.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::PeerId;
use zpu_consensus::{Fault, RuleError, Transaction, VerifiedBlock};

use super::{
    Job, Ticket,
    end::End,
    pace::{MAX_FETCHES, Setbacks, Window},
    session::{Body, Context, Session},
};
use crate::{
    RequestError,
    limits::{MAX_BODIES, MAX_HEADERS},
    wire::Request,
};

const MAX_REQUESTS_PER_PEER: usize = 2;
/// Checked transactions that wait for an earlier block, about 24 MB.
const MAX_BUFFERED_TRANSACTIONS: usize = 1 << 17;
/// A peer is overtaken when another sends this many times as fast.
const OUTRUN_FACTOR: u64 = 8;
/// One commit takes blocks until it has this many transactions.
const CONNECT_TRANSACTIONS: usize = 8192;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Asked,
    /// Another peer has been asked too. The first answer is used.
    Overtaken,
    /// The bodies have come and are being checked.
    Arrived,
}

struct Fetch {
    ticket: Ticket,
    peer: PeerId,
    heights: Vec<u64>,
    since_ms: u64,
    stage: Stage,
}

#[derive(Default)]
pub(super) struct Download {
    /// Oldest first.
    fetches: Vec<Fetch>,
    window: Window,
    setbacks: BTreeMap<PeerId, Setbacks>,
    /// Peers that claimed enough work but did not deliver this branch.
    unhelpful: BTreeSet<PeerId>,
    /// Peers that have been overtaken. They are asked only if no other can be.
    slow: BTreeSet<PeerId>,
    /// Who gave the last answer, and at how many bytes a second.
    last_answer: Option<(PeerId, u64)>,
    /// When other peers last kept the link busy beside the one that has the first missing body.
    shared_ms: u64,
    /// How many bodies fitted the last response.
    fitted: usize,
}

impl Download {
    fn at(&self, stage: Stage) -> impl Iterator<Item = &Fetch> {
        self.fetches.iter().filter(move |fetch| fetch.stage == stage)
    }

    pub(super) fn asked_peers(&self) -> BTreeSet<PeerId> {
        self.at(Stage::Asked).map(|fetch| fetch.peer).collect()
    }

    fn has_room(&self, cx: &Context) -> bool {
        let (asked, arrived) = (self.at(Stage::Asked).count(), self.at(Stage::Arrived).count());
        // Only a second request can show whether a slow answer is the peer's doing or the link's.
        let is_slow = self.at(Stage::Asked).any(|fetch| self.is_late(cx, fetch.since_ms));
        asked + arrived < MAX_FETCHES && asked < self.window.size.max(1 + usize::from(is_slow))
    }

    fn is_late(&self, cx: &Context, since_ms: u64) -> bool {
        cx.now.steady_ms > since_ms + self.window.patience_ms()
    }

    /// Whether asking another peer for the same bodies is likely to be quicker than waiting. It is not
    /// while others keep the link busy: they may be what holds this one up.
    fn straggles(&self, cx: &Context, fetch: &Fetch) -> bool {
        let is_outrun = self.last_answer.is_some_and(|(peer, rate)| {
            peer != fetch.peer && rate / OUTRUN_FACTOR > cx.flow.rate(&fetch.peer)
        });
        let is_silent = self.is_late(cx, cx.flow.heard_ms(&fetch.peer));
        let is_link_idle = self.asked_peers().len() == 1 && !cx.flow.is_busy();
        self.is_late(cx, fetch.since_ms.max(self.shared_ms))
            && (is_silent || is_outrun || is_link_idle)
    }
}

impl Session {
    /// Asks `peers`, given with their claimed work, for the bodies that there is room for.
    pub(super) fn fetch_bodies(&mut self, cx: &mut Context, peers: &[(PeerId, u128)]) {
        self.overtake_straggler(cx, peers);
        while self.download.has_room(cx) {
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
            let Some(peer) = self.idlest(cx, peers, &wanted, None) else { return };
            self.fetch(cx, peer, wanted);
        }
    }

    /// Everything waits for the first body, so a slow peer must not keep it.
    fn overtake_straggler(&mut self, cx: &mut Context, peers: &[(PeerId, u128)]) {
        let Some(Body::Coming(ticket)) = self.queue.front().map(|slot| &slot.body) else { return };
        let is_it = |fetch: &Fetch| fetch.ticket == *ticket && fetch.stage == Stage::Asked;
        let Some(index) = self.download.fetches.iter().position(is_it) else { return };
        if cx.flow.is_busy_without(Some(&self.download.fetches[index].peer)) {
            self.download.shared_ms = cx.now.steady_ms;
        }
        let straggler = &self.download.fetches[index];
        let (slow, heights) = (straggler.peer, straggler.heights.clone());
        if self.download.straggles(cx, straggler)
            && let Some(peer) = self.idlest(cx, peers, &heights, Some(slow))
        {
            self.download.fetches[index].stage = Stage::Overtaken;
            self.download.slow.insert(slow);
            self.fetch(cx, peer, heights);
            let overtaken =
                Vec::from_iter(self.download.at(Stage::Overtaken).map(|fetch| fetch.ticket));
            overtaken
                .iter()
                .rev()
                .skip(MAX_FETCHES)
                .for_each(|oldest| drop(self.end_fetch(*oldest)));
        }
    }

    /// The peer with the fewest open requests that should have these blocks, and has room for one more.
    fn idlest(
        &self,
        cx: &Context,
        peers: &[(PeerId, u128)],
        heights: &[u64],
        overtaking: Option<PeerId>,
    ) -> Option<PeerId> {
        let (download, work) =
            (&self.download, self.queue[self.index_of(*heights.last()?)?].header.total_work);
        let open = |peer: &PeerId| {
            download
                .fetches
                .iter()
                .filter(|fetch| fetch.peer == *peer && fetch.stage != Stage::Arrived)
                .count()
        };
        let others = peers.iter().filter(|(_, claimed)| *claimed >= work).map(|(peer, _)| *peer);
        let helpers = others.filter(|peer| !download.unhelpful.contains(peer));
        let mut candidates: Vec<_> = std::iter::once(self.peer).chain(helpers).collect();
        candidates.retain(|peer| {
            let is_rested = download
                .setbacks
                .get(peer)
                .is_none_or(|setbacks| cx.now.steady_ms >= setbacks.not_before_ms);
            is_rested
                && cx.earliest_bodies.get(peer).is_none_or(|earliest| *earliest <= heights[0])
                && Some(*peer) != overtaking
                && download.at(Stage::Overtaken).all(|fetch| fetch.peer != *peer)
        });
        if candidates.iter().any(|peer| !download.slow.contains(peer)) {
            candidates.retain(|peer| !download.slow.contains(peer));
        }
        let limit = MAX_REQUESTS_PER_PEER + usize::from(overtaking.is_some());
        candidates.into_iter().filter(|peer| open(peer) < limit).min_by_key(open)
    }

    fn fetch(&mut self, cx: &mut Context, peer: PeerId, mut heights: Vec<u64>) {
        heights.retain(|height| self.lacking(*height).is_some());
        let places: Vec<_> = heights.iter().filter_map(|height| self.lacking(*height)).collect();
        let hashes = places.iter().map(|&at| self.queue[at].header.hash).collect();
        let ticket = self.request(cx, peer, Request::Bodies(hashes));
        places.iter().for_each(|&at| self.queue[at].body = Body::Coming(ticket));
        let since_ms = cx.now.steady_ms;
        self.download.fetches.push(Fetch { ticket, peer, heights, since_ms, stage: Stage::Asked });
    }

    /// The place in the queue of the block at this height, if it has no checked body.
    fn lacking(&self, height: u64) -> Option<usize> {
        self.index_of(height).filter(|&at| !matches!(self.queue[at].body, Body::Ready(_)))
    }

    /// Ends a fetch. What it was to bring is wanted again.
    fn end_fetch(&mut self, ticket: Ticket) -> Option<Fetch> {
        let position = self.download.fetches.iter().position(|fetch| fetch.ticket == ticket)?;
        let fetch = self.download.fetches.remove(position);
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
        let open = self
            .download
            .fetches
            .iter()
            .filter(|fetch| fetch.peer == peer && fetch.stage != Stage::Arrived);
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
        let open = self.download.at(Stage::Asked).count();
        let Some(fetch) = self.end_fetch(ticket) else { return Ok(()) };
        let bodies = match response {
            Ok(bodies) if !bodies.is_empty() => bodies,
            failure => {
                return self.on_setback(cx, fetch.peer, failure.err().unwrap_or(End::Withheld));
            }
        };
        self.download.setbacks.remove(&fetch.peer);
        if fetch.stage == Stage::Asked {
            let bytes = (bodies.iter().map(Vec::len).sum::<usize>() * Transaction::SIZE) as u64;
            let duration_ms = cx.now.steady_ms - fetch.since_ms;
            self.download.window.answered(bytes, duration_ms, open);
            self.download.last_answer = Some((fetch.peer, bytes * 1000 / duration_ms.max(1)));
        }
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
        self.download.fetches.push(Fetch { ticket, heights, stage: Stage::Arrived, ..fetch });
        Ok(())
    }

    /// What the request was to bring is wanted again, and is asked for after a pause.
    fn on_setback(&mut self, cx: &Context, peer: PeerId, failure: End) -> Result<(), End> {
        if failure == End::Unanswered(RequestError::Timeout) {
            self.download.window.timed_out();
        }
        match self.download.setbacks.entry(peer).or_default().note(failure, cx.now.steady_ms) {
            Err(_) if peer != self.peer => self.give_up_on(peer),
            noted => noted?,
        }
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
