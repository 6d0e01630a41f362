//! Winograd's inner product, which trades multiplications for additions.
//!
//! For the weights `w` and the inputs `x` of two steps `a` and `b`,
//!
//! ```text
//! (w_a + x_b) · (w_b + x_a)  =  w_a · x_a  +  w_b · x_b  +  w_a · w_b  +  x_b · x_a
//! ```
//!
//! The first two terms are the wanted ones. The third depends on the output alone and the fourth on
//! the row alone, so each is computed once and subtracted as an *excess*. A pair of steps thus
//! takes two additions and one multiplication. Where only two of four vector units can multiply,
//! one pair and one plain step keep all four busy. So a row is taken in *triples* of groups: the
//! steps of the first group are paired with those of the second, and the third group is plain. So
//! are the one or two groups that are left at the end.
//!
//! The instruction wants one side unsigned and the other signed, and every weight is stored plus
//! 64. So `x_a` is stored less 64 and `x_b` plus 64, which makes the two sides `w_a + x_b + 128`
//! and `w_b + x_a`.

use super::simd::{GROUP_LEN, Simd};
use super::strassen::Product;

/// Rows in a tile: 16 accumulators, beside the 6 vectors of weights of a pair and a plain step.
pub(super) const PAIRED_TILE_ROWS: usize = 8;

/// With fewer rows in a factor, computing the outputs' excess takes much of the gain.
pub(crate) const MIN_PAIRED_ROWS: usize = 32;

/// What is stored for inputs of zero, in steps `a` and `b`.
pub(super) const ZERO_INPUTS: [u8; 2] = [64_u8.wrapping_neg(), 64];

/// The greatest size of an operand.
const MAX_OPERAND: usize = 16;

/// How many of the rows of a factor, from the first, are multiplied in pairs of steps.
#[inline(always)]
pub(super) fn paired_rows<S: Simd>(product: &Product, rows: usize) -> usize {
    // Nine of the 49 products of two levels of Strassen have four terms on each side.
    let greatest_sum = MAX_OPERAND * (product.inputs.len() + product.weights.len());
    let sum_fits_a_byte = greatest_sum <= i8::MAX as usize;
    if S::WINOGRAD && sum_fits_a_byte && rows >= MIN_PAIRED_ROWS {
        rows - rows % PAIRED_TILE_ROWS
    } else {
        0
    }
}

/// Puts a row of inputs in the form that a paired tile reads, and returns the row's excess.
#[inline(always)]
pub(super) fn prepare_row<S: Simd>(row: &mut [u8]) -> i32 {
    const { assert!(!S::WINOGRAD || S::OFFSET == 64) };
    let value = |byte: u8| i32::from(byte.cast_signed());
    let offset = i32::from(S::OFFSET);

    let groups = row.as_chunks_mut::<GROUP_LEN>().0;
    let (triples, rest) = groups.as_chunks_mut::<3>();
    // One sum for each place in a group, so that the loop becomes vector code.
    let mut excess = [0; GROUP_LEN];
    for [a, b, plain] in triples {
        for place in 0..GROUP_LEN {
            excess[place] += (value(b[place]) + 128) * value(a[place]);
            excess[place] += offset * value(plain[place]);
            a[place] = a[place].wrapping_add(ZERO_INPUTS[0]);
            b[place] = b[place].wrapping_add(ZERO_INPUTS[1]);
        }
    }
    for plain in rest {
        for place in 0..GROUP_LEN {
            excess[place] += offset * value(plain[place]);
        }
    }
    excess.iter().sum()
}
