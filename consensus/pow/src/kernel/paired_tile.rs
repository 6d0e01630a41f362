//! The innermost loop of [Winograd's inner product](super::winograd).

use super::factor::{Factors, row_excess};
use super::simd::{GROUP_LEN, GROUP_STEPS, Group, MAX_WIDTH, STEP, Simd};
use super::tile::prefetch_targets;
use super::winograd::{PAIRED_TILE_ROWS as ROWS, ZERO_INPUTS};
use crate::buffer::LINE;

/// Like [`tile::sweep`](super::tile::sweep), for whole tiles of rows that are in paired form.
#[inline(always)]
pub(super) fn sweep<S: Simd>(
    simd: S,
    factor: &[u8],
    panel: &[u8],
    upcoming: &[&[u8]],
    sink: &mut impl FnMut(usize, &[i32]),
) {
    let stride = Factors::stride(panel.len() / S::WIDTH);
    let output_excess = output_excess(simd, panel);
    let tiles = factor.chunks_exact(ROWS * stride).enumerate();
    for ((index, rows), ahead) in tiles.zip(prefetch_targets::<S>(upcoming, panel)) {
        for (row, sums) in tile(simd, rows, panel, ahead).into_iter().enumerate() {
            let row_excess = row_excess(&rows[row * stride..][..stride]);
            let mut sums = simd.finish::<true>(sums);
            for (sum, output_excess) in sums.iter_mut().zip(&output_excess) {
                *sum -= row_excess + output_excess;
            }
            sink(index * ROWS + row, &sums[..S::WIDTH]);
        }
    }
}

/// The excess of each output of a panel, which is what its pairs give for inputs of zero.
#[inline(always)]
fn output_excess<S: Simd>(simd: S, panel: &[u8]) -> [i32; MAX_WIDTH] {
    let zeros = [&[ZERO_INPUTS[0]; STEP], &[ZERO_INPUTS[1]; STEP]];
    let mut sums = simd.zero();
    for triple in panel.chunks_exact(3 * GROUP_LEN * S::WIDTH) {
        for step in 0..GROUP_STEPS {
            let weights = [load(simd, triple, 0, step), load(simd, triple, 1, step)];
            sums = simd.multiply_add_pair(sums, weights, zeros);
        }
    }
    simd.finish::<true>(sums)
}

#[inline(always)]
fn tile<S: Simd>(simd: S, rows: &[u8], panel: &[u8], ahead: *const u8) -> [S::Sums; ROWS] {
    let group_len = GROUP_LEN * S::WIDTH;
    let groups = panel.len() / group_len;
    let triples = groups / 3;
    let stride = Factors::stride(groups * GROUP_LEN);
    // The steps after the last triple.
    let last_steps = groups % 3 * GROUP_STEPS;
    // Slices of one known length need no bounds checks in the loops.
    let mut inputs: [&[[Group; 3]]; ROWS] = [&[]; ROWS];
    let mut last_inputs: [&[[u8; STEP]]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        let steps = rows[row * stride..].as_chunks::<STEP>().0;
        inputs[row] = &steps.as_chunks().0.as_chunks().0[..triples];
        last_inputs[row] = &steps[3 * triples * GROUP_STEPS..][..last_steps];
    }

    let mut sums = [simd.zero(); ROWS];
    for (triple, weights) in (0..triples).zip(panel.chunks_exact(3 * group_len)) {
        // As in the plain tile: the coming weights, and the rows of the next tile.
        for group in 3 * triple..3 * triple + 3 {
            simd.prefetch(ahead.wrapping_add(group * LINE));
            let next = rows.as_ptr().wrapping_add(ROWS * (stride + group * GROUP_LEN));
            simd.prefetch_now(next);
            simd.prefetch_now(next.wrapping_add(LINE));
        }
        // Spelled out, because the compiler declines to unroll a body of this size.
        pair_and_plain_step::<S, 0>(simd, &mut sums, &inputs, triple, weights);
        pair_and_plain_step::<S, 1>(simd, &mut sums, &inputs, triple, weights);
        pair_and_plain_step::<S, 2>(simd, &mut sums, &inputs, triple, weights);
        pair_and_plain_step::<S, 3>(simd, &mut sums, &inputs, triple, weights);
    }
    let last_weights = panel[3 * triples * group_len..].chunks_exact(S::WIDTH * STEP);
    for (step, weights) in (0..last_steps).zip(last_weights) {
        let weights = simd.load(weights);
        for (sums, inputs) in sums.iter_mut().zip(&last_inputs) {
            *sums = simd.multiply_add::<true>(*sums, weights, &inputs[step]);
        }
    }
    sums
}

/// Takes step `INDEX` of each group of a triple.
#[inline(always)]
fn pair_and_plain_step<S: Simd, const INDEX: usize>(
    simd: S,
    sums: &mut [S::Sums; ROWS],
    inputs: &[&[[Group; 3]]; ROWS],
    triple: usize,
    weights: &[u8],
) {
    let pair_weights = [load(simd, weights, 0, INDEX), load(simd, weights, 1, INDEX)];
    let plain_weights = load(simd, weights, 2, INDEX);
    for (sums, inputs) in sums.iter_mut().zip(inputs) {
        let [a, b, plain] = &inputs[triple];
        *sums = simd.multiply_add::<true>(*sums, plain_weights, &plain[INDEX]);
        *sums = simd.multiply_add_pair(*sums, pair_weights, [&a[INDEX], &b[INDEX]]);
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, weights: &[u8], group: usize, step: usize) -> S::Weights {
    simd.load(&weights[(group * GROUP_STEPS + step) * S::WIDTH * STEP..])
}
