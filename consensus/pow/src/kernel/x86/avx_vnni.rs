//! AVX-VNNI: `vpdpbusd` on 256 bits.

use std::arch::x86_64::*;

use super::shared;
use crate::kernel::Kernel;
use crate::kernel::simd::{MAX_WIDTH, STEP, Simd, WordHalves};
use crate::sponge::Words;

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct AvxVnni;

pub(super) fn detect() -> Option<&'static dyn Kernel> {
    let is_supported = shared::has_avx2_and_aes() && is_x86_feature_detected!("avxvnni");
    if is_supported { Some(&AvxVnni) } else { None }
}

impl Simd for AvxVnni {
    const NAME: &'static str = "avx-vnni";
    const WIDTH: usize = 16;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = [96, 384];

    type Weights = [__m256i; 2];
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,aes,avxvnni")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX2 and AVX-VNNI.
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
        // SAFETY: `self` proves that the CPU has AVX2 and AVX-VNNI.
        unsafe {
            let inputs = _mm256_set1_epi32(i32::from_le_bytes(*inputs));
            for (sums, weights) in sums.iter_mut().zip(weights) {
                *sums = _mm256_dpbusd_avx_epi32(*sums, weights, inputs);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        shared::store_256(sums)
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
