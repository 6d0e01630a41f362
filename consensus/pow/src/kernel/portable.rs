//! Plain Rust, for any CPU.

use super::simd::{MAX_WIDTH, STEP, Simd};

const WIDTH: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Portable;

impl Simd for Portable {
    const NAME: &'static str = "portable";
    const WIDTH: usize = WIDTH;
    const OFFSET: u8 = 0;
    const STRASSEN_FROM: [usize; 2] = [24, 48];

    /// Indexed by input and then output, so that the compiler can work across outputs.
    type Weights = [[i16; WIDTH]; STEP];
    type Sums = [i32; WIDTH];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        [0; WIDTH]
    }

    #[inline(always)]
    fn load(self, step: &[u8]) -> Self::Weights {
        let mut weights = [[0; WIDTH]; STEP];
        for (index, byte) in step[..WIDTH * STEP].iter().enumerate() {
            weights[index % STEP][index / STEP] = byte.cast_signed().into();
        }
        weights
    }

    #[inline(always)]
    fn multiply_add<const WIDE: bool>(
        self,
        mut sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums {
        // Four products are at most 4 × 64 × 64, which fits 16 bits.
        let mut dots = [0_i16; WIDTH];
        for (weights, input) in weights.iter().zip(inputs) {
            let input = i16::from(input.cast_signed());
            for (dot, weight) in dots.iter_mut().zip(weights) {
                *dot += weight * input;
            }
        }
        for (sum, dot) in sums.iter_mut().zip(dots) {
            *sum += i32::from(dot);
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        let mut out = [0; MAX_WIDTH];
        out[..WIDTH].copy_from_slice(&sums);
        out
    }
}
