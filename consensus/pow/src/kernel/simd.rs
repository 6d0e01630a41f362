//! What an instruction set must provide.

use crate::requant;
use crate::sponge::{LANES, Words};

/// Inputs that one step of a tile consumes.
pub(super) const STEP: usize = 4;

/// Steps in a group. A tile's loop takes a group at a time, and prefetches once for each.
pub(super) const GROUP_STEPS: usize = 4;

/// Inputs in a group.
pub(super) const GROUP_LEN: usize = GROUP_STEPS * STEP;

/// One group of a row's inputs.
pub(super) type Group = [[u8; STEP]; GROUP_STEPS];

/// The greatest [`Simd::WIDTH`].
pub(super) const MAX_WIDTH: usize = 32;

/// The low halves of eight words, and then their high halves. Each half is one step of a row.
pub(super) type WordHalves = [[u8; LANES * STEP]; 2];

/// Operations on one row of a tile. A value of the type proves that the CPU supports them.
///
/// With `WIDE` unset, sums only need their low 16 bits right. Operands are at most 64 in size,
/// being sums of up to four.
pub(super) trait Simd: Copy + Send + Sync {
    const NAME: &'static str;
    /// Outputs in a panel: 16 or 32.
    const WIDTH: usize;
    /// Added to every weight: 64 where the instruction wants one side unsigned, else 0.
    const OFFSET: u8;
    /// The numbers of rows from which one and two levels of Strassen pay.
    const STRASSEN_FROM: [usize; 2];
    /// Whether large batches use [Winograd's inner product](super::winograd).
    const WINOGRAD: bool = false;

    /// One step of a panel.
    type Weights: Copy;
    /// `WIDTH` running sums.
    type Sums: Copy;

    /// Calls `work` with the instruction set enabled for whatever is inlined into it.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;

    fn zero(self) -> Self::Sums;

    /// Reads the first `WIDTH * STEP` bytes.
    fn load(self, step: &[u8]) -> Self::Weights;

    /// Adds to each sum the dot product of its four weights with the signed `inputs`.
    fn multiply_add<const WIDE: bool>(
        self,
        sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums;

    /// Adds to each sum the dot product of `weights[0] + inputs[1]`, as unsigned bytes, with
    /// `weights[1] + inputs[0]`, as signed ones. The bytes wrap, and the sums are whole.
    fn multiply_add_pair(
        self,
        _sums: Self::Sums,
        _weights: [Self::Weights; 2],
        _inputs: [&[u8; STEP]; 2],
    ) -> Self::Sums {
        unreachable!("only kernels that set WINOGRAD have paired rows")
    }

    /// The sums, in the first `WIDTH` places.
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH];

    /// Separates the two steps that each word of SHAKE output holds.
    #[inline(always)]
    fn split_words(self, words: &Words) -> WordHalves {
        let mut halves = WordHalves::default();
        for (lane, word) in words.iter().enumerate() {
            for (half, bytes) in halves.iter_mut().zip(word.to_le_bytes().chunks_exact(STEP)) {
                half[lane * STEP..][..STEP].copy_from_slice(bytes);
            }
        }
        halves
    }

    /// [`requant`] of 16 sums, for a shift of at most 8.
    #[inline(always)]
    fn requantize(self, sums: &[i16; 16], shift: u32) -> [u8; 16] {
        sums.map(|sum| requant(sum.into(), shift).cast_unsigned())
    }

    /// Asks for the cache line at any address to be brought near.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// The same, into the nearest cache.
    #[inline(always)]
    fn prefetch_now(self, _address: *const u8) {}
}
