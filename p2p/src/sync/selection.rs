//! Which peers get a session.
//!
//! Asking every peer for the same long chain would waste the link, and asking only one would let
//! that peer hide a better chain. So a few peers are asked, and more as time passes.

use libp2p::PeerId;

use super::{context::Context, session::Session, sessions::Sessions};
use crate::in_flight::InFlight;

/// A peer that claims more blocks than this beyond ours is *far* ahead, and has many headers to
/// send.
const FAR_BLOCKS: u64 = 64;
/// While a leader progresses, one more peer is asked at this interval, in case it has a better
/// chain.
const OTHER_TIP_INTERVAL_MS: u64 = 5000;
/// The interval for a peer that claims the leader's tip, and so can only be quicker.
const SAME_TIP_INTERVAL_MS: u64 = 30_000;
/// Until there is a leader, the number of sessions with far peers may double this often.
const DOUBLING_MS: u64 = 4000;
const MAX_DOUBLINGS: u64 = 10;

#[derive(Default)]
pub(super) struct Selection {
    last_opened_ms: u64,
    /// Since when there have been sessions with far peers, and no leader.
    leaderless_since_ms: Option<u64>,
}

impl Selection {
    /// Opens sessions with peers that claim more work than we have, or may have a pin that we lack.
    pub(super) fn open_sessions(
        &mut self,
        cx: &Context,
        sessions: &mut Sessions,
        in_flight: &InFlight,
    ) {
        for peer in sessions.peers.values_mut() {
            peer.compare_with_tip(cx);
        }
        let due = due_peers(cx, sessions, in_flight);
        let chosen = match sessions.leader() {
            Some(leader) => {
                self.leaderless_since_ms = None;
                self.choose_beside_leader(cx, sessions, leader, due)
            }
            None => self.choose_without_leader(cx, sessions, due),
        };
        for peer in chosen {
            sessions.open_with(cx, peer);
            self.last_opened_ms = cx.now.steady_ms;
        }
    }

    fn choose_beside_leader(
        &self,
        cx: &Context,
        sessions: &Sessions,
        leader: &Session,
        mut due: Vec<PeerId>,
    ) -> Vec<PeerId> {
        if leader.is_stalled(cx) {
            return due;
        }
        // Every new session would weigh all the rest of the chain.
        if cx.needs_weighing() {
            return Vec::new();
        }
        let tip_of = |peer: &PeerId| sessions.peers.get(peer).map(|peer| peer.status.best_hash);
        due.retain(|peer| {
            let has_same_tip = tip_of(peer) == tip_of(&leader.peer);
            let interval_ms =
                if has_same_tip { SAME_TIP_INTERVAL_MS } else { OTHER_TIP_INTERVAL_MS };
            cx.now.steady_ms >= self.last_opened_ms + interval_ms
        });
        due.truncate(1);
        due
    }

    /// Every near peer is chosen, and as many far ones as there is room for.
    fn choose_without_leader(
        &mut self,
        cx: &Context,
        sessions: &Sessions,
        due: Vec<PeerId>,
    ) -> Vec<PeerId> {
        let is_far = |peer: &PeerId| {
            let claim = sessions.peers.get(peer).map(|peer| peer.status.height);
            claim.is_some_and(|height| height > cx.tip.height() + FAR_BLOCKS)
        };
        let far_sessions: Vec<&Session> =
            sessions.iter().filter(|session| is_far(&session.peer)).collect();
        let mut room = self.room_for_far_peers(cx, &far_sessions);
        let mut chosen = Vec::new();
        for peer in due {
            if is_far(&peer) {
                if room == 0 {
                    continue;
                }
                room -= 1;
            }
            chosen.push(peer);
        }
        chosen
    }

    fn room_for_far_peers(&mut self, cx: &Context, far_sessions: &[&Session]) -> usize {
        if far_sessions.is_empty() {
            self.leaderless_since_ms = None;
            return 1;
        }
        let since_ms = *self.leaderless_since_ms.get_or_insert(cx.now.steady_ms);
        if far_sessions.iter().all(|session| session.is_stalled(cx)) {
            return usize::MAX;
        }
        let doublings = ((cx.now.steady_ms - since_ms) / DOUBLING_MS).min(MAX_DOUBLINGS);
        let allowed: usize = 1 << doublings;
        allowed.saturating_sub(far_sessions.len())
    }
}

/// The peers that could have a session now, those that have waited longest first.
fn due_peers(cx: &Context, sessions: &Sessions, in_flight: &InFlight) -> Vec<PeerId> {
    let mut due = Vec::new();
    for (id, peer) in &sessions.peers {
        if peer.is_due(cx, in_flight) && sessions.iter().all(|session| session.peer != *id) {
            due.push(*id);
        }
    }
    due.sort_by_key(|id| sessions.peers[id].not_before_ms);
    due
}
