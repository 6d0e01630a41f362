//! The open sessions: which one leads, which ones end, and what an end means for the peer.
//!
//! A peer could lead for ever with a branch that it delivers slowly. So a leader that stalls is
//! replaced at once, and different branches take turns.

use std::collections::{BTreeMap, BTreeSet};

use libp2p::PeerId;

use super::{
    context::Context,
    interface::{Input, Output, PeerReport},
    peer::{Peer, Peers},
    session::{STALL_MS, Session, TERM_MS},
    stop::StopReason,
};
use crate::serve::ChainView;

/// The writer has one batch in hand and one waiting.
const MAX_CONNECTING: usize = 2;

/// The leading session, and when its term began. Ids start at 1, so the default names no session.
#[derive(Clone, Copy, Default)]
struct Term {
    session: u64,
    began_ms: u64,
}

#[derive(Default)]
pub(super) struct Sessions {
    pub(super) peers: Peers,
    /// By id, so oldest first.
    open: BTreeMap<u64, Session>,
    last_id: u64,
    term: Term,
    /// Batches of blocks that the writer has been given and has not finished.
    connecting: usize,
}

impl Sessions {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Session> {
        self.open.values()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn leader(&self) -> Option<&Session> {
        self.open.get(&self.term.session)
    }

    pub(super) fn open_with(&mut self, cx: &Context, peer: PeerId) {
        self.last_id += 1;
        self.open.insert(self.last_id, Session::new(self.last_id, peer, cx));
    }

    /// Hands an input to the session that it is for. A result for one that has ended is dropped.
    pub(super) fn take<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
        input: Input,
    ) -> Result<(), V::Error> {
        match input {
            Input::Tick(peers) => {
                self.set_peers(&peers);
                self.locate_peers(cx, view)?;
            }
            Input::Restart { .. } => self.restart(),
            Input::Response(ticket, response) => {
                if let Some(session) = self.open.get_mut(&ticket.session)
                    && let Err(reason) = session.on_response(cx, view, ticket, response)?
                {
                    self.close(cx, ticket.session, Some(reason));
                }
            }
            Input::Proved(ticket, result) => {
                if let Some(session) = self.open.get_mut(&ticket.session)
                    && let Err(reason) = session.on_proved(cx, result)
                {
                    self.close(cx, ticket.session, Some(reason));
                }
            }
            Input::Checked(ticket, result) => {
                if let Some(session) = self.open.get_mut(&ticket.session)
                    && let Err(reason) = session.on_checked(cx, ticket, result)
                {
                    self.close(cx, ticket.session, Some(reason));
                }
            }
            Input::Connected(ticket, result) => {
                self.connecting -= 1;
                if let Some(session) = self.open.get_mut(&ticket.session)
                    && let Err(reason) = session.on_connected(cx, result)
                {
                    self.close(cx, ticket.session, Some(reason));
                }
            }
        }
        for session in self.open.values_mut() {
            session.note_throughput(cx);
            session.note_stored(cx, view)?;
        }
        Ok(())
    }

    fn set_peers(&mut self, reports: &[PeerReport]) {
        let mut before = std::mem::take(&mut self.peers);
        for report in reports {
            let mut peer =
                before.remove(&report.id).unwrap_or(Peer::new(report.status, report.offer));
            peer.status = report.status;
            peer.offer = report.offer;
            self.peers.insert(report.id, peer);
        }
        // A session stays until its jobs are done, or a peer could escape a ban by leaving.
        self.open.retain(|_, session| session.has_jobs() || self.peers.contains_key(&session.peer));
    }

    fn locate_peers<V: ChainView>(&mut self, cx: &Context, view: &V) -> Result<(), V::Error> {
        if cx.pins.is_empty() {
            return Ok(());
        }
        for peer in self.peers.values_mut() {
            let ours = view.best_hash(peer.status.height)?;
            peer.is_on_our_chain = ours == Some(peer.status.best_hash);
        }
        Ok(())
    }

    /// Ends every session, and forgets what they have shown.
    pub(super) fn restart(&mut self) {
        self.open.clear();
        for peer in self.peers.values_mut() {
            *peer = Peer::new(peer.status, peer.offer);
        }
    }

    /// Closes the sessions that have nothing more to bring.
    pub(super) fn close_finished(&mut self, cx: &mut Context) {
        let mut finished = Vec::new();
        for session in self.open.values() {
            let is_leader = session.id == self.term.session;
            let has_left = !self.peers.contains_key(&session.peer);
            if session.has_shown_deep_fork() {
                finished.push((session.id, Some(StopReason::DeepFork)));
            } else if !session.has_jobs() && (has_left || session.is_finished(cx, is_leader)) {
                finished.push((session.id, None));
            }
        }
        for (id, reason) in finished {
            self.close(cx, id, reason);
        }
    }

