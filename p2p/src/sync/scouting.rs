//! Which peers get a session, so that the same headers are not asked of many.

use std::collections::BTreeSet;

use libp2p::PeerId;

use super::{
    session::{Context, Session},
    sessions::{STALL_MS, Sessions, TERM_MS},
};

/// A peer that is one block ahead is left alone for this long, as gossip is likely on its way.
const GOSSIP_GRACE_MS: u64 = 400;
/// Or for this long while relay is at work on that block. A peer that announces a block and
/// withholds its transactions delays it no more than this.
const RELAY_GRACE_MS: u64 = 2000;
/// Or for this long, while relay fetches a block and the link is busy.
const BUSY_GRACE_MS: u64 = 30_000;
/// A peer that claims no more blocks than this beyond ours has few headers to send.
const NEAR: u64 = 64;
/// While a leader progresses, one more peer is asked at this interval, in case it has better. For
/// one that claims the leader's tip it is the longer one, in case it is quicker.
const SCOUT_INTERVAL_MS: u64 = 5000;
const SAME_TIP_INTERVAL_MS: u64 = 30_000;
/// Until there is a leader, the number of peers that are asked for many headers doubles this often.
const DOUBLING_MS: u64 = 4000;

impl Session {
    fn progresses(&self, cx: &Context) -> bool {
        self.jobs > 0 || cx.now.steady_ms <= self.progress_ms + STALL_MS
    }
}

impl Sessions {
    /// Opens sessions with peers that claim more work than we have.
    pub(super) fn scout(&mut self, cx: &Context) {
        let now = cx.now.steady_ms;
        let mut due = self.due(cx);
        let is_far = |peer: &PeerId| {
            self.peers.get(peer).is_some_and(|peer| peer.status.height > cx.tip.height() + NEAR)
        };
        let far: Vec<_> = self.sessions.values().filter(|session| is_far(&session.peer)).collect();
        let is_leaderless = self.leader().is_none() && !far.is_empty();
        let since_ms = is_leaderless.then(|| self.leaderless_since_ms.unwrap_or(now));
        if let Some(leader) = self.leader().filter(|leader| leader.progresses(cx)) {
            let tip_of = |peer: &PeerId| self.peers.get(peer).map(|peer| peer.status.best_hash);
            let interval_ms = |peer: &PeerId| {
                if tip_of(peer) == tip_of(&leader.peer) {
                    SAME_TIP_INTERVAL_MS
                } else {
                    SCOUT_INTERVAL_MS
                }
            };
            // Below the minimum work, every new session would weigh all the rest of the chain.
            due.retain(|peer| now >= self.scouted_ms + interval_ms(peer) && !cx.is_below_minimum());
            due.truncate(1);
        } else if far.is_empty() || far.iter().any(|session| session.progresses(cx)) {
            let doublings = since_ms.map_or(0, |since_ms| (now - since_ms) / DOUBLING_MS).min(10);
            let mut room = (1usize << doublings).saturating_sub(far.len());
            if self.leader().is_none() {
                due.retain(|peer| {
                    !is_far(peer) || room.checked_sub(1).map(|left| room = left).is_some()
                });
            }
        }
        self.leaderless_since_ms = since_ms;
        for peer in due {
            self.started += 1;
            self.sessions.insert(self.started, Session::new(self.started, peer, cx));
            self.scouted_ms = now;
        }
    }

    /// The peers that could have a session now, those that have waited longest first.
    fn due(&mut self, cx: &Context) -> Vec<PeerId> {
        let (now, is_relay_busy) =
            (cx.now.steady_ms, !self.in_flight.is_empty() && cx.flow.is_busy());
        let mut due = Vec::new();
        for (id, peer) in &mut self.peers {
            let ahead = cx.wants(peer.status.total_work);
            peer.ahead_since_ms = ahead.then(|| peer.ahead_since_ms.unwrap_or(now));
            if !ahead && std::mem::take(&mut peer.has_deep_fork) {
                peer.not_before_ms = now;
            }
            let grace = match peer.status.height.saturating_sub(cx.tip.height()) {
                1..=3 if is_relay_busy => BUSY_GRACE_MS,
                1 if self.in_flight.contains(&peer.status.best_hash) => RELAY_GRACE_MS,
                1 => GOSSIP_GRACE_MS,
                _ => 0,
            };
            if peer.ahead_since_ms.is_some_and(|since| now >= peer.not_before_ms.max(since + grace))
                && self.sessions.values().all(|session| session.peer != *id)
            {
                due.push((peer.not_before_ms, *id));
            }
        }
        due.sort_unstable();
        due.into_iter().map(|(_, peer)| peer).collect()
    }

    /// Below the minimum work, each session would weigh the same long chain. So it waits while
    /// the leader progresses, and for one term while an older session does, which has proved nothing.
    pub(super) fn waiting_to_weigh(&self, cx: &Context) -> BTreeSet<u64> {
        let now = cx.now.steady_ms;
        let progresses = |session: &&Session| session.progresses(cx);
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
}
