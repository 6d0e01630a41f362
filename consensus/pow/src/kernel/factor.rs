//! The attempts' side of each product, gathered once and then shared by every thread.

use super::simd::Simd;
use super::strassen::{Product, Scheme, add_bytes};
use super::winograd;
use crate::buffer::LINE;

/// Columns in a strip. Every width of a known profile is a multiple of it.
pub(crate) const STRIP: usize = 64;

/// The factors of every product of a scheme, one after another.
pub(crate) struct Factors<'a> {
    pub(crate) scheme: &'static Scheme,
    /// Rows in each factor.
    pub(crate) rows: usize,
    /// Operands in each row.
    pub(crate) depth: usize,
    pub(crate) bytes: &'a [u8],
}

impl Factors<'_> {
    /// Bytes from one row to the next. The extra line starts with the [`row_excess`], and it
    /// keeps the rows of a tile out of each other's cache sets.
    pub(crate) const fn stride(depth: usize) -> usize {
        depth + LINE
    }

    /// The rows of one product.
    #[inline(always)]
    pub(super) fn of_product(&self, product: usize) -> &[u8] {
        let len = self.rows * Self::stride(self.depth);
        &self.bytes[product * len..][..len]
    }
}

/// What must be subtracted from every sum of a row of a factor. In a plain row that is the weights'
/// offset times the total of the inputs.
#[inline(always)]
pub(super) fn row_excess(row: &[u8]) -> i32 {
    i32::from_ne_bytes(row[row.len() - LINE..].as_chunks().0[0])
}

/// Room for consecutive rows of one factor: each is `depth` operands and then their excess.
pub(crate) struct Factor<'a> {
    /// Rows in the whole factor.
    pub(crate) rows: usize,
    /// Which of them `bytes` starts with.
    pub(crate) first_row: usize,
    pub(crate) depth: usize,
    pub(crate) bytes: &'a mut [u8],
}

impl Factor<'_> {
    /// See [`Kernel::gather`](super::Kernel::gather).
    #[inline(always)]
    pub(super) fn gather<S: Simd>(self, strips: &[u8], split: usize, product: &Product) {
        let strips = strips.as_chunks::<STRIP>().0;
        let strips_per_part = self.depth / STRIP;
        let strip_rows = self.rows * split;
        let stride = Factors::stride(self.depth);
        // Strip by strip, as the rows of a strip lie side by side.
        for strip in 0..strips_per_part {
            for (row, bytes) in (self.first_row..).zip(self.bytes.chunks_exact_mut(stride)) {
                let mut sum = [0; STRIP];
                for term in &product.inputs {
                    let strip = term.column * strips_per_part + strip;
                    let part = &strips[strip * strip_rows + term.row * self.rows + row];
                    add_bytes(&mut sum, part, term.negative);
                }
                bytes.as_chunks_mut().0[strip] = sum;
            }
        }
        let paired_rows = winograd::paired_rows::<S>(product, self.rows);
        for (row, bytes) in (self.first_row..).zip(self.bytes.chunks_exact_mut(stride)) {
            let (operands, extra_line) = bytes.split_at_mut(self.depth);
            let excess = if row < paired_rows {
                winograd::prepare_row::<S>(operands)
            } else {
                i32::from(S::OFFSET) * total(operands)
            };
            extra_line[..4].copy_from_slice(&excess.to_ne_bytes());
        }
    }
}

/// The total of signed bytes. They are summed as unsigned ones, which x86 does in one instruction.
#[inline(always)]
fn total(operands: &[u8]) -> i32 {
    let raised: i32 = operands.iter().map(|&byte| i32::from(byte ^ 128)).sum();
    raised - 128 * operands.len() as i32
}
