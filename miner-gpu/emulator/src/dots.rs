//! The dot products behind the tensor-core instructions. They take most of the emulator's time,
//! so each also has a form for AVX2.

/// The terms that one tensor-core instruction adds to each sum.
pub(crate) type Terms = [i16; 32];

/// One column of sums, in the sixteen rows that a warp has.
pub(crate) type Column = [i32; 16];

/// Adds each row of `x` times row `j` of `w` to column `j`.
pub(crate) fn add_products(x: &[Terms; 16], w: &[Terms], sums: &mut [Column]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        #[allow(unsafe_code)]
        return unsafe { avx2::add_products(x, w, sums) };
    }
    scalar_add_products(x, w, sums);
}

/// The eight rows of a factor of one of Turing's instructions.
pub(crate) type SmallFactor = [[i16; 16]; 8];

/// Each row of `x` times each row of `w`.
pub(crate) fn small_products(x: &SmallFactor, w: &SmallFactor) -> [[i32; 8]; 8] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        #[allow(unsafe_code)]
        return unsafe { avx2::small_products(x, w) };
    }
    scalar_small_products(x, w)
}

fn scalar_small_products(x: &SmallFactor, w: &SmallFactor) -> [[i32; 8]; 8] {
    x.map(|x| w.map(|w| x.iter().zip(w).map(|(&x, w)| i32::from(x) * i32::from(w)).sum()))
}

fn scalar_add_products(x: &[Terms; 16], w: &[Terms], sums: &mut [Column]) {
    for (w, column) in w.iter().zip(sums) {
        for (x, sum) in x.iter().zip(column) {
            let terms = x.iter().zip(w).map(|(&x, &w)| i32::from(x) * i32::from(w));
            *sum = terms.fold(*sum, i32::wrapping_add);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod avx2 {
    use std::{arch::x86_64::*, mem::transmute};

    use crate::dots::{Column, SmallFactor, Terms};

    #[target_feature(enable = "avx2")]
    pub(super) fn small_products(x: &SmallFactor, w: &SmallFactor) -> [[i32; 8]; 8] {
        // SAFETY: each cast is between arrays of integers of the same size.
        unsafe {
            let x_pairs: [[i32; 8]; 8] = transmute(*x);
            let w_pairs: [[i32; 8]; 8] = transmute(*w);
            let by_pair: [[i32; 8]; 8] = std::array::from_fn(|pair| w_pairs.map(|row| row[pair]));
            let by_pair: [__m256i; 8] = transmute(by_pair);
            let mut rows = [_mm256_setzero_si256(); 8];
            for (row, pairs) in rows.iter_mut().zip(x_pairs) {
                for (&w, pair) in by_pair.iter().zip(pairs) {
                    *row = _mm256_add_epi32(*row, _mm256_madd_epi16(w, _mm256_set1_epi32(pair)));
                }
            }
            transmute::<[__m256i; 8], [[i32; 8]; 8]>(rows)
        }
    }

    #[target_feature(enable = "avx2")]
    pub(super) fn add_products(x: &[Terms; 16], w: &[Terms], sums: &mut [Column]) {
        let by_pair: [[[i16; 2]; 16]; 16] =
            std::array::from_fn(|pair| x.each_ref().map(|row| [row[2 * pair], row[2 * pair + 1]]));
        // SAFETY: each cast is between arrays of integers of the same size.
        unsafe {
            let by_pair: [[__m256i; 2]; 16] = transmute(by_pair);
            for (w, column) in w.iter().zip(sums) {
                let mut halves: [__m256i; 2] = transmute(*column);
                for (x, pair) in by_pair.iter().zip(transmute::<Terms, [i32; 16]>(*w)) {
                    for (half, &x) in halves.iter_mut().zip(x) {
                        let products = _mm256_madd_epi16(x, _mm256_set1_epi32(pair));
                        *half = _mm256_add_epi32(*half, products);
                    }
                }
                *column = transmute::<[__m256i; 2], Column>(halves);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_form_equals_the_plain_one() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut rows = || [(); 16].map(|()| [(); 32].map(|()| random.i16(-448..=448)));
        let x = rows();
        let w = rows();
        let mut quick = [[7; 16]; 16];
        let mut plain = [[7; 16]; 16];
        add_products(&x, &w, &mut quick);
        scalar_add_products(&x, &w, &mut plain);
        assert_eq!(quick, plain);

        let mut factor = || [(); 8].map(|()| [(); 16].map(|()| random.i16(-128..=127)));
        let x = factor();
        let w = factor();
        assert_eq!(small_products(&x, &w), scalar_small_products(&x, &w));
    }
}
