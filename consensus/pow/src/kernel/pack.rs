//! From SHAKE output to a panel of weights.
//!
//! The sponge gives the same word of eight rows side by side. A word is two steps of its row, so
//! the low halves of the eight words belong together in one step of the panel, and the high halves
//! in the next.

use super::simd::{STEP, Simd};
use crate::operand;
use crate::sponge::{LANES, WORD, Words};

/// See [`Kernel::pack`](super::Kernel::pack).
#[inline(always)]
pub(super) fn pack<S: Simd>(simd: S, block: &[Words], first_output: usize, steps: &mut [u8]) {
    let step_len = S::WIDTH * STEP;
    let block_len = block.len() * WORD * S::WIDTH;
    for (words, two_steps) in block.iter().zip(steps.chunks_exact_mut(2 * step_len)) {
        for (half, step) in simd.split_words(words).iter().zip(two_steps.chunks_exact_mut(step_len))
        {
            let weights = &mut step[first_output * STEP..][..LANES * STEP];
            // The next block's place then arrives from memory while that block is computed.
            simd.prefetch(weights.as_ptr().wrapping_add(block_len));
            for (weight, &byte) in weights.iter_mut().zip(half) {
                *weight = S::OFFSET.wrapping_add_signed(operand(byte));
            }
        }
    }
}
