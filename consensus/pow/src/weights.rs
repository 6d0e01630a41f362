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
        derive_rows(&seed, layer, first..first + rows.len() / shape.inputs, rows);
    });
    weights
}

/// Fills `out` with the given rows of a layer, one after another.
pub(crate) fn derive_rows(seed: &[u8; 32], layer: usize, rows: Range<usize>, out: &mut [i8]) {
    let messages: Vec<_> = rows.map(|row| weight_message(seed, layer, row)).collect();
    expand_operands(&messages, out);
}

/// Splits `out` evenly among the messages and fills each part with that message's operands.
pub(crate) fn expand_operands(messages: &[Vec<u8>], out: &mut [i8]) {
    let len = out.len() / messages.len();
    sponge::shake256_each(messages, len, |index, bytes| {
        for (value, &byte) in out[index * len..].iter_mut().zip(bytes) {
            *value = operand(byte);
        }
    });
}
