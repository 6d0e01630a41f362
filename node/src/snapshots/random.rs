//! Random choices that no peer can foresee.

use std::ops::Range;

use rand_chacha::{
    ChaCha20Rng,
    rand_core::{Rng, SeedableRng},
};

/// A cryptographic generator, so that a forger cannot know which of its headers will be sampled.
pub(super) struct Random {
    generator: ChaCha20Rng,
}

impl Random {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { generator: ChaCha20Rng::from_seed(seed) }
    }

    /// The range must not be empty.
    pub(super) fn within(&mut self, range: Range<u128>) -> u128 {
        let mut bytes = [0; 16];
        self.generator.fill_bytes(&mut bytes);
        range.start + u128::from_le_bytes(bytes) % (range.end - range.start)
    }
}
