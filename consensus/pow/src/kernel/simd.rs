//! What an instruction set must provide.

use crate::requant;

/// Inputs that one step of a tile consumes.
pub(super) const STEP: usize = 4;

/// The greatest [`Simd::WIDTH`].
pub(super) const MAX_WIDTH: usize = 32;

/// Eight by eight groups of [`STEP`] bytes.
pub(super) type Square = [[[u8; STEP]; 8]; 8];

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

    /// The sums, in the first `WIDTH` places.
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH];

    /// Transposes eight rows of eight steps.
    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        let mut columns = rows;
        for (index, step) in rows.as_flattened().iter().enumerate() {
            columns[index % 8][index / 8] = *step;
        }
        columns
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
