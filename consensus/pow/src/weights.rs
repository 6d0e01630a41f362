//! Derives weights from an epoch's seed, several rows at once.

use std::ops::Range;

use rayon::prelude::*;

use crate::hashes::weight_message;
use crate::{Profile, operand, sponge};

/// Rows that one task derives.
const ROWS_PER_TASK: usize = 64;

/// A layer's weights in row-major order, `[outputs][inputs]`, derived on the current rayon pool.
///
/// # Panics
/// If the profile has no such layer.
pub fn layer_weights(profile: Profile, seed: [u8; 32], layer: usize) -> Vec<i8> {
    let shape = profile.layers().nth(layer).expect("the profile has this layer");
    let mut weights = vec![0; shape.outputs * shape.inputs];
    weights.par_chunks_mut(ROWS_PER_TASK * shape.inputs).enumerate().for_each(|(task, rows)| {
        let first = task * ROWS_PER_TASK;
        let mut bytes = vec![0; rows.len()];
        row_bytes(&seed, layer, first..first + rows.len() / shape.inputs, &mut bytes);
        for (weight, byte) in rows.iter_mut().zip(bytes) {
            *weight = operand(byte);
        }
    });
    weights
}

/// Fills `out` with the bytes whose operands are the given rows of a layer, one after another.
pub(crate) fn row_bytes(seed: &[u8; 32], layer: usize, rows: Range<usize>, out: &mut [u8]) {
    let messages: Vec<_> = rows.map(|row| weight_message(seed, layer, row)).collect();
    sponge::shake256_into(&messages, out);
}
