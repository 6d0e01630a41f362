//! AVX-512 VNNI: `vpdpbusd` on 512 bits.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::kernel::Kernel;
use crate::kernel::simd::{MAX_WIDTH, STEP, Simd, Square};

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct Avx512Vnni;

pub(super) fn detect() -> Option<&'static dyn Kernel> {
    (super::has_avx2_and_aes()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vnni"))
    .then_some(&Avx512Vnni)
}

impl Simd for Avx512Vnni {
    const NAME: &'static str = "avx512-vnni";
    const WIDTH: usize = 32;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = [96, 384];

    type Weights = [__m512i; 2];
    type Sums = [__m512i; 2];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,aes,avx512f,avx512bw,avx512vl,avx512vnni")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX-512 with VNNI.
        [unsafe { _mm512_setzero_si512() }; 2]
    }

    #[inline(always)]
    fn load(self, step: &[u8]) -> Self::Weights {
        // SAFETY: the sizes are equal, and any bytes are a valid vector.
        unsafe { transmute::<[u8; 32 * STEP], _>(step.as_chunks().0[0]) }
    }

    #[inline(always)]
    fn multiply_add<const WIDE: bool>(
        self,
        mut sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX-512 with VNNI.
        unsafe {
            let inputs = _mm512_set1_epi32(i32::from_le_bytes(*inputs));
            for (sums, weights) in sums.iter_mut().zip(weights) {
                *sums = _mm512_dpbusd_epi32(*sums, weights, inputs);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        // SAFETY: the sizes are equal, and any bytes are valid integers.
        unsafe { transmute(sums) }
    }

    #[inline(always)]
    fn transpose(self, rows: Square) -> Square {
        // SAFETY: `self` proves that the CPU has AVX2.
        unsafe { super::transpose(rows) }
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
