//! AVX2: `vpmaddubsw` into wrapping 16-bit sums.

use std::arch::asm;
use std::arch::x86_64::*;

use super::shared;
use crate::kernel::Kernel;
use crate::kernel::simd::{MAX_WIDTH, STEP, Simd, WordHalves};
use crate::sponge::Words;

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct Avx2;

pub(super) fn detect() -> Option<&'static dyn Kernel> {
    let is_supported = shared::has_avx2_and_aes();
    if is_supported { Some(&Avx2) } else { None }
}

/// Adds two products to each 16-bit sum. They come to at most 2 × 128 × 64, so never saturate.
///
/// Given intrinsics, the compiler regroups the additions of several steps and spills the sums.
#[inline]
#[target_feature(enable = "avx2")]
fn add_narrow(mut sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
    // SAFETY: the instructions touch only these registers, and their feature is enabled.
    unsafe {
        asm!(
            "vpmaddubsw {pairs}, {weights}, {inputs}",
            "vpaddw {sums}, {sums}, {pairs}",
            sums = inout(ymm_reg) sums,
            weights = in(ymm_reg) weights,
            inputs = in(ymm_reg) inputs,
            pairs = out(ymm_reg) _,
            options(nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// Adds four products to each 32-bit sum.
#[inline]
#[target_feature(enable = "avx2")]
fn add_wide(mut sums: __m256i, weights: __m256i, inputs: __m256i) -> __m256i {
    static ONES: Ones = Ones([1; 16]);
    // SAFETY: the instructions touch only these registers and read `ONES`, and their feature is
    // enabled.
    unsafe {
        asm!(
            "vpmaddubsw {pairs}, {weights}, {inputs}",
            "vpmaddwd {pairs}, {pairs}, [{ones}]",
            "vpaddd {sums}, {sums}, {pairs}",
            sums = inout(ymm_reg) sums,
            weights = in(ymm_reg) weights,
            inputs = in(ymm_reg) inputs,
            ones = in(reg) &ONES.0,
            pairs = out(ymm_reg) _,
            options(readonly, nostack, preserves_flags),
        );
    }
    sums
}

/// Read from memory, because a full tile leaves no register for it.
#[repr(align(32))]
struct Ones([i16; 16]);

impl Simd for Avx2 {
    const NAME: &'static str = "avx2";
    const WIDTH: usize = 16;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = [64, 176];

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
        shared::load_256(step)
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
                *sums = if WIDE {
                    add_wide(*sums, weights, inputs)
                } else {
                    add_narrow(*sums, weights, inputs)
                };
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        if WIDE {
            return shared::store_256(sums);
        }
        // SAFETY: `self` proves that the CPU has AVX2.
        shared::store_256(unsafe {
            let ones = _mm256_set1_epi16(1);
            [_mm256_madd_epi16(sums[0], ones), _mm256_madd_epi16(sums[1], ones)]
        })
    }

    #[inline(always)]
    fn split_words(self, words: &Words) -> WordHalves {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { shared::split_words(words) }
    }

    #[inline(always)]
    fn requantize(self, sums: &[i16; 16], shift: u32) -> [u8; 16] {
        // SAFETY: `self` proves that the CPU has AVX2 and AES.
        unsafe { shared::requantize(sums, shift) }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        shared::prefetch(address);
    }

    #[inline(always)]
    fn prefetch_now(self, address: *const u8) {
        shared::prefetch_now(address);
    }
}
