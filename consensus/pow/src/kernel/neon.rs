//! NEON with the dot-product extension: `sdot`, which is signed on both sides.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};
use std::mem::transmute;

use super::Kernel;
use super::simd::{MAX_WIDTH, STEP, Simd};
use crate::REQUANT_TABLE;

/// Only [`detect`] makes one.
#[derive(Clone, Copy)]
struct NeonDot;

pub(super) fn detect() -> Option<&'static dyn Kernel> {
    if is_aarch64_feature_detected!("dotprod") { Some(&NeonDot) } else { None }
}

/// The intrinsic for this instruction is not stable.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, weights: int8x16_t, inputs: int32x2_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers, and its feature is enabled.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {weights:v}.16b, {inputs:v}.4b[0]",
            sums = inout(vreg) sums,
            weights = in(vreg) weights,
            inputs = in(vreg) inputs,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Simd for NeonDot {
    const NAME: &'static str = "neon-dot";
    const WIDTH: usize = 16;
    const OFFSET: u8 = 0;
    const STRASSEN_FROM: [usize; 2] = [48, 192];

    type Weights = [int8x16_t; 4];
    type Sums = [int32x4_t; 4];

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "dotprod")]
        fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `self` proves that the CPU has the extension.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn zero(self) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has NEON.
        [unsafe { vdupq_n_s32(0) }; 4]
    }

    #[inline(always)]
    fn load(self, step: &[u8]) -> Self::Weights {
        // SAFETY: the sizes are equal, and any bytes are a valid vector.
        unsafe { transmute::<[u8; 16 * STEP], _>(step.as_chunks().0[0]) }
    }

    #[inline(always)]
    fn multiply_add<const WIDE: bool>(
        self,
        mut sums: Self::Sums,
        weights: Self::Weights,
        inputs: &[u8; STEP],
    ) -> Self::Sums {
        // SAFETY: `self` proves that the CPU has NEON and the extension.
        unsafe {
            let inputs = vset_lane_s32::<0>(i32::from_le_bytes(*inputs), vdup_n_s32(0));
            for (sums, weights) in sums.iter_mut().zip(weights) {
                *sums = sdot(*sums, weights, inputs);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish<const WIDE: bool>(self, sums: Self::Sums) -> [i32; MAX_WIDTH] {
        // SAFETY: the sizes are equal, and any bytes are valid integers.
        unsafe { transmute([sums; 2]) }
    }

    #[inline(always)]
    fn requantize(self, sums: &[i16; 16], shift: u32) -> [u8; 16] {
        let bytes = sums.map(|sum| (sum >> shift) as u8);
        // SAFETY: `self` proves that the CPU has NEON. Each transmutation is between plain
        // integers and vectors of the same size.
        unsafe {
            let mut index = transmute::<[u8; 16], uint8x16_t>(bytes);
            let mut operands = vdupq_n_u8(0);
            // A look-up covers 64 entries, and leaves a lane alone when its index is beyond them.
            for quarter in transmute::<[i8; 256], [uint8x16x4_t; 4]>(REQUANT_TABLE) {
                operands = vqtbx4q_u8(operands, quarter, index);
                index = vsubq_u8(index, vdupq_n_u8(64));
            }
            transmute(operands)
        }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        // SAFETY: a prefetch never faults and changes nothing that a program can see.
        unsafe {
            asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        }
    }
}
