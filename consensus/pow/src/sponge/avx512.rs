//! The Keccak permutation on eight states with AVX-512.
//!
//! The 25 words fit in the 32 registers. A rotation takes one instruction, and so does any logical
//! function of three words.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::transmute;

use super::constants::{ROTATIONS, ROUND_CONSTANTS};
use super::states::{Permutation, States, Words};

/// Word `x + 5 * y` of each of eight states.
type Vectors = [__m512i; 25];

// The truth table of a function of three bits is that function of these.
const A: i32 = 0b1111_0000;
const B: i32 = 0b1100_1100;
const C: i32 = 0b1010_1010;
const XOR: i32 = A ^ B ^ C;
const CHI: i32 = A ^ (!B & C);

pub(super) fn detect() -> Option<Permutation> {
    if !is_x86_feature_detected!("avx512f") {
        return None;
    }
    Some(Permutation {
        name: "keccak-avx512",
        // SAFETY: the CPU has AVX-512.
        permute: |states, _| unsafe { permute(states) },
    })
}

#[target_feature(enable = "avx512f")]
fn permute(states: &mut States) {
    // SAFETY: the sizes are equal, and any bytes are a valid vector.
    let mut vectors = unsafe { transmute::<[Words; 25], Vectors>(states.0) };
    for &constant in &ROUND_CONSTANTS {
        theta(&mut vectors);
        let from = vectors;
        plane::<0>(&from, &mut vectors);
        plane::<1>(&from, &mut vectors);
        plane::<2>(&from, &mut vectors);
        plane::<3>(&from, &mut vectors);
        plane::<4>(&from, &mut vectors);
        // ι.
        vectors[0] = _mm512_xor_si512(vectors[0], _mm512_set1_epi64(constant.cast_signed()));
    }
    // SAFETY: the sizes are equal, and any bytes are valid integers.
    states.0 = unsafe { transmute::<Vectors, [Words; 25]>(vectors) };
}

/// θ adds to each word the parities of the two neighbouring columns.
#[inline]
#[target_feature(enable = "avx512f")]
fn theta(vectors: &mut Vectors) {
    let mut parities = [_mm512_setzero_si512(); 5];
    for (x, parity) in parities.iter_mut().enumerate() {
        let partial = _mm512_ternarylogic_epi64::<XOR>(vectors[x], vectors[x + 5], vectors[x + 10]);
        *parity = _mm512_ternarylogic_epi64::<XOR>(partial, vectors[x + 15], vectors[x + 20]);
    }
    for x in 0..5 {
        let left = parities[(x + 4) % 5];
        let right = _mm512_rol_epi64::<1>(parities[(x + 1) % 5]);
        for y in 0..5 {
            vectors[x + 5 * y] = _mm512_ternarylogic_epi64::<XOR>(vectors[x + 5 * y], left, right);
        }
    }
}

/// Makes plane `Y` of the next state.
#[inline]
#[target_feature(enable = "avx512f")]
fn plane<const Y: usize>(from: &Vectors, to: &mut Vectors) {
    // ρ and π.
    let mut moved = [_mm512_setzero_si512(); 5];
    for (x, moved) in moved.iter_mut().enumerate() {
        let source = (x + 3 * Y) % 5 + 5 * x;
        *moved = _mm512_rolv_epi64(from[source], _mm512_set1_epi64(ROTATIONS[source].into()));
    }
    // χ.
    for x in 0..5 {
        to[x + 5 * Y] =
            _mm512_ternarylogic_epi64::<CHI>(moved[x], moved[(x + 1) % 5], moved[(x + 2) % 5]);
    }
}
