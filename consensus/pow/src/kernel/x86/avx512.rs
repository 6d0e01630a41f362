//! AVX-512: `vpdpbusd` with VNNI, and without it `vpmaddubsw` into wrapping 16-bit sums.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::transmute;

use super::shared;
use crate::kernel::Kernel;
use crate::kernel::simd::{MAX_WIDTH, STEP, Simd, WordHalves};
use crate::sponge::Words;

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct Avx512<const VNNI: bool, const WINOGRAD: bool>;

pub(super) fn detect_winograd() -> Option<&'static dyn Kernel> {
    detect::<true, true>()
}

pub(super) fn detect_vnni() -> Option<&'static dyn Kernel> {
    detect::<true, false>()
}

pub(super) fn detect_bw() -> Option<&'static dyn Kernel> {
    detect::<false, false>()
}

fn detect<const VNNI: bool, const WINOGRAD: bool>() -> Option<&'static dyn Kernel> {
    let is_supported = shared::has_avx2_and_aes()
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && (!VNNI || is_x86_feature_detected!("avx512vnni"));
    if is_supported { Some(&Avx512::<VNNI, WINOGRAD>) } else { None }
}

/// Adds two products to each 16-bit sum. It is in assembly for the same reason as on AVX2.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn add_narrow(mut sums: __m512i, weights: __m512i, inputs: __m512i) -> __m512i {
    // With `_` in its place, the compiler names a register of another size.
    let _pairs: __m512i;
    // SAFETY: the instructions touch only these registers, and their features are enabled.
    unsafe {
        asm!(
            "vpmaddubsw {pairs}, {weights}, {inputs}",
            "vpaddw {sums}, {sums}, {pairs}",
            sums = inout(zmm_reg) sums,
            weights = in(zmm_reg) weights,
            inputs = in(zmm_reg) inputs,
            pairs = out(zmm_reg) _pairs,
            options(nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// The 32-bit sum of each two neighbours.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn widen(pairs: __m512i) -> __m512i {
    _mm512_madd_epi16(pairs, _mm512_set1_epi16(1))
}

impl<const VNNI: bool, const WINOGRAD: bool> Simd for Avx512<VNNI, WINOGRAD> {
    const NAME: &'static str = match (VNNI, WINOGRAD) {
        (true, true) => "avx512-vnni-winograd",
        (true, false) => "avx512-vnni",
        (false, _) => "avx512-bw",
    };
    const WIDTH: usize = 32;
    const OFFSET: u8 = 64;
    const STRASSEN_FROM: [usize; 2] = match (VNNI, WINOGRAD) {
        // Nine products of a second level cannot be paired, so it would save less than it costs.
        (true, true) => [96, usize::MAX],
        (true, false) => [96, 384],
        (false, _) => [64, 256],
    };
    const WINOGRAD: bool = VNNI && WINOGRAD;

    type Weights = [__m512i; 2];
    /// One 32-bit sum for each output, or two 16-bit halves of it with neither `WIDE` nor `VNNI`.
    type Sums = [__m512i; 2];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,aes,avx512f,avx512bw,avx512vl,avx512vnni")]
        fn with_vnni<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        #[target_feature(enable = "avx2,aes,avx512f,avx512bw,avx512vl")]
        fn without_vnni<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has these features.
        unsafe { if VNNI { with_vnni(work) } else { without_vnni(work) } }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has AVX-512.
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
        // SAFETY: `self` proves that the CPU has AVX-512, and VNNI if `VNNI`.
        unsafe {
            let inputs = _mm512_set1_epi32(i32::from_le_bytes(*inputs));
            for (sums, weights) in sums.iter_mut().zip(weights) {
                *sums = if VNNI {
                    _mm512_dpbusd_epi32(*sums, weights, inputs)
                } else if WIDE {
                    _mm512_add_epi32(*sums, widen(_mm512_maddubs_epi16(weights, inputs)))
                } else {
                    add_narrow(*sums, weights, inputs)
                };
            }
        }
        sums
    }

    #[inline(always)]
    fn multiply_add_pair(
        self,
        mut sums: Self::Sums,
        weights: [Self::Weights; 2],
        inputs: [&[u8; STEP]; 2],
    ) -> Self::Sums {
        assert!(VNNI);
        // SAFETY: `self` proves that the CPU has AVX-512, and with `VNNI` that too.
        unsafe {
            let inputs_a = _mm512_set1_epi32(i32::from_le_bytes(*inputs[0]));
            let inputs_b = _mm512_set1_epi32(i32::from_le_bytes(*inputs[1]));
            for (half, sums) in sums.iter_mut().enumerate() {
                let unsigned = _mm512_add_epi8(weights[0][half], inputs_b);
                let signed = _mm512_add_epi8(weights[1][half], inputs_a);
                *sums = _mm512_dpbusd_epi32(*sums, unsigned, signed);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        // SAFETY: `self` proves that the CPU has AVX-512. The sizes are equal, and any bytes are
        // valid integers.
        unsafe { transmute(if VNNI || WIDE { sums } else { [widen(sums[0]), widen(sums[1])] }) }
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
