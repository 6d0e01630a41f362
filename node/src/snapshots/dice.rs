//! Random choices that no peer can foresee.

use std::ops::Range;

use zpu_consensus::Hash;

pub(super) struct Dice {
    seed: [u8; 32],
    throws: u64,
}

impl Dice {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { seed, throws: 0 }
    }

    /// The range must not be empty.
    pub(super) fn within(&mut self, range: Range<u128>) -> u128 {
        self.throws += 1;
        let hash = Hash::tagged("zpu/dice/", &[&self.seed, &self.throws.to_le_bytes()]);
        range.start + u128::from_le_bytes(hash.0.as_chunks().0[0]) % (range.end - range.start)
    }
}
