//! From SHAKE output to a panel of weights.

use super::simd::{STEP, Simd, Square};
use crate::operand;

/// See [`Kernel::pack`](super::Kernel::pack).
#[inline(always)]
pub(super) fn pack<S: Simd>(simd: S, rows: &[u8], panel: &mut [u8]) {
    // A run is one side of a square: eight steps of a row, or eight outputs of a step.
    let runs = rows.as_chunks::<STEP>().0.as_chunks().0;
    let runs_per_row = runs.len() / S::WIDTH;
    let runs_per_step = S::WIDTH / 8;
    for (run, steps) in panel.chunks_exact_mut(8 * S::WIDTH * STEP).enumerate() {
        let out = steps.as_chunks_mut().0.as_chunks_mut().0;
        for outputs in 0..runs_per_step {
            let mut square = Square::default();
            for (row, slot) in square.iter_mut().enumerate() {
                *slot = runs[(outputs * 8 + row) * runs_per_row + run];
            }
            for (step, column) in simd.transpose(square).into_iter().enumerate() {
                out[step * runs_per_step + outputs] = column;
            }
        }
    }
    for byte in panel {
        *byte = S::OFFSET.wrapping_add_signed(operand(*byte));
    }
}
