//! What sync remembers of a peer between its sessions.
//!
//! A peer can claim work that it does not have. Each session that brings nothing doubles the wait
//! before its next, so that such a peer costs little.

use std::collections::BTreeMap;

use libp2p::PeerId;
use zpu_consensus::Pin;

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
/// The wait after a session that showed another branch doubles up to this. Such a peer then costs
/// one batch of headers in that time.
const MAX_OTHER_BRANCH_RETRY_MS: u64 = 300_000;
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
    /// Its tip is a block of our best chain. This is kept only while there are pins or exclusions.
    pub(super) is_on_our_chain: bool,
    /// Since when it has claimed something that we want.
    ahead_since_ms: Option<u64>,
    /// Its sessions in a row that have brought nothing.
    failures: u32,
    /// It gets no session before this time.
    pub(super) not_before_ms: u64,
    /// Its last session showed a deep fork, and it is still ahead of us.
    pub(super) has_deep_fork: bool,
    other_branch: Option<OtherBranch>,
}

/// A peer's last session has shown that its chain lacks a pin, or has an excluded block.
struct OtherBranch {
    /// What it claimed then. If it claims less, it has left that branch.
    total_work: u128,
    /// What we were looking for then.
    goal: Option<Pin>,
    retry_ms: u64,
}

impl Peer {
    pub(super) fn new(status: Status, offer: Offer) -> Self {
        Self {
            status,
            offer,
            is_on_our_chain: false,
            ahead_since_ms: None,
            failures: 0,
            not_before_ms: 0,
            has_deep_fork: false,
            other_branch: None,
        }
    }

    /// Whether it claims more work than we have, or may have the pin that we are looking for.
    pub(super) fn is_wanted(&self, cx: &Context) -> bool {
        let may_have_goal = cx.goal().is_some_and(|goal| self.status.height >= goal.height);
        cx.wants(self.status.total_work) || (may_have_goal && !self.is_on_our_chain)
    }

    pub(super) fn is_on_other_branch(&self) -> bool {
        self.other_branch.is_some()
    }

    /// Whether to report it as having no blocks for us: it is on another branch, or has caught up
    /// with a chain that lacks our goal. A peer with a deep fork is not reported for its branch, as
    /// the replay needs the part of its chain that the pins allow.
    pub(super) fn is_elsewhere(&self, cx: &Context) -> bool {
        let is_pin_lacking = !cx.meets_pins() && cx.goal().is_some();
        (self.is_on_other_branch() && !self.has_deep_fork)
            || (is_pin_lacking && self.offer.has_caught_up && !self.is_wanted(cx))
    }

    /// Notes whether it claims something that we want.
    pub(super) fn compare_with_tip(&mut self, cx: &Context) {
        let now_ms = cx.now.steady_ms;
        if let Some(seen) = &self.other_branch {
            let has_left = self.status.total_work < seen.total_work;
            let has_joined_us = self.is_on_our_chain && cx.meets_pins();
            let is_goal_new = cx.goal().is_some() && cx.goal() != seen.goal;
            if has_left || has_joined_us || is_goal_new {
                self.other_branch = None;
            }
        }
        if self.is_wanted(cx) {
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
        let retry_ms = self.other_branch.as_ref().map_or(0, |seen| seen.retry_ms);
        cx.now.steady_ms >= self.not_before_ms.max(retry_ms).max(ahead_since_ms + grace_ms)
    }

    /// Its session has brought what it claimed, or we have got that from elsewhere.
    pub(super) fn on_success(&mut self, now_ms: u64) {
        self.has_deep_fork = false;
        self.other_branch = None;
        self.failures = 0;
        self.not_before_ms = now_ms;
    }

    /// Its session has stopped for this reason, or has ended without showing the work that it
    /// claims.
    pub(super) fn on_failure(&mut self, now_ms: u64, reason: Option<&StopReason>) {
        let wait_ms = match reason {
            Some(StopReason::Invalid(_)) => MAX_RETRY_MS,
            Some(StopReason::DeepFork) => DEEP_FORK_RETRY_MS,
            _ => MAX_RETRY_MS.min(self.doubled_wait_ms()),
        };
        self.has_deep_fork = reason == Some(&StopReason::DeepFork);
        self.failures += 1;
        self.not_before_ms = now_ms + wait_ms;
    }

    /// The session that has just ended has shown that it is on another branch.
    pub(super) fn on_other_branch(&mut self, cx: &Context) {
        let wait_ms = MAX_OTHER_BRANCH_RETRY_MS.min(self.doubled_wait_ms());
        self.other_branch = Some(OtherBranch {
            total_work: self.status.total_work,
            goal: cx.goal(),
            retry_ms: cx.now.steady_ms + wait_ms,
        });
    }

    /// The first wait, doubled for each failure in a row.
    fn doubled_wait_ms(&self) -> u64 {
        FIRST_RETRY_MS.saturating_mul(2u64.saturating_pow(self.failures))
    }

    /// Its last header was too early, so it is asked again when that header is due.
    pub(super) fn retry_at(&mut self, now_ms: u64, due_ms: u64) {
        self.not_before_ms = due_ms.clamp(now_ms + FIRST_RETRY_MS, now_ms + MAX_RETRY_MS);
    }
}
