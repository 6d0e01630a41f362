//! Adding up the work of a long fork without keeping its headers.
//!
//! Valid headers at the base difficulty are nearly free, and invalid ones at any difficulty are
//! free. So a fork that one batch does not show to be heavier is first read to the point where
//! its difficulties outweigh our tip, keeping one hash a batch and a few sample headers. Only if
//! the samples' proofs hold is it read again, and then it must be the same.

use std::collections::VecDeque;

use zpu_consensus::{Branch, Hash, Linked};

/// A fork of which half the work is false passes with a chance of 1 in 256.
const SAMPLES: usize = 8;

/// What is kept of a batch, to recognise it when it is read again.
pub(super) struct Commitment {
    length: usize,
    last_hash: Hash,
}

impl Commitment {
    /// Whether a batch starts with the same headers. It may have grown since.
    pub(super) fn is_met_by(&self, batch: &[Linked]) -> bool {
        batch.get(self.length - 1).is_some_and(|header| header.hash == self.last_hash)
    }
}

/// First batch first.
pub(super) type Commitments = VecDeque<Commitment>;

struct Sample {
    priority: u128,
    header: Linked,
}

pub(super) struct Weighing {
    /// Where to start again.
    pub(super) start: Branch,
    pub(super) commitments: Commitments,
    /// The headers with the highest priorities, highest first.
    samples: Vec<Sample>,
}

impl Weighing {
    pub(super) fn new(start: Branch) -> Self {
        Self { start, commitments: VecDeque::new(), samples: Vec::new() }
    }

    /// Notes a batch, of which the first `stored` headers are ours already.
    pub(super) fn add(&mut self, batch: &[Linked], stored: usize, random: &mut fastrand::Rng) {
        if let Some(last) = batch.last() {
            self.commitments.push_back(Commitment { length: batch.len(), last_hash: last.hash });
        }
        // Dividing by a random number picks headers in proportion to the work that they claim:
        // the heaviest first, but not in an order that the peer can foresee.
        for &header in &batch[stored..] {
            let scaled_work = u128::from(header.header.difficulty) << 64;
            let priority = scaled_work / u128::from(random.u64(1..));
            self.samples.push(Sample { priority, header });
        }
        self.samples.sort_unstable_by_key(|sample| std::cmp::Reverse(sample.priority));
        self.samples.truncate(SAMPLES);
        self.samples.shrink_to_fit();
    }

    pub(super) fn samples(&self) -> Vec<Linked> {
        self.samples.iter().map(|sample| sample.header).collect()
    }
}
