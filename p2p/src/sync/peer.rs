//! What sync remembers of a peer between its sessions.
//!
//! A peer can claim work that it does not have. Each session that brings nothing doubles the wait
//! before its next, so that such a peer costs little.

use std::collections::BTreeMap;

use libp2p::PeerId;

use super::{context::Context, stop::StopReason};
use crate::{
    in_flight::InFlight,
    wire::{Offer, Status},
};

/// The wait after a session that brought nothing doubles from the first to the maximum.
const FIRST_RETRY_MS: u64 = 250;
const MAX_RETRY_MS: u64 = 30_000;
/// A peer with a deep fork is asked again after this long, in case it has changed branch.
const DEEP_FORK_RETRY_MS: u64 = 600_000;
/// A peer that is one block ahead is left alone for this long, as gossip is likely on its way.
const GOSSIP_GRACE_MS: u64 = 400;
/// The grace while relay is at work on that block. A peer that announces a block and withholds its
/// transactions delays the block no more than this.
const RELAY_GRACE_MS: u64 = 2000;
/// The grace for a peer that is up to three blocks ahead, while relay fetches over a busy link.
const BUSY_GRACE_MS: u64 = 30_000;

/// All connected peers.
pub(super) type Peers = BTreeMap<PeerId, Peer>;

pub(super) struct Peer {
    pub(super) status: Status,
    pub(super) offer: Offer,
    /// Since when it has claimed more than we have.
    ahead_since_ms: Option<u64>,
    /// Its sessions in a row that have brought nothing.
    failures: u32,
    /// It gets no session before this time.
    pub(super) not_before_ms: u64,
    /// Its last session showed a deep fork, and it is still ahead of us.
    pub(super) has_deep_fork: bool,
}

impl Peer {
    pub(super) fn new(status: Status, offer: Offer) -> Self {
        Self {
            status,
            offer,
            ahead_since_ms: None,
            failures: 0,
            not_before_ms: 0,
            has_deep_fork: false,
        }
    }

    /// Notes whether it claims more than our tip has.
    pub(super) fn compare_with_tip(&mut self, cx: &Context) {
        let now_ms = cx.now.steady_ms;
        if cx.wants(self.status.total_work) {
            self.ahead_since_ms.get_or_insert(now_ms);
            return;
        }
        self.ahead_since_ms = None;
        if self.has_deep_fork {
            self.has_deep_fork = false;
            self.not_before_ms = now_ms;
        }
    }

    /// Whether it is ahead, and has waited long enough for a session.
    pub(super) fn is_due(&self, cx: &Context, in_flight: &InFlight) -> bool {
        let Some(ahead_since_ms) = self.ahead_since_ms else { return false };
        let blocks_ahead = self.status.height.saturating_sub(cx.tip.height());
        let grace_ms = match blocks_ahead {
            1..=3 if !in_flight.is_empty() && cx.throughput.is_link_busy() => BUSY_GRACE_MS,
            1 if in_flight.contains(&self.status.best_hash) => RELAY_GRACE_MS,
            1 => GOSSIP_GRACE_MS,
            _ => 0,
        };
        cx.now.steady_ms >= self.not_before_ms.max(ahead_since_ms + grace_ms)
    }

    /// Its session has brought what it claimed, or we have got that from elsewhere.
    pub(super) fn on_success(&mut self, now_ms: u64) {
        self.has_deep_fork = false;
        self.failures = 0;
        self.not_before_ms = now_ms;
    }

    /// Its session has stopped for this reason, or has ended without showing the work that it
    /// claims.
    pub(super) fn on_failure(&mut self, now_ms: u64, reason: Option<&StopReason>) {
        let wait_ms = match reason {
            Some(StopReason::Invalid(_)) => MAX_RETRY_MS,
            Some(StopReason::DeepFork) => DEEP_FORK_RETRY_MS,
            _ => MAX_RETRY_MS.min(FIRST_RETRY_MS << self.failures.min(16)),
        };
        self.has_deep_fork = reason == Some(&StopReason::DeepFork);
        self.failures += 1;
        self.not_before_ms = now_ms + wait_ms;
    }

    /// Its last header was too early, so it is asked again when that header is due.
    pub(super) fn retry_at(&mut self, now_ms: u64, due_ms: u64) {
        self.not_before_ms = due_ms.clamp(now_ms + FIRST_RETRY_MS, now_ms + MAX_RETRY_MS);
    }
}
