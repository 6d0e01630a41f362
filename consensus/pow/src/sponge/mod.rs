//! SHAKE and SHA3 of many messages, several at a time in the lanes of the CPU's vectors.
//!
//! Messages may have any length. Neighbours of similar length waste the fewest permutations.

#[cfg(target_arch = "x86_64")]
mod avx2;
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

/// The greatest [`Function::rate`].
const MAX_RATE: usize = SHAKE128.rate;

/// The permutations that this CPU can run, fastest first. The last runs anywhere.
fn permutations() -> impl Iterator<Item = Permutation> {
    let detected = [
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
    pub(crate) fn absorb(function: Function, messages: &[impl AsRef<[u8]>]) -> Self {
        let mut sponge = Self {
            states: States::default(),
            permutation: fastest_permutation(),
            function,
            used_lanes: messages.len(),
        };
        // The padding takes at least one byte.
        let block_count = |message: &[u8]| message.len() / function.rate + 1;
        let most_blocks = messages.iter().map(|message| block_count(message.as_ref())).max();
        // Shorter messages start later, so that all lanes finish together.
        for remaining in (1..=most_blocks.unwrap_or(0)).rev() {
            for (lane, message) in messages.iter().enumerate() {
                let message = message.as_ref();
                if let Some(block) = block_count(message).checked_sub(remaining) {
                    sponge.add_block(lane, message, block);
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

    /// Adds block number `block` of the padded message to a lane.
    fn add_block(&mut self, lane: usize, message: &[u8], block: usize) {
        let Function { rate, suffix } = self.function;
        // A lane that starts late has been permuted with the others.
        if block == 0 {
            for words in &mut self.states.0 {
                words[lane] = 0;
            }
        }
        let rest = &message[block * rate..];
        let mut padded = [0; MAX_RATE];
        let bytes = if rest.len() >= rate {
            &rest[..rate]
        } else {
            padded[..rest.len()].copy_from_slice(rest);
            padded[rest.len()] = suffix;
            padded[rate - 1] |= 0x80;
            &padded[..rate]
        };
        for (words, bytes) in self.states.0.iter_mut().zip(bytes.as_chunks().0) {
            words[lane] ^= u64::from_le_bytes(*bytes);
        }
    }

    fn permute(&mut self) {
        (self.permutation.permute)(&mut self.states, self.used_lanes);
    }
}
