//! Which peers get a session, which session leads, and what a session's end means for its peer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use libp2p::PeerId;
use zpu_consensus::Params;

use super::{
    Input, Job, Now, Output, Progress, Ticket,
    end::End,
    session::{Context, Session},
    standing::{Peers, Standing},
};
use crate::{
    ChainView, InFlight, RequestError,
    wire::{Response, Status},
};

/// A peer that is one block ahead is left alone for this long, as gossip is likely on its way.
const GOSSIP_GRACE_MS: u64 = 400;
/// Or for this long while relay is at work on that block. A peer that announces a block and
/// withholds its transactions delays it no more than this.
const RELAY_GRACE_MS: u64 = 2000;
/// A leader that brings nothing for this long no longer keeps other peers from being asked.
const STALL_MS: u64 = 1000;
/// A leader gives way to another branch after this long, even if it progresses.
const TERM_MS: u64 = 10_000;
/// While a leader progresses, one more peer is asked at this interval, in case it has better.
const SCOUT_INTERVAL_MS: u64 = 5000;
/// The wait after a fruitless session starts at this and doubles up to the maximum.
const FIRST_RETRY_MS: u64 = 250;
const MAX_RETRY_MS: u64 = 30_000;
/// The writer has one batch in hand and one waiting.
const MAX_CONNECTING: usize = 2;

struct Peer {
    status: Status,
    /// Since when it has claimed more than we have.
    ahead_since_ms: Option<u64>,
    failures: u32,
    not_before_ms: u64,
}

/// The sync state machine.
pub struct Syncer {
    params: Arc<Params>,
    random: fastrand::Rng,
    state: Sessions,
    standing: Standing,
    newcomers: BTreeSet<PeerId>,
}

#[derive(Default)]
struct Sessions {
    peers: BTreeMap<PeerId, Peer>,
    /// By id, so oldest first.
    sessions: BTreeMap<u64, Session>,
    started: u64,
    /// The leading session's id, and when its term began.
    leader: Option<(u64, u64)>,
    next_scout_ms: u64,
    connecting: usize,
    in_flight: InFlight,
}

impl Syncer {
    /// With `bootstrap`, the node counts as caught up even alone. Peers must not know `seed`.
    pub fn new(params: Arc<Params>, bootstrap: bool, seed: u64) -> Self {
        let (random, standing) = (fastrand::Rng::with_seed(seed), Standing::new(bootstrap));
        Self { params, random, state: Sessions::default(), standing, newcomers: BTreeSet::new() }
    }

    /// Names the peers that say they have never caught up. Being level with one proves nothing.
    pub fn set_newcomers(&mut self, newcomers: impl IntoIterator<Item = PeerId>) {
        self.newcomers = newcomers.into_iter().collect();
    }

    /// The blocks that it leaves to a [`crate::relay::Relay`] which is given this.
    pub fn in_flight(&self) -> InFlight {
        self.state.in_flight.clone()
    }

    /// Where the node stood after the last step.
    pub fn progress(&self) -> Progress {
        self.standing.progress
    }

    /// Takes one input. `view` must include the blocks of every finished job.
    pub fn step<V: ChainView>(
        &mut self,
        input: Input,
        view: &V,
        now: Now,
    ) -> Result<Vec<Output>, V::Error> {
        let mut outputs = Vec::new();
        let (params, random) = (&*self.params, &mut self.random);
        let cx = &mut Context { params, tip: *view.tip(), now, random, outputs: &mut outputs };
        let state = &mut self.state;
        state.take(cx, view, input)?;
        state.retire(cx);
        state.choose_leader(cx);
        state.scout(cx);
        state.advance(cx, view)?;

        let witnesses = state.peers.iter().filter(|(id, _)| !self.newcomers.contains(id));
        let height_claimed = |leader: &Session| Some(state.peers.get(&leader.peer)?.status.height);
        let peers = Peers {
            any: !state.peers.is_empty(),
            least_claim: witnesses.map(|(_, peer)| peer.status.total_work).min(),
            leader: state.leader().and_then(|leader| Some((leader, height_claimed(leader)?))),
            sessions: state.sessions.len(),
        };
        self.standing.update(cx, &peers);
        Ok(outputs)
    }
}

impl Sessions {
    fn leader(&self) -> Option<&Session> {
        self.sessions.get(&self.leader?.0)
    }

