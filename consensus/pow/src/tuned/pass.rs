//! Takes a bounded number of attempts through every layer.

use rayon::prelude::*;

use super::layer::Layer;
use crate::buffer::Buffer;
use crate::kernel::{STRIP, Scheme};
use crate::sponge::{self, SHAKE256};
use crate::{Attempt, operand};

/// Attempts that one task hashes, on the way in and on the way out.
const HASHED_PER_TASK: usize = 64;

/// The digests of at least one attempt, with `square` as the scheme of the square layers.
pub(super) fn digests(
    layers: &[Layer],
    square: &'static Scheme,
    attempts: &[Attempt],
) -> Vec<[u8; 32]> {
    let scheme = |layer: &Layer| {
        if layer.shape.inputs == layer.shape.outputs { square } else { Scheme::with_levels(0) }
    };
    // Rows beyond the attempts start as zeros, and their results are dropped.
    let rows = attempts.len().next_multiple_of(square.split);
    let mut strips_len = 0;
    let mut scratch_len = 0;
    for layer in layers {
        strips_len = strips_len.max(rows * layer.shape.inputs);
        scratch_len = scratch_len.max(layer.scratch_len(scheme(layer), rows));
    }
    let mut buffer = Buffer::zeroed(strips_len + scratch_len);
    let (strips, scratch) = buffer.split_at_mut(strips_len);

    write_inputs(attempts, strips);
    let mut sums = Vec::new();
    for layer in layers {
        // The factors are a copy, so the outputs can take the place of the inputs.
        let factors = layer.factors(scheme(layer), &strips[..rows * layer.shape.inputs], scratch);
        let outputs = rows * layer.shape.outputs;
        if let Some(shift) = layer.shape.shift {
            layer.hidden(&factors, shift, &mut strips[..outputs]);
        } else {
            sums.resize(outputs, 0);
            layer.last(&factors, &mut sums);
        }
    }

    let lines = sums.as_chunks::<STRIP>().0;
    let digest = |(row, attempt): (usize, &Attempt)| {
        let sums: Vec<_> = lines[row..].iter().step_by(rows).copied().collect();
        attempt.digest_of(sums.as_flattened())
    };
    attempts.par_iter().enumerate().with_min_len(HASHED_PER_TASK).map(digest).collect()
}

/// Writes the first layer's inputs, which in every known profile are one strip wide.
fn write_inputs(attempts: &[Attempt], strip: &mut [u8]) {
    let tasks = attempts.par_chunks(HASHED_PER_TASK);
    tasks.zip(strip.par_chunks_mut(HASHED_PER_TASK * STRIP)).for_each(|(attempts, lines)| {
        let messages: Vec<_> = attempts.iter().map(Attempt::input_message).collect();
        sponge::hash_each(SHAKE256, &messages, STRIP, |row, bytes| {
            for (input, &byte) in lines[row * STRIP..].iter_mut().zip(bytes) {
                *input = operand(byte).cast_unsigned();
            }
        });
    });
}
