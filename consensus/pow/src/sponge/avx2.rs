//! The Keccak permutation on four states with AVX2.
//!
//! The 25 words do not fit in 16 registers. Keeping them in memory and making one plane at a time
//! takes about a quarter less time than the `keccak` crate's AVX2 code, which leaves the spilling to
//! the compiler.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::mem::{swap, transmute};

use keccak::{Backend, BackendClosure, Fn1600, Keccak, ParFn1600, State1600};
use shake::digest::consts::U4;

/// Word `x + 5 * y` of each of four states.
type Words = [__m256i; 25];

/// Runs `work` on this permutation where it is the fastest, and on the `keccak` crate's elsewhere.
pub(super) fn with_backend(work: impl BackendClosure) {
    // With AVX-512 the state does fit in registers.
    if is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("avx512vl") {
        work.call_once::<Avx2>();
    } else {
        Keccak::new().with_backend(work);
    }
}

/// Only [`with_backend`] names it.
struct Avx2;

impl Backend for Avx2 {
    type ParSize1600 = U4;

    fn get_p1600<const ROUNDS: usize>() -> Fn1600 {
        |state| Keccak::new().with_p1600::<ROUNDS>(|permute| permute(state))
    }

    fn get_par_f1600() -> ParFn1600<Self> {
        // SAFETY: `with_backend` found AVX2 before it used this type.
        |states| unsafe { permute(&mut states.0) }
    }
}

/// How far the step ρ of FIPS 202 rotates each word.
const ROTATIONS: [i32; 25] = {
    let mut rotations = [0; 25];
    let mut x = 1;
    let mut y = 0;
    let mut t = 0;
    while t < 24 {
        rotations[x + 5 * y] = (t + 1) * (t + 2) / 2 % 64;
        let next_y = (2 * x + 3 * y) % 5;
        x = y;
        y = next_y;
        t += 1;
    }
    rotations
};

/// What the step ι adds in each round: seven bits from the standard's shift register.
const ROUND_CONSTANTS: [u64; 24] = {
    let mut constants = [0; 24];
    let mut register = 1_u8;
    let mut step = 0;
    while step < 24 * 7 {
        constants[step / 7] |= ((register & 1) as u64) << ((1 << (step % 7)) - 1);
        register = (register << 1) ^ (0x71 * (register >> 7));
        step += 1;
    }
    constants
};

#[target_feature(enable = "avx2")]
fn permute(states: &mut [State1600; 4]) {
    let mut words = [_mm256_setzero_si256(); 25];
    let mut spare = words;
    for (index, words) in words.as_chunks_mut().0.iter_mut().enumerate() {
        let [a, b, c, d] = states.each_ref();
        let part = |state: &State1600| vector(state.as_chunks().0[index]);
        *words = transpose([part(a), part(b), part(c), part(d)]);
    }
    words[24] = vector(states.each_ref().map(|state| state[24]));

    rounds(&mut words, &mut spare);

    for (index, words) in words.as_chunks().0.iter().enumerate() {
        for (state, part) in states.iter_mut().zip(transpose(*words)) {
            state.as_chunks_mut().0[index] = lanes(part);
        }
    }
    for (state, word) in states.iter_mut().zip(lanes(words[24])) {
        state[24] = word;
    }
}

/// Each round reads one array and writes the other. After all 24, the result is back in `from`.
#[inline(never)]
#[target_feature(enable = "avx2")]
fn rounds<'a>(mut from: &'a mut Words, mut to: &'a mut Words) {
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
    from: &Words,
    theta: &[__m256i; 5],
    constant: u64,
    to: &mut Words,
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

#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let even_ab = _mm256_unpacklo_epi64(a, b);
    let odd_ab = _mm256_unpackhi_epi64(a, b);
    let even_cd = _mm256_unpacklo_epi64(c, d);
    let odd_cd = _mm256_unpackhi_epi64(c, d);
    [
        _mm256_permute2x128_si256::<0x20>(even_ab, even_cd),
        _mm256_permute2x128_si256::<0x20>(odd_ab, odd_cd),
        _mm256_permute2x128_si256::<0x31>(even_ab, even_cd),
        _mm256_permute2x128_si256::<0x31>(odd_ab, odd_cd),
    ]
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
