//! From SHAKE output to a panel of weights.

use super::simd::{STEP, Simd};
use crate::buffer::LINE;
use crate::operand;

/// See [`Kernel::pack`](super::Kernel::pack).
#[inline(always)]
pub(super) fn pack<S: Simd>(rows: &[u8], panel: &mut [u8]) {
    let lines = rows.as_chunks::<LINE>().0;
    let lines_per_row = lines.len() / S::WIDTH;
    for (line, steps) in panel.chunks_exact_mut(S::WIDTH * LINE).enumerate() {
        let quads = steps.as_chunks_mut::<STEP>().0;
        for output in 0..S::WIDTH {
            let source = lines[output * lines_per_row + line].as_chunks().0;
            for (step, quad) in source.iter().enumerate() {
                quads[step * S::WIDTH + output] = *quad;
            }
        }
    }
    for byte in panel {
        *byte = S::OFFSET.wrapping_add_signed(operand(*byte));
    }
}
