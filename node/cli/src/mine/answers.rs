//! Counts a node's answers to shares and blocks, and gives a penalty to a node that wastes them. It
//! has no I/O and no clock.
//!
//! A node can give fresh work and still waste it all: its disk has failed, or a proxy in front of it
//! passes no submission on.

use std::time::{Duration, Instant};

/// This many refused shares in a row are too many to blame on chance, or on one card among several.
const MOST_REFUSED: u32 = 5;
/// Some shares are stale or unanswered on any node, so it takes this many in a row, over this long.
const MOST_LOST: u32 = 10;
const LOSING_FOR: Duration = Duration::from_secs(10);
/// How long another node is preferred, and how long the rig pauses if it has none. Both double each
/// time that the node fails again, up to the limits below.
const FIRST_AVOIDANCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_AVOIDANCE: Duration = Duration::from_secs(6 * 3600);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// What a node has made of a share or a block. Each failure has its reason.
pub(super) enum Answer {
    AcceptedShare,
    AcceptedBlock,
    RefusedShare(String),
    RefusedBlock(String),
    /// It was called stale, or got no answer.
    Lost(String),
}

/// How a node wastes a rig's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Waste {
    RefusesShares,
    RefusesBlocks,
    LosesShares,
}

/// Makes the rig avoid a node for a while.
#[derive(Clone)]
pub(super) struct Penalty {
    pub(super) waste: Waste,
    /// That of the last failure.
    pub(super) reason: String,
    at: Instant,
    /// How many penalties came before it, with no success between them.
    earlier: u32,
}

/// One node's failures since its last success or penalty.
#[derive(Clone, Default)]
pub(super) struct AnswerHistory {
    refused: u32,
    lost: u32,
    first_loss: Option<Instant>,
    last_penalty: Option<Penalty>,
}

impl Penalty {
    /// Whether its wait is over. That is `first`, doubled for each earlier penalty, up to `longest`.
    fn has_lasted(&self, first: Duration, longest: Duration, now: Instant) -> bool {
        let wait = first.saturating_mul(2u32.saturating_pow(self.earlier)).min(longest);
        now - self.at >= wait
    }

    /// Whether the node is worth a try by a rig that has no other.
    pub(super) fn allows_retry(&self, now: Instant) -> bool {
        self.waste == Waste::LosesShares || self.has_lasted(FIRST_PAUSE, LONGEST_PAUSE, now)
    }
}

impl AnswerHistory {
    /// The penalty that is in force, if any.
    pub(super) fn penalty(&self, now: Instant) -> Option<&Penalty> {
        let penalty = self.last_penalty.as_ref();
        penalty.filter(|penalty| !penalty.has_lasted(FIRST_AVOIDANCE, LONGEST_AVOIDANCE, now))
    }

    pub(super) fn count(&mut self, answer: Answer, now: Instant) {
        match answer {
            Answer::AcceptedBlock => *self = Self::default(),
            Answer::AcceptedShare => {
                // A share says nothing of what the node does with a block.
                self.last_penalty.take_if(|penalty| penalty.waste != Waste::RefusesBlocks);
                self.forget_failures();
            }
            // These were on their way when the rig paused.
            _ if self.penalty(now).is_some_and(|penalty| !penalty.allows_retry(now)) => {}
            Answer::RefusedBlock(reason) => self.penalise(Waste::RefusesBlocks, reason, now),
            Answer::RefusedShare(reason) => {
                self.refused += 1;
                if self.refused >= MOST_REFUSED {
                    self.penalise(Waste::RefusesShares, reason, now);
                }
            }
            Answer::Lost(reason) => {
                self.lost += 1;
                let first_loss = *self.first_loss.get_or_insert(now);
                if self.lost >= MOST_LOST && now - first_loss >= LOSING_FOR {
                    self.penalise(Waste::LosesShares, reason, now);
                }
            }
        }
    }

    fn penalise(&mut self, waste: Waste, reason: String, now: Instant) {
        let earlier = self.last_penalty.as_ref().map_or(0, |last| last.earlier.saturating_add(1));
        self.last_penalty = Some(Penalty { waste, reason, at: now, earlier });
        self.forget_failures();
    }

    fn forget_failures(&mut self) {
        self.refused = 0;
        self.lost = 0;
        self.first_loss = None;
    }
}
