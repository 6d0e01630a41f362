//! Several Keccak states, laid out for vectors.

/// States that are permuted together.
pub(crate) const LANES: usize = 8;

/// Bytes in a word of a state.
pub(crate) const WORD: usize = 8;

/// The same word of each lane's state.
pub(crate) type Words = [u64; LANES];

/// Word `x + 5 * y` of every lane, each in one cache line.
#[derive(Clone, Default, PartialEq, Eq)]
#[repr(align(64))]
pub(super) struct States(pub(super) [Words; 25]);

impl States {
    pub(super) fn lane(&self, lane: usize) -> [u64; 25] {
        self.0.each_ref().map(|words| words[lane])
    }

    pub(super) fn set_lane(&mut self, lane: usize, state: &[u64; 25]) {
        for (words, &word) in self.0.iter_mut().zip(state) {
            words[lane] = word;
        }
    }
}

/// Keccak-f\[1600\] for one instruction set. Having one proves that this CPU can run it.
#[derive(Clone, Copy)]
pub(super) struct Permutation {
    pub(super) name: &'static str,
    /// Permutes the given number of lanes, from the first. It may permute the others too.
    pub(super) permute: fn(&mut States, usize),
}
