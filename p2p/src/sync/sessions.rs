//! Which session leads, and what a session's end means for its peer.

use std::collections::BTreeMap;

use libp2p::PeerId;

use super::{
    Input, Job, Ticket,
    end::End,
    session::{Context, Session},
};
use crate::{
    ChainView, InFlight, RequestError,
    wire::{Response, Status},
};

/// A leader that brings nothing for this long no longer keeps other peers from being asked.
pub(super) const STALL_MS: u64 = 1000;
/// A leader gives way to another branch after this long, even if it progresses.
pub(super) const TERM_MS: u64 = 10_000;
/// The wait after a fruitless session starts at this and doubles up to the maximum.
const FIRST_RETRY_MS: u64 = 250;
const MAX_RETRY_MS: u64 = 30_000;
/// A peer with a deep fork is asked again after this long, in case it has changed branch.
const DEEP_RETRY_MS: u64 = 600_000;
/// The writer has one batch in hand and one waiting.
const MAX_CONNECTING: usize = 2;

pub(super) struct Peer {
    pub(super) status: Status,
    /// Since when it has claimed more than we have.
    pub(super) ahead_since_ms: Option<u64>,
    pub(super) failures: u32,
    pub(super) not_before_ms: u64,
    /// Its last session ended with [`End::DeepFork`], and it is still ahead.
    pub(super) has_deep_fork: bool,
}

impl Peer {
    fn new(status: Status) -> Self {
        Self { status, ahead_since_ms: None, failures: 0, not_before_ms: 0, has_deep_fork: false }
    }
}

#[derive(Default)]
pub(super) struct Sessions {
    pub(super) peers: BTreeMap<PeerId, Peer>,
    /// By id, so oldest first.
    pub(super) sessions: BTreeMap<u64, Session>,
    pub(super) started: u64,
    /// The leading session's id, and when its term began.
    pub(super) leader: Option<(u64, u64)>,
    /// When the last session with a peer that is far ahead began.
    pub(super) scouted_ms: u64,
    /// Since when there have been sessions with such peers, and no leader.
    pub(super) leaderless_since_ms: Option<u64>,
    pub(super) connecting: usize,
    pub(super) in_flight: InFlight,
}

impl Sessions {
    pub(super) fn leader(&self) -> Option<&Session> {
        self.sessions.get(&self.leader?.0)
    }

    pub(super) fn take<V: ChainView>(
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
            self.peers
                .insert(id, Peer { status, ..before.remove(&id).unwrap_or(Peer::new(status)) });
        }
        // A session with a job in hand stays, or leaving would be a way to escape a ban.
        self.sessions
            .retain(|_, session| session.jobs > 0 || self.peers.contains_key(&session.peer));
    }

    pub(super) fn restart(&mut self) {
        self.sessions.clear();
        self.peers.values_mut().for_each(|peer| *peer = Peer::new(peer.status));
    }

    /// Ends the sessions that have nothing more to bring.
    pub(super) fn retire(&mut self, cx: &mut Context) {
        let deep = self.sessions.values().filter(|session| {
            session.is_deep == Some(true) && (session.qualified || session.headers.is_sampled())
        });
        for id in Vec::from_iter(deep.map(|session| session.id)) {
            self.end(cx, id, Some(End::DeepFork));
        }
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
        peer.has_deep_fork = end == Some(End::DeepFork);
        let fruitful = end.is_none() && (session.qualified || !cx.wants(peer.status.total_work));
        let wait = match (fruitful, &end) {
            (true, _) => 0,
            (_, Some(End::Invalid(_))) => MAX_RETRY_MS,
            (_, Some(End::DeepFork)) => DEEP_RETRY_MS,
            _ => MAX_RETRY_MS.min(FIRST_RETRY_MS << peer.failures.min(16)),
        };
        peer.failures = if fruitful { 0 } else { peer.failures + 1 };
        let early = session.headers.early_until_ms.map(|due| due.min(now + MAX_RETRY_MS));
        peer.not_before_ms = early.map_or(now + wait, |due| due.max(now + FIRST_RETRY_MS));
    }

    pub(super) fn choose_leader(&mut self, cx: &Context) {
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

    pub(super) fn advance<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
    ) -> Result<(), V::Error> {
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
    Ok(if for_headers {
        session.headers.setbacks.note(failure, cx.now.steady_ms)
    } else {
        session.on_bodies(cx, ticket, Err(failure))
    })
}
