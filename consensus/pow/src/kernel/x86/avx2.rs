//! AVX2: `vpmaddubsw` into wrapping 16-bit sums.

use std::arch::x86_64::*;

use crate::kernel::Kernel;
use crate::kernel::simd::{MAX_WIDTH, STEP, Simd};

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct Avx2;

pub(super) fn detect() -> Option<&'static dyn Kernel> {
    (super::has_avx2_and_aes()).then_some(&Avx2)
}

impl Simd for Avx2 {
    const NAME: &'static str = "avx2";
    const WIDTH: usize = 16;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = [48, 144];

    type Weights = [__m256i; 2];
    /// One 32-bit sum for each output, or two 16-bit halves of it when not `WIDE`.
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,aes")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX2.
        [unsafe { _mm256_setzero_si256() }; 2]
    }

    #[inline(always)]
    fn load(self, step: &[u8]) -> Self::Weights {
        super::load_256(step)
    }

    #[inline(always)]
    fn multiply_add<const WIDE: bool>(
        self,
        mut sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe {
            let inputs = _mm256_set1_epi32(i32::from_le_bytes(*inputs));
            for (sums, weights) in sums.iter_mut().zip(weights) {
                // A pair is at most 2 × 128 × 64, so it never saturates.
                let pairs = _mm256_maddubs_epi16(weights, inputs);
                *sums = if WIDE {
                    _mm256_add_epi32(*sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
                } else {
                    _mm256_add_epi16(*sums, pairs)
                };
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        if WIDE {
            return super::store_256(sums);
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        super::store_256(unsafe {
            let ones = _mm256_set1_epi16(1);
            [_mm256_madd_epi16(sums[0], ones), _mm256_madd_epi16(sums[1], ones)]
        })
    }

    #[inline(always)]
    fn requantize(self, sums: &[i16; 16], shift: u32) -> [u8; 16] {
        // SAFETY: `self` proves that the CPU has AVX2 and AES.
        unsafe { super::requantize(sums, shift) }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        super::prefetch(address);
    }
}