    /// Closes a session, and decides when its peer may have the next.
    fn close(&mut self, cx: &mut Context, id: u64, reason: Option<StopReason>) {
        let Some(session) = self.open.remove(&id) else { return };
        match &reason {
            Some(StopReason::Invalid(error)) => cx.ban(session.peer, error),
            Some(StopReason::TracedPin(pin, verdict)) => {
                cx.outputs.push(Output::TracedPin(*pin, verdict.clone()));
            }
            Some(reason) => {
                tracing::info!(peer = %session.peer, "stopped syncing from a peer: {reason}");
            }
            None => {}
        }
        let Some(peer) = self.peers.get_mut(&session.peer) else { return };
        let now_ms = cx.now.steady_ms;
        let is_claim_met = session.has_outweighed || !peer.is_wanted(cx);
        if reason.is_none() && is_claim_met {
            peer.on_success(now_ms);
        } else {
            peer.on_failure(now_ms, reason.as_ref());
        }
        if let Some(refusal) = &session.headers.pins.refusal {
            if !peer.is_on_other_branch() {
                tracing::info!(peer = %session.peer, "a peer is on another branch: {refusal}");
            }
            peer.on_other_branch(cx);
        }
        if let Some(due_ms) = session.headers.early_until_ms {
            peer.retry_at(now_ms, due_ms);
        }
    }

    /// Gives the lead to the next session that may have it. They take turns in the order of their
    /// ids, so that no branch is starved.
    pub(super) fn choose_leader(&mut self, cx: &Context) {
        let current = self.term.session;
        let later = self.open.range(current + 1..);
        let earlier = self.open.range(..current);
        let next = later.chain(earlier).find(|(_, rival)| self.may_take_lead(cx, rival));
        let Some((&next, _)) = next else { return };
        if let Some(replaced) = self.open.get_mut(&current) {
            if replaced.is_stalled(cx) {
                tracing::info!(peer = %replaced.peer, "replacing the sync peer: it has stalled");
            }
            replaced.queue.release_bodies();
        }
        self.term = Term { session: next, began_ms: cx.now.steady_ms };
    }

    fn may_take_lead(&self, cx: &Context, rival: &Session) -> bool {
        if !rival.outweighs_tip(cx) {
            return false;
        }
        let Some(leader) = self.leader() else { return true };
        let led_for_ms = cx.now.steady_ms.saturating_sub(self.term.began_ms);
        let has_stalled = leader.is_stalled(cx) && led_for_ms > STALL_MS;
        // A rival on the leader's own branch would bring nothing new: its peer already helps with
        // bodies.
        let is_other_branch =
            rival.headers.last_proven.is_some_and(|last| !leader.queue.contains(&last));
        is_other_branch && (has_stalled || led_for_ms > TERM_MS)
    }

    /// Lets each session make the requests and start the jobs that it has room for.
    pub(super) fn advance<V: ChainView>(
        &mut self,
        cx: &mut Context,
        view: &V,
    ) -> Result<(), V::Error> {
        let waiting = self.waiting_to_weigh(cx);
        for session in self.open.values_mut() {
            if !self.peers.contains_key(&session.peer) {
                continue;
            }
            let is_leader = session.id == self.term.session;
            if is_leader && session.outweighs_tip(cx) {
                if !session.has_jobs() {
                    match cx.goal() {
                        Some(_) => session.queue.drop_stored(view)?,
                        None => session.queue.drop_connected(view)?,
                    }
                }
                while self.connecting < MAX_CONNECTING && session.connect_ready_blocks(cx) {
                    self.connecting += 1;
                }
                session.advance_bodies(cx, &self.peers);
            } else if !is_leader && !session.has_jobs() {
                session.queue.release_bodies();
            }
            if !waiting.contains(&session.id) {
                session.advance_headers(cx, view, is_leader)?;
            }
        }
        Ok(())
    }

    /// The sessions that should not read on yet. While we lack the minimum work or a pin, each
    /// session would weigh the same long chain. So a session waits while the leader progresses. It
    /// also waits for an older session that progresses, but only for one term, as that session has
    /// not proved anything.
    fn waiting_to_weigh(&self, cx: &Context) -> BTreeSet<u64> {
        if !cx.needs_weighing() {
            return BTreeSet::new();
        }
        let does_leader_progress = self.leader().is_some_and(|leader| !leader.is_stalled(cx));
        let oldest_progressing = self.iter().find(|session| !session.is_stalled(cx));
        let must_wait = |session: &Session| {
            let is_young = cx.now.steady_ms < session.started_ms + TERM_MS;
            let has_older_session = oldest_progressing.is_some_and(|oldest| oldest.id < session.id);
            let may_wait = session.headers.is_weighing() && session.id != self.term.session;
            may_wait && (does_leader_progress || (is_young && has_older_session))
        };
        self.iter().filter(|session| must_wait(session)).map(|session| session.id).collect()
    }
}