    fn take<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        input: Input,
    ) -> Result<(), V::Error> {
        if matches!(input, Input::Connected(..)) {
            self.connecting -= 1;
        }
        let ticket = match input {
            Input::Tick => return Ok(()),
            Input::Peers(peers) => {
                self.set_peers(peers);
                return Ok(());
            }
            Input::Response(ticket, _)
            | Input::Proved(ticket, _)
            | Input::Checked(ticket, _)
            | Input::Connected(ticket, _) => ticket,
        };
        let Some(session) = self.sessions.get_mut(&ticket.session) else { return Ok(()) };
        if !matches!(input, Input::Response(..)) {
            session.jobs -= 1;
            session.progress_ms = cx.now.steady_ms;
        }
        let outcome = match input {
            Input::Response(_, response) => on_response(session, cx, view, ticket, response)?,
            Input::Proved(_, result) => {
                result.map(|proven| session.on_proved(cx, proven)).map_err(End::from)
            }
            Input::Checked(_, result) => session.on_checked(cx, ticket, result),
            Input::Connected(_, result) => {
                result.map(|()| session.delivered_ms = Some(cx.now.steady_ms)).map_err(End::from)
            }
            Input::Tick | Input::Peers(_) => Ok(()),
        };
        if let Err(end) = outcome {
            self.end(cx, ticket.session, Some(end));
        }
        Ok(())
    }

    fn set_peers(&mut self, peers: Vec<(PeerId, Status)>) {
        let mut before = std::mem::take(&mut self.peers);
        for (id, status) in peers {
            let fresh = Peer { status, ahead_since_ms: None, failures: 0, not_before_ms: 0 };
            self.peers.insert(id, Peer { status, ..before.remove(&id).unwrap_or(fresh) });
        }
        // A session with a job in hand stays, or leaving would be a way to escape a ban.
        self.sessions
            .retain(|_, session| session.jobs > 0 || self.peers.contains_key(&session.peer));
    }

    /// Ends the sessions that have nothing more to bring.
    fn retire(&mut self, cx: &mut Context) {
        let leader = self.leader.map(|(id, _)| id);
        let over = self.sessions.values().filter(|session| {
            let superseded = session.qualified && Some(session.id) != leader;
            let spent = !session.outweighs(cx) && (session.headers.done() || superseded);
            let drained = session.headers.done() && session.queue.is_empty();
            // The tip has passed the minimum meanwhile, and a new session starts from there.
            let is_outdated = session.headers.is_weighing()
                && session.began_below_minimum
                && !cx.is_below_minimum();
            session.jobs == 0
                && (spent || drained || is_outdated || !self.peers.contains_key(&session.peer))
        });
        for id in Vec::from_iter(over.map(|session| session.id)) {
            self.end(cx, id, None);
        }
    }

    fn end(&mut self, cx: &mut Context, id: u64, end: Option<End>) {
        let Some(session) = self.sessions.remove(&id) else { return };
        match &end {
            Some(End::Invalid(error)) => Session::ban(cx, session.peer, error),
            Some(reason) => {
                tracing::info!(peer = %session.peer, "stopped syncing from a peer: {reason}");
            }
            None => {}
        }
        let Some(peer) = self.peers.get_mut(&session.peer) else { return };
        let now = cx.now.steady_ms;
        let fruitful = end.is_none() && (session.qualified || !cx.wants(peer.status.total_work));
        let wait = match (fruitful, &end) {
            (true, _) => 0,
            (_, Some(End::Invalid(_))) => MAX_RETRY_MS,
            _ => MAX_RETRY_MS.min(FIRST_RETRY_MS << peer.failures.min(16)),
        };
        peer.failures = if fruitful { 0 } else { peer.failures + 1 };
        let early = session.headers.early_until_ms.map(|due| due.min(now + MAX_RETRY_MS));
        peer.not_before_ms = early.map_or(now + wait, |due| due.max(now + FIRST_RETRY_MS));
    }

    fn choose_leader(&mut self, cx: &Context) {
        let now = cx.now.steady_ms;
        let (current, since) = self.leader.unwrap_or_default();
        let leader = self.leader();
        let may_replace = |rival: &&Session| {
            let Some(leader) = leader else { return true };
            let stalled = leader.jobs == 0 && now > leader.progress_ms.max(since) + STALL_MS;
            let other_branch = rival.proven.is_some_and(|last| !leader.holds(&last));
            rival.id != current && other_branch && (stalled || now > since + TERM_MS)
        };
        // In turn, so that no branch is starved.
        let in_turn = self.sessions.range(current + 1..).chain(self.sessions.range(..=current));
        let mut rivals = in_turn.map(|(_, session)| session).filter(|rival| rival.outweighs(cx));
        if let Some(next) = rivals.find(may_replace).map(|rival| rival.id) {
            if let Some(replaced) = self.sessions.get_mut(&current) {
                if replaced.jobs == 0 && now > replaced.progress_ms + STALL_MS {
                    tracing::info!(peer = %replaced.peer, "replacing the sync peer: it has stalled");
                }
                replaced.release_bodies();
            }
            self.leader = Some((next, now));
        }
    }

    /// Opens sessions with peers that claim more work than we have.
    fn scout(&mut self, cx: &Context) {
        let now = cx.now.steady_ms;
        let mut due = Vec::new();
        for (id, peer) in &mut self.peers {
            let ahead = cx.wants(peer.status.total_work);
            peer.ahead_since_ms = ahead.then(|| peer.ahead_since_ms.unwrap_or(now));
            let next_block = peer.status.height == cx.tip.height() + 1;
            let grace = match next_block {
                true if self.in_flight.contains(&peer.status.best_hash) => RELAY_GRACE_MS,
                true => GOSSIP_GRACE_MS,
                false => 0,
            };
            if peer.ahead_since_ms.is_some_and(|since| now >= peer.not_before_ms.max(since + grace))
                && self.sessions.values().all(|session| session.peer != *id)
            {
                due.push((peer.not_before_ms, *id));
            }
        }
        if self
            .leader()
            .is_some_and(|leader| leader.jobs > 0 || now <= leader.progress_ms + STALL_MS)
        {
            // Below the minimum work, every new session would weigh all the rest of the chain.
            let may_scout = now >= self.next_scout_ms && !cx.is_below_minimum();
            due.sort_unstable();
            due.truncate(usize::from(may_scout));
        }
        for (_, peer) in due {
            self.started += 1;
            self.sessions.insert(self.started, Session::new(self.started, peer, cx));
            self.next_scout_ms = now + SCOUT_INTERVAL_MS;
        }
    }

    /// Below the minimum work, each session would weigh the same long chain. So it waits while
    /// the leader progresses, and for one term while an older session does, which has proved nothing.
    fn waiting_to_weigh(&self, cx: &Context) -> BTreeSet<u64> {
        let now = cx.now.steady_ms;
        let progresses =
            |session: &&Session| session.jobs > 0 || now <= session.progress_ms + STALL_MS;
        let leader = self.leader().filter(progresses);
        let oldest = self.sessions.values().find(progresses);
        let waits = |session: &&Session| {
            let is_young = now < session.started_ms + TERM_MS;
            let is_behind = leader.is_some()
                || (is_young && oldest.is_some_and(|oldest| oldest.id < session.id));
            cx.is_below_minimum() && session.headers.is_weighing() && is_behind
        };
        self.sessions.values().filter(waits).map(|session| session.id).collect()
    }

    fn advance<V: ChainView>(&mut self, cx: &mut Context, view: &V) -> Result<(), V::Error> {
        let claims: Vec<_> =
            self.peers.iter().map(|(id, peer)| (*id, peer.status.total_work)).collect();
        let waiting = self.waiting_to_weigh(cx);
        for session in
            self.sessions.values_mut().filter(|session| self.peers.contains_key(&session.peer))
        {
            let leads = self.leader.is_some_and(|(id, _)| id == session.id);
            if leads && session.outweighs(cx) {
                // Gossip, or another session, may have brought the first blocks meanwhile.
                while let Some(slot) = session.queue.front()
                    && session.jobs == 0
                    && view.is_best(&slot.header)?
                {
                    session.queue.pop_front();
                }
                while self.connecting < MAX_CONNECTING
                    && let blocks = session.take_ready()
                    && !blocks.is_empty()
                {
                    self.connecting += 1;
                    let last = session.headers.done() && session.queue.is_empty();
                    session.start(cx, Job::Connect { blocks, last });
                }
                session.fetch_bodies(cx, &claims);
            } else if !leads && session.jobs == 0 {
                session.release_bodies();
            }
            if !waiting.contains(&session.id) {
                session.advance_headers(cx, view, leads)?;
            }
        }
        Ok(())
    }
}

fn on_response<V: ChainView>(
    session: &mut Session,
    cx: &mut Context,
    view: &V,
    ticket: Ticket,
    response: Result<Response, RequestError>,
) -> Result<Result<(), End>, V::Error> {
    let for_headers = session.headers.request.take_if(|open| *open == ticket).is_some();
    let failure = match response {
        Ok(Response::Headers(batch)) if for_headers => return session.on_headers(cx, view, &batch),
        Ok(Response::Bodies(bodies)) if !for_headers => {
            return Ok(session.on_bodies(cx, ticket, Ok(bodies)));
        }
        Ok(Response::Busy) => End::Busy,
        Ok(_) => End::WrongAnswer,
        Err(error) => End::Unanswered(error),
    };
    Ok(if for_headers { Err(failure) } else { session.on_bodies(cx, ticket, Err(failure)) })
}
