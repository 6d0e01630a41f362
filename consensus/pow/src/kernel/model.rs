//! `vpdpbusd` in software, so that the layouts of the VNNI kernels are tested on any CPU.

use super::simd::{MAX_WIDTH, STEP, Simd};

/// Unsigned weights times signed inputs, `WIDTH` outputs at a time. Every sum is off by `ERROR`.
#[derive(Clone, Copy)]
pub(crate) struct Model<const WIDTH: usize, const WINOGRAD: bool = false, const ERROR: i32 = 0>;

impl<const WIDTH: usize, const WINOGRAD: bool, const ERROR: i32> Simd
    for Model<WIDTH, WINOGRAD, ERROR>
{
    const NAME: &'static str = if WINOGRAD { "model-winograd" } else { "model" };
    const WIDTH: usize = WIDTH;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = [8, 16];
    const WINOGRAD: bool = WINOGRAD;

    type Weights = [[u8; STEP]; WIDTH];
    type Sums = [i32; MAX_WIDTH];

    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn zero(self) -> Self::Sums {
        [ERROR; MAX_WIDTH]
    }

    fn load(self, step: &[u8]) -> Self::Weights {
        step.as_chunks().0.as_chunks().0[0]
    }

    fn multiply_add<const WIDE: bool>(
        self,
        mut sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums {
        for (sum, weights) in sums.iter_mut().zip(weights) {
            for (weight, input) in weights.into_iter().zip(inputs) {
                *sum += i32::from(weight) * i32::from(input.cast_signed());
            }
        }
        sums
    }

    fn multiply_add_pair(
        self,
        mut sums: Self::Sums,
        weights: [Self::Weights; 2],
        inputs: [&[u8; STEP]; 2],
    ) -> Self::Sums {
        for (output, sum) in sums[..WIDTH].iter_mut().enumerate() {
            for place in 0..STEP {
                let unsigned = weights[0][output][place].wrapping_add(inputs[1][place]);
                let signed = weights[1][output][place].wrapping_add(inputs[0][place]).cast_signed();
                *sum += i32::from(unsigned) * i32::from(signed);
            }
        }
        sums
    }

    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        sums
    }
}
