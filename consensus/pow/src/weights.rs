//! Derives weights from an epoch's seed, several rows at once.

use rayon::prelude::*;

use crate::hashes::weight_message;
use crate::sponge::{self, LANES, SHAKE256};
use crate::{Profile, operand};

/// A layer's weights in row-major order, `[outputs][inputs]`, derived on the current rayon pool.
///
/// # Panics
/// If the profile has no such layer.
pub fn layer_weights(profile: Profile, seed: [u8; 32], layer: usize) -> Vec<i8> {
    let shape = profile.layers().nth(layer).expect("the profile has this layer");
    let mut weights = vec![0; shape.outputs * shape.inputs];
    weights.par_chunks_mut(LANES * shape.inputs).enumerate().for_each(|(group, rows)| {
        let mut messages = row_messages(&seed, layer, group * LANES);
        messages.truncate(rows.len() / shape.inputs);
        sponge::hash_each(SHAKE256, &messages, shape.inputs, |row, bytes| {
            for (weight, &byte) in rows[row * shape.inputs..].iter_mut().zip(bytes) {
                *weight = operand(byte);
            }
        });
    });
    weights
}

/// The messages of [`LANES`] consecutive rows of a layer.
pub(crate) fn row_messages(seed: &[u8; 32], layer: usize, first_row: usize) -> Vec<Vec<u8>> {
    (first_row..first_row + LANES).map(|row| weight_message(seed, layer, row)).collect()
}
