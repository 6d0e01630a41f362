//! The innermost loop: a few rows times one panel, with every sum in a register.

use std::iter::repeat;

use super::factor::{Factors, row_excess};
use super::simd::{GROUP_LEN, Group, MAX_WIDTH, STEP, Simd};
use crate::buffer::LINE;

/// Rows in a full tile: 12 accumulators of the 16 registers of AVX2, or 24 of the 32 of NEON.
const TILE_ROWS: usize = 6;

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
    let stride = Factors::stride(panel.len() / S::WIDTH);
    let tiles = factor.chunks(TILE_ROWS * stride).enumerate();
    for ((index, rows), ahead) in tiles.zip(prefetch_targets::<S>(upcoming, panel)) {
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

/// Where each tile in turn starts to prefetch, at one line for each group. Once `upcoming` is used
/// up, that is the panel itself, which is in the cache already.
#[inline(always)]
pub(super) fn prefetch_targets<S: Simd>(
    upcoming: &[&[u8]],
    panel: &[u8],
) -> impl Iterator<Item = *const u8> {
    let bytes_per_tile = panel.len() / (GROUP_LEN * S::WIDTH) * LINE;
    let parts = upcoming.iter().flat_map(move |bytes| bytes.chunks(bytes_per_tile));
    parts.map(<[u8]>::as_ptr).chain(repeat(panel.as_ptr()))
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
    let group_len = GROUP_LEN * S::WIDTH;
    let groups = panel.len() / group_len;
    let stride = Factors::stride(groups * GROUP_LEN);
    let mut inputs: [&[Group]; ROWS] = [&[]; ROWS];
    for (row, inputs) in inputs.iter_mut().enumerate() {
        *inputs = &rows[row * stride..].as_chunks().0.as_chunks().0[..groups];
    }

    let mut sums = [simd.zero(); ROWS];
    for (group, steps) in (0..groups).zip(panel.chunks_exact(group_len)) {
        simd.prefetch(ahead.wrapping_add(group * LINE));
        // The rows of the next tile follow these. Without this, each new line of them is waited for.
        let next = rows.as_ptr().wrapping_add(ROWS * (stride + group * GROUP_LEN));
        simd.prefetch_now(next);
        simd.prefetch_now(next.wrapping_add(LINE));
        // Spelled out, because the compiler declines to unroll a body of this size.
        step::<S, WIDE, ROWS, 0>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 1>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 2>(simd, &mut sums, &inputs, group, steps);
        step::<S, WIDE, ROWS, 3>(simd, &mut sums, &inputs, group, steps);
    }

    for (row, sums) in sums.into_iter().enumerate() {
        let excess = row_excess(&rows[row * stride..][..stride]);
        let mut sums: [i32; MAX_WIDTH] = simd.finish::<WIDE>(sums);
        for sum in &mut sums {
            *sum = sum.wrapping_sub(excess);
        }
        sink(first_row + row, &sums[..S::WIDTH]);
    }
}

#[inline(always)]
fn step<S: Simd, const WIDE: bool, const ROWS: usize, const INDEX: usize>(
    simd: S,
    sums: &mut [S::Sums; ROWS],
    inputs: &[&[Group]; ROWS],
    group: usize,
    steps: &[u8],
) {
    let weights = simd.load(&steps[INDEX * S::WIDTH * STEP..]);
    for (sums, inputs) in sums.iter_mut().zip(inputs) {
        *sums = simd.multiply_add::<WIDE>(*sums, weights, &inputs[group][INDEX]);
    }
}
