//! SHAKE and SHA3 of many messages, several at a time in the lanes of the CPU's vectors.
//!
//! Messages may have any length. Neighbours of similar length waste the fewest permutations.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod constants;
mod portable;
mod states;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub(crate) use states::{LANES, WORD, Words};
use states::{Permutation, States};

/// One of the functions of FIPS 202.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    /// Bytes that go in or come out with each permutation.
    rate: usize,
    /// The byte that follows each message.
    suffix: u8,
}

const SHAKE128: Function = Function { rate: 168, suffix: 0x1f };
pub(crate) const SHAKE256: Function = Function { rate: 136, suffix: 0x1f };
const SHA3_256: Function = Function { rate: 136, suffix: 0x06 };

/// The permutations that this CPU can run, fastest first. The last runs anywhere.
fn permutations() -> impl Iterator<Item = Permutation> {
    let detected = [
        #[cfg(target_arch = "x86_64")]
        avx512::detect(),
        #[cfg(target_arch = "x86_64")]
        avx2::detect(),
        Some(portable::PERMUTATION),
    ];
    detected.into_iter().flatten()
}

/// The fastest permutation that agrees with the `keccak` crate's on this CPU.
fn fastest_permutation() -> Permutation {
    static CHOSEN: LazyLock<Permutation> =
        LazyLock::new(|| permutations().find(is_exact).unwrap_or(portable::PERMUTATION));
    *CHOSEN
}

fn is_exact(permutation: &Permutation) -> bool {
    let mut expected = States::default();
    for (word, value) in expected.0.as_flattened_mut().iter_mut().zip(0..) {
        *word = value;
    }
    let mut actual = expected.clone();
    (portable::PERMUTATION.permute)(&mut expected, LANES);
    (permutation.permute)(&mut actual, LANES);
    let is_exact = actual == expected;
    if !is_exact {
        tracing::warn!(kernel = permutation.name, "not using a CPU kernel that computes wrongly");
    }
    is_exact
}

/// Calls `sink(index, output)` with `out_len` bytes of SHAKE128 for each message, in order.
pub fn shake128_each(
    messages: &[impl AsRef<[u8]>],
    out_len: usize,
    sink: impl FnMut(usize, &[u8]),
) {
    hash_each(SHAKE128, messages, out_len, sink);
}

/// The SHA3-256 of each message.
pub fn sha3_256_each(messages: &[impl AsRef<[u8]>]) -> Vec<[u8; 32]> {
    let mut hashes = vec![[0; 32]; messages.len()];
    hash_each(SHA3_256, messages, 32, |index, hash| hashes[index].copy_from_slice(hash));
    hashes
}

/// Calls `sink(index, output)` with `out_len` bytes of the function for each message, in order.
#[inline(always)]
pub(crate) fn hash_each(
    function: Function,
    messages: &[impl AsRef<[u8]>],
    out_len: usize,
    mut sink: impl FnMut(usize, &[u8]),
) {
    let out_words = out_len.div_ceil(WORD);
    let mut outputs = vec![[0; WORD]; messages.len().min(LANES) * out_words];
    for (group, messages) in messages.chunks(LANES).enumerate() {
        let mut sponge = Sponge::absorb(function, messages);
        sponge.squeeze(out_words, |first_word, block| {
            for lane in 0..messages.len() {
                let output = &mut outputs[lane * out_words + first_word..];
                for (bytes, words) in output.iter_mut().zip(block) {
                    *bytes = words[lane].to_le_bytes();
                }
            }
        });
        for lane in 0..messages.len() {
            sink(group * LANES + lane, &outputs[lane * out_words..].as_flattened()[..out_len]);
        }
    }
}

/// Hashes up to [`LANES`] messages side by side.
pub(crate) struct Sponge {
    states: States,
    permutation: Permutation,
    function: Function,
    used_lanes: usize,
}

impl Sponge {
    /// Takes in one message for each lane.
    #[inline(always)]
    pub(crate) fn absorb(function: Function, messages: &[impl AsRef<[u8]>]) -> Self {
        // Scalar code is faster for a lone message.
        let permutation =
            if messages.len() == 1 { portable::PERMUTATION } else { fastest_permutation() };
        let used_lanes = messages.len();
        let mut sponge = Self { states: States::default(), permutation, function, used_lanes };

        // The padding takes at least one byte.
        let block_count = |message: &[u8]| message.len() / function.rate + 1;
        let block_counts = messages.iter().map(|message| block_count(message.as_ref()));
        let most_blocks = block_counts.max().unwrap_or(0);
        for turn in 0..most_blocks {
            for (lane, message) in messages.iter().enumerate() {
                let message = message.as_ref();
                // Shorter messages start later, so that all lanes finish together.
                let first_turn = most_blocks - block_count(message);
                if turn == first_turn && turn > 0 {
                    // The lane has been permuted with the others while it waited.
                    sponge.states.set_lane(lane, &[0; 25]);
                }
                if turn >= first_turn {
                    sponge.add_block(lane, &message[(turn - first_turn) * function.rate..]);
                }
            }
            sponge.permute();
        }
        sponge
    }

    /// Calls `sink(first_word, block)` with each block of the first `word_count` words of output.
    /// Word `first_word + i` of a lane's output is `block[i][lane]`, in little-endian order.
    pub(crate) fn squeeze(&mut self, word_count: usize, mut sink: impl FnMut(usize, &[Words])) {
        let block_words = self.function.rate / WORD;
        for first_word in (0..word_count).step_by(block_words) {
            if first_word > 0 {
                self.permute();
            }
            let len = block_words.min(word_count - first_word);
            sink(first_word, &self.states.0[..len]);
        }
    }

    /// Adds the first block of `rest` to a lane, and pads it if it is the last.
    #[inline]
    fn add_block(&mut self, lane: usize, rest: &[u8]) {
        let Function { rate, suffix } = self.function;
        let block = &rest[..rest.len().min(rate)];
        let (whole_words, tail) = block.as_chunks::<WORD>();
        for (words, bytes) in self.states.0.iter_mut().zip(whole_words) {
            words[lane] ^= u64::from_le_bytes(*bytes);
        }
        if block.len() < rate {
            let mut last_word = u64::from(suffix);
            for &byte in tail.iter().rev() {
                last_word = (last_word << 8) | u64::from(byte);
            }
            self.states.0[whole_words.len()][lane] ^= last_word;
            // The padding ends with the top bit of the block.
            self.states.0[rate / WORD - 1][lane] ^= 1 << 63;
        }
    }

    fn permute(&mut self) {
        (self.permutation.permute)(&mut self.states, self.used_lanes);
    }
}
