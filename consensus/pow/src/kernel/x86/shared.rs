//! The operations that all the x86-64 kernels do in the same way.

use std::arch::x86_64::*;
use std::mem::transmute;

use crate::kernel::simd::{MAX_WIDTH, STEP, WordHalves};
use crate::sponge::Words;

/// Whether the CPU has what the helpers below use.
pub(super) fn has_avx2_and_aes() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("aes")
}

/// One step of a panel of 16 outputs.
#[inline(always)]
pub(super) fn load_256(step: &[u8]) -> [__m256i; 2] {
    // SAFETY: the sizes are equal, and any bytes are a valid vector.
    unsafe { transmute::<[u8; 16 * STEP], _>(step.as_chunks().0[0]) }
}

/// Sixteen 32-bit sums, padded.
#[inline(always)]
pub(super) fn store_256([low, high]: [__m256i; 2]) -> [i32; MAX_WIDTH] {
    // SAFETY: the sizes are equal, and any bytes are valid integers.
    unsafe { transmute([low, high, low, high]) }
}

/// The low halves of eight words, and their high halves.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn split_words(words: &Words) -> WordHalves {
    // SAFETY: the sizes are equal, and any bytes are a valid vector.
    let [first, second] = unsafe { transmute::<Words, [__m256i; 2]>(*words) };
    let low_halves_first = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    let first = _mm256_permutevar8x32_epi32(first, low_halves_first);
    let second = _mm256_permutevar8x32_epi32(second, low_halves_first);
    let low = _mm256_permute2x128_si256::<0x20>(first, second);
    let high = _mm256_permute2x128_si256::<0x31>(first, second);
    // SAFETY: the sizes are equal, and any bytes are valid integers.
    unsafe { transmute([low, high]) }
}

/// Requantizes 16 sums, with the last round of AES as the S-box.
#[inline]
#[target_feature(enable = "avx2,aes")]
pub(super) fn requantize(sums: &[i16; 16], shift: u32) -> [u8; 16] {
    // SAFETY: the sizes are equal, and any bytes are a valid vector.
    let sums = unsafe { transmute::<[i16; 16], __m256i>(*sums) };
    let shifted = _mm256_srl_epi16(sums, _mm_cvtsi32_si128(shift.cast_signed()));
    let words = _mm256_and_si256(shifted, _mm256_set1_epi16(255));
    let bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
    // The round also permutes the bytes (ShiftRows), so apply the inverse first.
    let unshift = _mm_setr_epi8(0, 13, 10, 7, 4, 1, 14, 11, 8, 5, 2, 15, 12, 9, 6, 3);
    let boxed = _mm_aesenclast_si128(_mm_shuffle_epi8(bytes, unshift), _mm_setzero_si128());
    // Bits 3 to 6 are the size less one, and bit 7 is the sign.
    let size = _mm_and_si128(_mm_srli_epi16::<3>(boxed), _mm_set1_epi8(15));
    let size = _mm_add_epi8(size, _mm_set1_epi8(1));
    let operands = _mm_sign_epi8(size, _mm_or_si128(boxed, _mm_set1_epi8(1)));
    // SAFETY: the sizes are equal, and any bytes are valid integers.
    unsafe { transmute(operands) }
}

/// Brings a line into the second-level cache.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// Brings a line into the first-level cache.
#[inline(always)]
pub(super) fn prefetch_now(address: *const u8) {
    // SAFETY: as above.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
