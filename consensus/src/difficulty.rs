//! Difficulty: it doubles for every half-life that the chain is ahead of schedule.

use crate::{ChainSpec, Entry};

impl ChainSpec {
    /// The difficulty of a child of `parent` with this timestamp.
    pub fn difficulty(&self, parent: &Entry, timestamp_ms: u64) -> u64 {
        let base_difficulty = self.rules(parent.height() + 1).base_difficulty;
        if self.half_life_ms == 0 {
            return base_difficulty;
        }
        // The lead is how long before its due time the parent came. Once the child is more than
        // `stall_ms` after the parent, each further millisecond comes off that lead.
        let stalled_until = timestamp_ms.saturating_sub(self.stall_ms.into());
        let lead = parent.due_ms.saturating_sub(parent.header.timestamp_ms.max(stalled_until));
        let lead = u128::from(lead);
        let half_life = u128::from(self.half_life_ms);
        let doublings = lead / half_life;
        if doublings >= 64 {
            return u64::MAX;
        }
        // Between two doublings it grows linearly. `scaled` is below 2^64, so the shift stays
        // below 2^127.
        let scaled = u128::from(base_difficulty) * (half_life + lead % half_life) / half_life;
        u64::try_from(scaled << doublings).unwrap_or(u64::MAX)
    }

    /// When a child of `parent` with this timestamp was due. The schedule never falls behind
    /// the timestamps, so an idle chain builds up no debt of instant blocks.
    pub fn due(&self, parent: &Entry, timestamp_ms: u64) -> u64 {
        let block_time_ms = self.rules(parent.height() + 1).block_time_ms;
        timestamp_ms.max(parent.due_ms.saturating_add(block_time_ms.into()))
    }
}

/// `(2^256 - 1) / difficulty`, big-endian. A digest below it wins. No valid header has
/// difficulty 0; it is treated as 1.
pub fn target(difficulty: u64) -> [u8; 32] {
    let divisor = u128::from(difficulty.max(1));
    let mut target = [0; 32];
    let mut remainder = 0;
    // Long division, 64 bits at a time.
    for limb in target.as_chunks_mut::<8>().0 {
        let dividend = remainder << 64 | u128::from(u64::MAX);
        *limb = ((dividend / divisor) as u64).to_be_bytes();
        remainder = dividend % divisor;
    }
    target
}
