//! Downloads a session's bodies from several peers, and has them checked as they come.
//!
//! All blocks wait for the first missing body, so a peer could stall sync by holding that one back.
//! When its answer is late, another peer is asked for the same bodies, which is called
//! *overtaking*.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::PeerId;
use zpu_consensus::{Fault, Proven, RuleError, Transaction, VerifiedBlock};

use super::{
    context::{Context, Tickets},
    interface::{Job, Ticket},
    pace::{MAX_FETCHES, Retries, Window},
    peer::Peers,
    queue::Queue,
    stop::StopReason,
};
use crate::{
    limits::MAX_BODIES,
    wire::{Request, RequestError},
};

const MAX_REQUESTS_PER_PEER: usize = 2;
/// A late peer is overtaken if another has sent this many times as fast.
const OUTRUN_FACTOR: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Asked,
    /// Another peer has been asked too. The first answer is used.
    Overtaken,
    /// The bodies have come and are being checked.
    Arrived,
}

/// One request for bodies, until they have been checked.
struct Fetch {
    ticket: Ticket,
    peer: PeerId,
    heights: Vec<u64>,
    asked_ms: u64,
    stage: Stage,
}

impl Fetch {
    fn awaits(&self, peer: PeerId) -> bool {
        self.peer == peer && self.stage != Stage::Arrived
    }
}

struct LastAnswer {
    peer: PeerId,
    bytes_per_second: u64,
}

pub(super) struct BodyDownload {
    /// The peer whose branch this is. The others that are asked are *helpers*.
    session_peer: PeerId,
    /// Oldest first.
    fetches: Vec<Fetch>,
    window: Window,
    retries: BTreeMap<PeerId, Retries>,
    /// Helpers that claimed enough work but did not deliver this branch.
    given_up: BTreeSet<PeerId>,
    /// Peers that have been overtaken. They are asked only if no other can be.
    slow: BTreeSet<PeerId>,
    last_answer: Option<LastAnswer>,
    /// When other peers last kept our link busy while we waited for the first missing body.
    link_shared_ms: u64,
    /// How many bodies we expect to fit in one response.
    bodies_per_response: usize,
}

impl BodyDownload {
    pub(super) fn new(session_peer: PeerId) -> Self {
        Self {
            session_peer,
            fetches: Vec::new(),
            window: Window::default(),
            retries: BTreeMap::new(),
            given_up: BTreeSet::new(),
            slow: BTreeSet::new(),
            last_answer: None,
            link_shared_ms: 0,
            bodies_per_response: 0,
        }
    }

    /// The peers whose answer we are waiting for.
    pub(super) fn asked_peers(&self) -> BTreeSet<PeerId> {
        self.fetches_at(Stage::Asked).map(|fetch| fetch.peer).collect()
    }

    /// Asks for the bodies that there is room for.
    pub(super) fn advance(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        tickets: &mut Tickets,
        peers: &Peers,
    ) {
        self.overtake_if_late(cx, queue, tickets, peers);
        while self.has_room(cx) {
            // Asking for half as many again lets the responses grow when the blocks get smaller.
            let limit = (self.bodies_per_response * 3 / 2).clamp(1, MAX_BODIES);
            let heights = queue.wanted_heights(limit);
            let holders = self.holders(cx, queue, peers, &heights);
            let Some(peer) = self.least_busy(holders, MAX_REQUESTS_PER_PEER) else { return };
            self.request(cx, queue, tickets, peer, &heights);
        }
    }

    fn fetches_at(&self, stage: Stage) -> impl Iterator<Item = &Fetch> {
        self.fetches.iter().filter(move |fetch| fetch.stage == stage)
    }

    fn has_room(&self, cx: &Context) -> bool {
        let asked = self.fetches_at(Stage::Asked).count();
        let arrived = self.fetches_at(Stage::Arrived).count();
        let mut allowed = self.window.size;
        // Only a second request can show whether a slow answer is the peer's doing or the link's.
        if self.fetches_at(Stage::Asked).any(|fetch| self.is_late(cx, fetch.asked_ms)) {
            allowed = allowed.max(2);
        }
        asked < allowed && asked + arrived < MAX_FETCHES
    }

    fn is_late(&self, cx: &Context, since_ms: u64) -> bool {
        cx.now.steady_ms > since_ms + self.window.patience_ms()
    }

