//! Judges a node by what becomes of the shares and blocks that it is sent. It is told the time.
//!
//! A node can give fresh work and still waste it all: its disk has failed, or a proxy in front of it
//! passes no submission on.

use std::time::{Duration, Instant};

/// This many refused shares in a row are no chance, and no fault of one card among several.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offence {
    RefusesShares,
    RefusesBlocks,
    LosesShares,
}

#[derive(Clone)]
pub(super) struct Finding {
    pub(super) offence: Offence,
    /// That of the last failure.
    pub(super) reason: String,
    at: Instant,
    /// How many findings came before it, with no success between them.
    earlier: u32,
}

#[derive(Clone, Default)]
pub(super) struct Conduct {
    refused: u32,
    lost: u32,
    first_loss: Option<Instant>,
    last_finding: Option<Finding>,
}

impl Finding {
    fn has_lasted(&self, first: Duration, longest: Duration, now: Instant) -> bool {
        now - self.at >= first.saturating_mul(2u32.saturating_pow(self.earlier)).min(longest)
    }

    /// Whether the node is worth a try by a rig that has no other.
    pub(super) fn allows_retry(&self, now: Instant) -> bool {
        self.offence == Offence::LosesShares || self.has_lasted(FIRST_PAUSE, LONGEST_PAUSE, now)
    }
}

impl Conduct {
    /// What speaks against the node now, if anything.
    pub(super) fn finding(&self, now: Instant) -> Option<&Finding> {
        let finding = self.last_finding.as_ref();
        finding.filter(|finding| !finding.has_lasted(FIRST_AVOIDANCE, LONGEST_AVOIDANCE, now))
    }

    pub(super) fn count(&mut self, answer: Answer, now: Instant) {
        match answer {
            Answer::AcceptedBlock => *self = Self::default(),
            Answer::AcceptedShare => {
                // A share says nothing of what the node does with a block.
                self.last_finding.take_if(|finding| finding.offence != Offence::RefusesBlocks);
                self.forget_failures();
            }
            // These were on their way when the rig paused.
            _ if self.finding(now).is_some_and(|finding| !finding.allows_retry(now)) => {}
            Answer::RefusedBlock(reason) => self.find(Offence::RefusesBlocks, reason, now),
            Answer::RefusedShare(reason) => {
                self.refused += 1;
                if self.refused >= MOST_REFUSED {
                    self.find(Offence::RefusesShares, reason, now);
                }
            }
            Answer::Lost(reason) => {
                self.lost += 1;
                let first_loss = *self.first_loss.get_or_insert(now);
                if self.lost >= MOST_LOST && now - first_loss >= LOSING_FOR {
                    self.find(Offence::LosesShares, reason, now);
                }
            }
        }
    }

    fn find(&mut self, offence: Offence, reason: String, now: Instant) {
        let earlier = self.last_finding.as_ref().map_or(0, |last| last.earlier.saturating_add(1));
        self.last_finding = Some(Finding { offence, reason, at: now, earlier });
        self.forget_failures();
    }

    fn forget_failures(&mut self) {
        self.refused = 0;
        self.lost = 0;
        self.first_loss = None;
    }
}
