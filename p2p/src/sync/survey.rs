//! Weighing a deep fork without keeping it.
//!
//! Valid headers at the base difficulty are nearly free, and invalid ones at any difficulty are
//! free. So a fork that one batch does not show to be heavier is first read to the point where
//! its difficulties outweigh our tip, keeping one hash a batch and a few sample headers. Only if
//! the samples' proofs hold is it read again, and then it must be the same.

use std::collections::VecDeque;

use zpu_consensus::{Branch, Hash, Linked};

/// A fork of which half the work is false passes with a chance of 1 in 256.
const SAMPLES: usize = 8;

/// The length and the last hash of each batch, first batch first.
pub(super) type Commitments = VecDeque<(usize, Hash)>;

pub(super) struct Survey {
    /// Where to start again.
    start: Branch,
    commitments: Commitments,
    /// The headers with the highest priorities, highest first.
    samples: Vec<(u128, Linked)>,
}

impl Survey {
    pub(super) fn new(start: Branch) -> Self {
        Self { start, commitments: VecDeque::new(), samples: Vec::new() }
    }

    /// Notes a batch, of which the first `stored` headers are ours already.
    pub(super) fn add(&mut self, batch: &[Linked], stored: usize, random: &mut fastrand::Rng) {
        self.commitments.extend(batch.last().map(|last| (batch.len(), last.hash)));
        // Dividing by a random number picks headers in proportion to the work that they claim:
        // the heaviest first, but not in an order that the peer can foresee.
        let priority = |header: &Linked| {
            ((u128::from(header.header.difficulty) << 64) / u128::from(random.u64(1..)), *header)
        };
        self.samples.extend(batch[stored..].iter().map(priority));
        self.samples.sort_unstable_by_key(|(priority, _)| std::cmp::Reverse(*priority));
        self.samples.truncate(SAMPLES);
        self.samples.shrink_to_fit();
    }

    pub(super) fn finish(self) -> (Branch, Commitments, Vec<Linked>) {
        (self.start, self.commitments, self.samples.into_iter().map(|(_, header)| header).collect())
    }
}