    /// Asks a second peer for the first missing body, if the first peer is likely to hold it up.
    fn overtake_if_late(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        tickets: &mut Tickets,
        peers: &Peers,
    ) {
        let Some(ticket) = queue.first_ticket() else { return };
        let Some(index) = self.index_of(ticket) else { return };
        let fetch = &self.fetches[index];
        if fetch.stage != Stage::Asked {
            return;
        }
        if cx.throughput.is_link_busy_without(&fetch.peer) {
            self.link_shared_ms = cx.now.steady_ms;
        }
        if !self.is_worth_overtaking(cx, fetch) {
            return;
        }
        let slow_peer = fetch.peer;
        let heights = fetch.heights.clone();
        let mut others = self.holders(cx, queue, peers, &heights);
        others.retain(|peer| *peer != slow_peer);
        let Some(peer) = self.least_busy(others, MAX_REQUESTS_PER_PEER + 1) else { return };

        self.fetches[index].stage = Stage::Overtaken;
        self.slow.insert(slow_peer);
        self.request(cx, queue, tickets, peer, &heights);

        let overtaken: Vec<Ticket> =
            self.fetches_at(Stage::Overtaken).map(|fetch| fetch.ticket).collect();
        let surplus = overtaken.len().saturating_sub(MAX_FETCHES);
        for &oldest in &overtaken[..surplus] {
            self.end_fetch(queue, oldest);
        }
    }

    /// Whether asking another peer is likely to be quicker than waiting. The time during which
    /// other peers kept our link busy does not count, as they may be what held this one up.
    fn is_worth_overtaking(&self, cx: &Context, fetch: &Fetch) -> bool {
        if !self.is_late(cx, fetch.asked_ms.max(self.link_shared_ms)) {
            return false;
        }
        let is_silent = self.is_late(cx, cx.throughput.last_heard_ms(&fetch.peer));
        let is_outrun = self.last_answer.as_ref().is_some_and(|last| {
            let its_rate = cx.throughput.bytes_per_second(&fetch.peer);
            last.peer != fetch.peer && last.bytes_per_second / OUTRUN_FACTOR > its_rate
        });
        let is_link_idle = self.asked_peers().len() == 1 && !cx.throughput.is_link_busy();
        is_silent || is_outrun || is_link_idle
    }

    /// The peers that should have the blocks at these heights and may be asked now. The session's
    /// own peer comes first.
    fn holders(&self, cx: &Context, queue: &Queue, peers: &Peers, heights: &[u64]) -> Vec<PeerId> {
        let Some(last) = heights.last().and_then(|height| queue.header_at(*height)) else {
            return Vec::new();
        };
        let mut holders = vec![self.session_peer];
        for (id, peer) in peers {
            let may_have = peer.status.total_work >= last.total_work && !peer.is_on_other_branch();
            if may_have && !self.given_up.contains(id) {
                holders.push(*id);
            }
        }
        holders.retain(|id| {
            let has_pruned =
                peers.get(id).is_some_and(|peer| peer.offer.earliest_body > heights[0]);
            let must_wait =
                self.retries.get(id).is_some_and(|retries| !retries.is_due(cx.now.steady_ms));
            let is_overtaken = self.fetches_at(Stage::Overtaken).any(|fetch| fetch.peer == *id);
            !has_pruned && !must_wait && !is_overtaken
        });
        holders
    }

    /// The candidate with the fewest open requests, if it has fewer than `limit`.
    fn least_busy(&self, mut candidates: Vec<PeerId>, limit: usize) -> Option<PeerId> {
        if candidates.iter().any(|peer| !self.slow.contains(peer)) {
            candidates.retain(|peer| !self.slow.contains(peer));
        }
        let open_requests =
            |peer: &PeerId| self.fetches.iter().filter(|fetch| fetch.awaits(*peer)).count();
        candidates.into_iter().filter(|peer| open_requests(peer) < limit).min_by_key(open_requests)
    }

    fn request(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        tickets: &mut Tickets,
        peer: PeerId,
        heights: &[u64],
    ) {
        let headers: Vec<Proven> =
            heights.iter().filter_map(|height| queue.header_without_body(*height)).collect();
        let hashes = headers.iter().map(|header| header.hash).collect();
        let heights: Vec<u64> = headers.iter().map(|header| header.height()).collect();
        let ticket = tickets.request(cx, peer, Request::Bodies(hashes));
        queue.set_coming(&heights, ticket);
        let asked_ms = cx.now.steady_ms;
        self.fetches.push(Fetch { ticket, peer, heights, asked_ms, stage: Stage::Asked });
    }

