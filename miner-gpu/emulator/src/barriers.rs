//! The two kinds of barrier: one counts threads, and the other counts arrivals and copied bytes.

use crate::{Result, require};

/// A barrier that opens once a set number of threads have arrived: `bar.sync`, or the cluster's
/// barrier.
#[derive(Clone, Copy, Default)]
pub(crate) struct ThreadBarrier {
    arrived: u32,
    expected: u32,
    /// How many times it has opened.
    pub round: u64,
}

impl ThreadBarrier {
    /// Counts a warp in, and returns the round whose end it must wait for.
    pub(crate) fn arrive(&mut self, expected: u32) -> Result<u64> {
        require!(
            self.arrived == 0 || self.expected == expected,
            "warps disagree on how many threads a barrier waits for"
        );
        let round = self.round;
        self.arrived += 32;
        self.expected = expected;
        if self.arrived >= expected {
            *self = Self { round: round + 1, ..Self::default() };
        }
        Ok(round)
    }
}

/// An `mbarrier`. A phase ends when it has had its arrivals and the bytes that they announced.
pub(crate) struct PhaseBarrier {
    arrivals: u32,
    missing_arrivals: u32,
    missing_bytes: i64,
    /// The parity of the phase that is under way.
    pub parity: bool,
}

impl PhaseBarrier {
    pub(crate) fn new(arrivals: u32) -> Self {
        Self { arrivals, missing_arrivals: arrivals, missing_bytes: 0, parity: false }
    }

    pub(crate) fn arrive(&mut self, announced_bytes: u32) -> Result<()> {
        require!(self.missing_arrivals > 0, "a barrier has too many arrivals in one phase");
        self.missing_arrivals -= 1;
        self.missing_bytes += i64::from(announced_bytes);
        self.end_phase_if_complete();
        Ok(())
    }

    /// Counts the bytes of a bulk copy that has completed.
    pub(crate) fn receive(&mut self, bytes: usize) {
        self.missing_bytes -= bytes as i64;
        self.end_phase_if_complete();
    }

    fn end_phase_if_complete(&mut self) {
        if self.missing_arrivals == 0 && self.missing_bytes == 0 {
            self.missing_arrivals = self.arrivals;
            self.parity = !self.parity;
        }
    }
}
