//! The innermost loop: a few rows times one panel, with every sum in a register.

use super::Factors;
use super::factor::row_total;
use super::simd::{MAX_WIDTH, STEP, Simd};
use crate::buffer::LINE;

/// Rows in a full tile: 12 accumulators of the 16 registers of AVX2, or 24 of the 32 of NEON.
const TILE_ROWS: usize = 6;

/// Steps between two prefetches.
const UNROLL: usize = 4;

/// Multiplies the rows of a factor by a panel, and calls `sink(row, sums)` for each.
///
/// Meanwhile it prefetches `upcoming`, as far as the work lasts, so that the weights needed next
/// arrive while these are being used.
#[inline(always)]
pub(super) fn sweep<S: Simd, const WIDE: bool>(
    simd: S,
    factor: &[u8],
    panel: &[u8],
    upcoming: &[&[u8]],
    mut sink: impl FnMut(usize, &[i32]),
) {
    let depth = panel.len() / S::WIDTH;
    let stride = Factors::stride(depth);
    let prefetched_per_tile = depth / (STEP * UNROLL) * LINE;
    let mut upcoming = upcoming.iter().flat_map(|bytes| bytes.chunks(prefetched_per_tile));
    for (index, rows) in factor.chunks(TILE_ROWS * stride).enumerate() {
        let ahead = upcoming.next().unwrap_or(panel).as_ptr();
        let first = index * TILE_ROWS;
        let sink = &mut sink;
        match rows.len() / stride {
            1 => tile::<S, WIDE, 1>(simd, rows, panel, ahead, first, sink),
            2 => tile::<S, WIDE, 2>(simd, rows, panel, ahead, first, sink),
            3 => tile::<S, WIDE, 3>(simd, rows, panel, ahead, first, sink),
            4 => tile::<S, WIDE, 4>(simd, rows, panel, ahead, first, sink),
            5 => tile::<S, WIDE, 5>(simd, rows, panel, ahead, first, sink),
            _ => tile::<S, WIDE, TILE_ROWS>(simd, rows, panel, ahead, first, sink),
        }
    }
}

#[inline(always)]
fn tile<S: Simd, const WIDE: bool, const ROWS: usize>(
    simd: S,
    rows: &[u8],
    panel: &[u8],
    ahead: *const u8,
    first_row: usize,
    sink: &mut impl FnMut(usize, &[i32]),
) {
    let group_len = S::WIDTH * STEP * UNROLL;
    let groups = panel.len() / group_len;
    let stride = Factors::stride(groups * STEP * UNROLL);
    let mut inputs: [&[[[u8; STEP]; UNROLL]]; ROWS] = [&[]; ROWS];
    for (row, inputs) in inputs.iter_mut().enumerate() {
        *inputs = &rows[row * stride..].as_chunks().0.as_chunks().0[..groups];
    }

    let mut sums = [simd.zero(); ROWS];
    for (group, steps) in (0..groups).zip(panel.chunks_exact(group_len)) {
        simd.prefetch(ahead.wrapping_add(group * LINE));
        // The rows of the next tile follow these. Without this, each new line of them is waited for.
        let next = rows.as_ptr().wrapping_add(ROWS * (stride + group * STEP * UNROLL));
        simd.prefetch_now(next);
        simd.prefetch_now(next.wrapping_add(LINE));
        // Spelled out, because the compiler declines to unroll a body of this size.
        step::<S, WIDE, ROWS, 0>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 1>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 2>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 3>(simd, &mut sums, &inputs, group, steps);
    }

    for (row, sums) in sums.into_iter().enumerate() {
        let excess = i32::from(S::OFFSET) * row_total(&rows[row * stride..][..stride]);
        let mut sums: [i32; MAX_WIDTH] = simd.finish::<WIDE>(sums);
        sums.iter_mut().for_each(|sum| *sum = sum.wrapping_sub(excess));
        sink(first_row + row, &sums[..S::WIDTH]);
    }
}

#[inline(always)]
fn step<S: Simd, const WIDE: bool, const ROWS: usize, const INDEX: usize>(
    simd: S,
    sums: &mut [S::Sums; ROWS],
    inputs: &[&[[[u8; STEP]; UNROLL]]; ROWS],
    group: usize,
    steps: &[u8],
) {
    let weights = simd.load(&steps[INDEX * S::WIDTH * STEP..]);
    for (sums, inputs) in sums.iter_mut().zip(inputs) {
        *sums = simd.multiply_add::<WIDE>(*sums, weights, &inputs[group][INDEX]);
    }
}
