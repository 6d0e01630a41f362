//! SHAKE and SHA3 of many messages, as many at once as the CPU has Keccak lanes (four on AVX2).
//!
//! Messages may have any length. Neighbours of similar length waste the fewest permutations.

#[cfg(target_arch = "x86_64")]
mod avx2;

use keccak::{Backend, BackendClosure, ParState1600, State1600};

#[cfg(target_arch = "x86_64")]
use avx2::with_backend;

#[cfg(not(target_arch = "x86_64"))]
fn with_backend(work: impl BackendClosure) {
    keccak::Keccak::new().with_backend(work);
}

/// Calls `sink(index, output)` with `out_len` bytes of SHAKE128 for each message, in order.
pub fn shake128_each(
    messages: &[impl AsRef<[u8]>],
    out_len: usize,
    sink: impl FnMut(usize, &[u8]),
) {
    with_backend(Sponge::<_, _, 168, 0x1f> { messages, out_len, sink });
}

/// Splits `out` evenly among one or more messages, and fills each part with its SHAKE256.
pub(crate) fn shake256_into(messages: &[impl AsRef<[u8]>], out: &mut [u8]) {
    let out_len = out.len() / messages.len();
    let sink =
        |index: usize, bytes: &[u8]| out[index * out_len..][..out_len].copy_from_slice(bytes);
    with_backend(Sponge::<_, _, 136, 0x1f> { messages, out_len, sink });
}

/// The SHA3-256 of each message.
pub fn sha3_256_each(messages: &[impl AsRef<[u8]>]) -> Vec<[u8; 32]> {
    let mut hashes = vec![[0; 32]; messages.len()];
    let sink = |index: usize, hash: &[u8]| hashes[index].copy_from_slice(hash);
    with_backend(Sponge::<_, _, 136, 0x06> { messages, out_len: 32, sink });
    hashes
}

/// A sponge that moves `RATE` bytes a permutation and ends each message with the byte `SUFFIX`.
struct Sponge<'a, M, S, const RATE: usize, const SUFFIX: u8> {
    messages: &'a [M],
    out_len: usize,
    sink: S,
}

impl<M: AsRef<[u8]>, S: FnMut(usize, &[u8]), const RATE: usize, const SUFFIX: u8> BackendClosure
    for Sponge<'_, M, S, RATE, SUFFIX>
{
    #[inline(always)]
    fn call_once<B: Backend>(mut self) {
        let mut states = ParState1600::<B>::default();
        let lanes = states.len();
        let out_blocks = self.out_len.div_ceil(RATE).max(1);
        let mut outputs = vec![[0; RATE]; lanes * out_blocks];
        let blocks = |message: &M| message.as_ref().len() / RATE + 1;

        for (group, messages) in self.messages.chunks(lanes).enumerate() {
            let permute = |states: &mut ParState1600<B>| match messages.len() {
                1 => B::get_f1600()(&mut states[0]),
                _ => B::get_par_f1600()(states),
            };
            // Shorter messages start later, so that all lanes finish absorbing together.
            for remaining in (1..=messages.iter().map(blocks).max().unwrap_or(0)).rev() {
                for (state, message) in states.iter_mut().zip(messages) {
                    if let Some(block) = blocks(message).checked_sub(remaining) {
                        absorb::<RATE, SUFFIX>(state, message.as_ref(), block);
                    }
                }
                permute(&mut states);
            }
            for block in 0..out_blocks {
                if block > 0 {
                    permute(&mut states);
                }
                for (state, output) in states.iter().zip(outputs.chunks_mut(out_blocks)) {
                    for (bytes, word) in output[block].as_chunks_mut().0.iter_mut().zip(state) {
                        *bytes = word.to_le_bytes();
                    }
                }
            }
            for (lane, output) in outputs.chunks(out_blocks).take(messages.len()).enumerate() {
                (self.sink)(group * lanes + lane, &output.as_flattened()[..self.out_len]);
            }
        }
    }
}

/// Adds block number `block` of the padded message to the state, which block 0 clears first.
#[inline(always)]
fn absorb<const RATE: usize, const SUFFIX: u8>(
    state: &mut State1600,
    message: &[u8],
    block: usize,
) {
    if block == 0 {
        state.fill(0);
    }
    let rest = &message[block * RATE..];
    let mut bytes = [0; RATE];
    if let Some(whole) = rest.first_chunk() {
        bytes = *whole;
    } else {
        bytes[..rest.len()].copy_from_slice(rest);
        bytes[rest.len()] = SUFFIX;
        bytes[RATE - 1] |= 0x80;
    }
    for (word, bytes) in state.iter_mut().zip(bytes.as_chunks().0) {
        *word ^= u64::from_le_bytes(*bytes);
    }
}
