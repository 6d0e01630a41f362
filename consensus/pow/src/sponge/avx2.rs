//! The Keccak permutation on four states with AVX2.
//!
//! The 25 words do not fit in 16 registers. Keeping them in memory and making one plane at a time
//! takes about a quarter less time than the `keccak` crate's AVX2 code, which leaves the spilling to
//! the compiler.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::{swap, transmute};

use super::constants::{ROTATIONS, ROUND_CONSTANTS};
use super::states::{Permutation, States};

/// Word `x + 5 * y` of each of four states.
type Vectors = [__m256i; 25];

pub(super) fn detect() -> Option<Permutation> {
    if !is_x86_feature_detected!("avx2") {
        return None;
    }
    Some(Permutation {
        name: "keccak-avx2",
        // SAFETY: the CPU has AVX2.
        permute: |states, used_lanes| unsafe { permute(states, used_lanes) },
    })
}

#[target_feature(enable = "avx2")]
fn permute(states: &mut States, used_lanes: usize) {
    let mut vectors = [_mm256_setzero_si256(); 25];
    let mut spare = vectors;
    for half in 0..used_lanes.div_ceil(4) {
        for (to, words) in vectors.iter_mut().zip(&states.0) {
            *to = vector(words.as_chunks().0[half]);
        }
        rounds(&mut vectors, &mut spare);
        for (words, &from) in states.0.iter_mut().zip(&vectors) {
            words.as_chunks_mut().0[half] = lanes(from);
        }
    }
}

/// Each round reads one array and writes the other. After all 24, the result is back in `from`.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn rounds<'a>(mut from: &'a mut Vectors, mut to: &'a mut Vectors) {
    let mut parities = [_mm256_setzero_si256(); 5];
    for (index, &word) in from.iter().enumerate() {
        parities[index % 5] = _mm256_xor_si256(parities[index % 5], word);
    }
    for &constant in &ROUND_CONSTANTS {
        let mut theta = parities;
        for (x, theta) in theta.iter_mut().enumerate() {
            *theta = _mm256_xor_si256(parities[(x + 4) % 5], rotate(parities[(x + 1) % 5], 1));
        }
        parities = [_mm256_setzero_si256(); 5];
        plane::<0>(from, &theta, constant, to, &mut parities);
        plane::<1>(from, &theta, 0, to, &mut parities);
        plane::<2>(from, &theta, 0, to, &mut parities);
        plane::<3>(from, &theta, 0, to, &mut parities);
        plane::<4>(from, &theta, 0, to, &mut parities);
        swap(&mut from, &mut to);
    }
}

/// Makes plane `Y` of the next state, and adds it to the next round's column parities.
#[inline]
#[target_feature(enable = "avx2")]
fn plane<const Y: usize>(
    from: &Vectors,
    theta: &[__m256i; 5],
    constant: u64,
    to: &mut Vectors,
    parities: &mut [__m256i; 5],
) {
    // θ, ρ and π.
    let mut moved = *theta;
    for (x, moved) in moved.iter_mut().enumerate() {
        let column = (x + 3 * Y) % 5;
        let source = column + 5 * x;
        *moved = rotate(_mm256_xor_si256(from[source], theta[column]), ROTATIONS[source]);
    }
    // χ and ι.
    for (x, parity) in parities.iter_mut().enumerate() {
        let mask = _mm256_andnot_si256(moved[(x + 1) % 5], moved[(x + 2) % 5]);
        let iota = vector([if x == 0 { constant } else { 0 }; 4]);
        to[x + 5 * Y] = _mm256_xor_si256(_mm256_xor_si256(moved[x], mask), iota);
        *parity = _mm256_xor_si256(*parity, to[x + 5 * Y]);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn rotate(words: __m256i, left: i32) -> __m256i {
    let right = _mm_cvtsi32_si128(64 - left);
    let left = _mm_cvtsi32_si128(left);
    _mm256_or_si256(_mm256_sll_epi64(words, left), _mm256_srl_epi64(words, right))
}

#[inline(always)]
fn vector(lanes: [u64; 4]) -> __m256i {
    // SAFETY: the sizes are equal, and any bytes are a valid vector.
    unsafe { transmute(lanes) }
}

#[inline(always)]
fn lanes(vector: __m256i) -> [u64; 4] {
    // SAFETY: the sizes are equal, and any bytes are valid integers.
    unsafe { transmute(vector) }
}
