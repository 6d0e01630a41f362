//! One thread's share of a layer: every row, times a few panels.

use super::simd::Simd;
use super::strassen::{MAX_SPLIT, Term, add_bytes};
use super::{Factors, STRIP, paired_tile, tile, winograd};
use crate::buffer::Buffer;

/// See [`Kernel::hidden`](super::Kernel::hidden).
///
/// Requantization reads no bit above the tenth, so all sums wrap at 16 bits.
#[inline(always)]
pub(super) fn hidden<S: Simd>(
    simd: S,
    factors: &Factors<'_>,
    panels: &[u8],
    shift: u32,
    strips: &mut [u8],
) {
    let Factors { scheme, rows, depth, .. } = *factors;
    // A piece is as much of a panel as one product spans.
    let piece_len = depth * S::WIDTH;
    let panels_per_part = panels.len() / (piece_len * scheme.split * scheme.split);
    let piece = |term: &Term, panel: usize| {
        let panel = term.column * panels_per_part + panel;
        &panels[(panel * scheme.split + term.row) * piece_len..][..piece_len]
    };
    // A job is one product with one panel.
    let jobs = scheme.products.len() * panels_per_part;
    let job = |job: usize| (job / panels_per_part, job % panels_per_part);

    let mut combined = Buffer::zeroed(if scheme.split > 1 { piece_len } else { 0 });
    // The sums of one job.
    let mut partial = vec![0_i16; rows * S::WIDTH];
    // The sums of all jobs, laid out as [panel][row][output in panel].
    let mut sums = vec![0_i16; strips.len()];
    for index in 0..jobs {
        let mut upcoming = [&[][..]; MAX_SPLIT];
        if index + 1 < jobs {
            let (product, panel) = job(index + 1);
            for (slot, term) in upcoming.iter_mut().zip(&scheme.products[product].weights) {
                *slot = piece(term, panel);
            }
        }

        let (product, panel) = job(index);
        let weights = match scheme.products[product].weights.as_slice() {
            [term] => piece(term, panel),
            terms => combine::<S>(terms, |term| piece(term, panel), &mut combined),
        };
        sweep::<S, false>(
            simd,
            factors,
            product,
            weights,
            &upcoming,
            #[inline(always)]
            |row, sums| {
                for (partial, &sum) in partial[row * S::WIDTH..][..S::WIDTH].iter_mut().zip(sums) {
                    *partial = sum as i16;
                }
            },
        );
        for term in &scheme.products[product].outputs {
            let part = (term.column * panels_per_part + panel) * scheme.split + term.row;
            let sign = if term.negative { -1 } else { 1 };
            for (sum, &partial) in sums[part * partial.len()..].iter_mut().zip(&partial) {
                *sum = sum.wrapping_add(partial.wrapping_mul(sign));
            }
        }
    }
    requantize(simd, &sums, rows * scheme.split, shift, strips);
}

/// Multiplies the factor of one product by a panel, and calls `sink(row, sums)` for each row.
#[inline(always)]
fn sweep<S: Simd, const WIDE: bool>(
    simd: S,
    factors: &Factors<'_>,
    product: usize,
    panel: &[u8],
    upcoming: &[&[u8]],
    mut sink: impl FnMut(usize, &[i32]),
) {
    let paired_rows = winograd::paired_rows::<S>(&factors.scheme.products[product], factors.rows);
    let paired_len = paired_rows * Factors::stride(factors.depth);
    let (paired, plain) = factors.of_product(product).split_at(paired_len);
    if paired_rows > 0 {
        paired_tile::sweep(simd, paired, panel, upcoming, &mut sink);
    }
    tile::sweep::<S, WIDE>(
        simd,
        plain,
        panel,
        upcoming,
        #[inline(always)]
        |row, sums| sink(paired_rows + row, sums),
    );
}

/// The signed sum of pieces of weights, carrying the offset once.
#[inline(always)]
fn combine<'a, 'b, S: Simd>(
    terms: &[Term],
    piece: impl Fn(&Term) -> &'a [u8],
    out: &'b mut [u8],
) -> &'b [u8] {
    /// Bytes summed at a time, in registers.
    const RUN: usize = 256;

    let mut start = S::OFFSET;
    let mut pieces = [(&[][..], false); MAX_SPLIT];
    for (slot, term) in pieces.iter_mut().zip(terms) {
        *slot = (piece(term).as_chunks::<RUN>().0, term.negative);
        // Each piece brings an offset of its own, which is taken out here.
        if term.negative {
            start = start.wrapping_add(S::OFFSET);
        } else {
            start = start.wrapping_sub(S::OFFSET);
        }
    }
    for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let mut sum = [start; RUN];
        for &(piece, negative) in &pieces[..terms.len()] {
            add_bytes(&mut sum, &piece[index], negative);
        }
        *out = sum;
    }
    out
}

#[inline(always)]
fn requantize<S: Simd>(simd: S, sums: &[i16], rows: usize, shift: u32, strips: &mut [u8]) {
    for (panel, sums) in sums.chunks_exact(rows * S::WIDTH).enumerate() {
        let strip = panel * S::WIDTH / STRIP;
        let column = panel * S::WIDTH % STRIP;
        let lines = strips[strip * rows * STRIP..].as_chunks_mut::<STRIP>().0;
        for (line, sums) in lines.iter_mut().zip(sums.chunks_exact(S::WIDTH)) {
            for (out, sums) in line[column..].as_chunks_mut().0.iter_mut().zip(sums.as_chunks().0) {
                *out = simd.requantize(sums, shift);
            }
        }
    }
}

/// See [`Kernel::last`](super::Kernel::last).
#[inline(always)]
pub(super) fn last<S: Simd>(simd: S, factors: &Factors<'_>, panels: &[u8], strip: &mut [i32]) {
    let panel_len = factors.depth * S::WIDTH;
    for (index, panel) in panels.chunks_exact(panel_len).enumerate() {
        sweep::<S, true>(
            simd,
            factors,
            0,
            panel,
            &[&panels[(index + 1) * panel_len..]],
            #[inline(always)]
            |row, sums| strip[row * STRIP + index * S::WIDTH..][..S::WIDTH].copy_from_slice(sums),
        );
    }
}