    fn index_of(&self, ticket: Ticket) -> Option<usize> {
        self.fetches.iter().position(|fetch| fetch.ticket == ticket)
    }

    /// Ends a fetch. The bodies that it was to bring are wanted again.
    fn end_fetch(&mut self, queue: &mut Queue, ticket: Ticket) -> Option<Fetch> {
        let fetch = self.fetches.remove(self.index_of(ticket)?);
        queue.cancel(&fetch.heights, ticket);
        Some(fetch)
    }

    fn give_up_on(&mut self, queue: &mut Queue, helper: PeerId) {
        self.given_up.insert(helper);
        for fetch in self.fetches.extract_if(.., |fetch| fetch.awaits(helper)) {
            queue.cancel(&fetch.heights, fetch.ticket);
        }
    }

    /// Takes the bodies that a request has brought, and has them checked.
    pub(super) fn on_bodies(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        tickets: &mut Tickets,
        ticket: Ticket,
        bodies: Vec<Vec<Transaction>>,
    ) -> Result<(), StopReason> {
        if bodies.is_empty() {
            return self.on_failure(cx, queue, ticket, StopReason::Withheld);
        }
        let open_requests = self.fetches_at(Stage::Asked).count();
        let Some(fetch) = self.end_fetch(queue, ticket) else { return Ok(()) };
        self.retries.remove(&fetch.peer);
        if fetch.stage == Stage::Asked {
            let transactions: usize = bodies.iter().map(Vec::len).sum();
            let bytes = (transactions * Transaction::SIZE) as u64;
            let duration_ms = cx.now.steady_ms - fetch.asked_ms;
            self.window.answered(bytes, duration_ms, open_requests);
            let bytes_per_second = bytes * 1000 / duration_ms.max(1);
            self.last_answer = Some(LastAnswer { peer: fetch.peer, bytes_per_second });
        }
        let have_all_come = bodies.len() >= fetch.heights.len();
        self.bodies_per_response = if have_all_come {
            self.bodies_per_response.max(2 * bodies.len())
        } else {
            bodies.len()
        };

        let mut heights = Vec::new();
        let mut unchecked = Vec::new();
        for (&height, body) in fetch.heights.iter().zip(bodies) {
            if let Some(header) = queue.header_without_body(height) {
                heights.push(height);
                unchecked.push((header, body));
            }
        }
        let ticket = tickets.start_job(cx, Job::Check(unchecked));
        queue.set_coming(&heights, ticket);
        self.fetches.push(Fetch { ticket, heights, stage: Stage::Arrived, ..fetch });
        Ok(())
    }

    /// A request has brought no bodies. Its peer is asked again after a pause, unless it has failed
    /// too often. Then a helper is given up, and the session's own peer stops the session.
    pub(super) fn on_failure(
        &mut self,
        cx: &Context,
        queue: &mut Queue,
        ticket: Ticket,
        failure: StopReason,
    ) -> Result<(), StopReason> {
        let Some(fetch) = self.end_fetch(queue, ticket) else { return Ok(()) };
        if failure == StopReason::Unanswered(RequestError::Timeout) {
            self.window.timed_out();
        }
        let outcome = self.retries.entry(fetch.peer).or_default().note(failure, cx.now.steady_ms);
        if outcome.is_err() && fetch.peer != self.session_peer {
            self.give_up_on(queue, fetch.peer);
            return Ok(());
        }
        outcome
    }

    pub(super) fn on_checked(
        &mut self,
        cx: &mut Context,
        queue: &mut Queue,
        ticket: Ticket,
        result: Result<Vec<VerifiedBlock>, RuleError>,
    ) -> Result<(), StopReason> {
        let Some(fetch) = self.end_fetch(queue, ticket) else { return Ok(()) };
        match result {
            Ok(blocks) => {
                for block in blocks {
                    queue.set_ready(block);
                }
            }
            // A helper's damaged body says nothing about the header, nor about the session's peer.
            Err(error) if error.fault() == Fault::Sender && fetch.peer != self.session_peer => {
                cx.ban(fetch.peer, &error);
                self.give_up_on(queue, fetch.peer);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}
