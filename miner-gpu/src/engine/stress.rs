//! The stress check multiplies two matrices whose sums expose an accumulator that keeps too few
//! bits, and compares the results with the scalar implementation's.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use zpu_pow::{Attempt, LayerShape, Profile, operand, scalar};

use crate::{
    engine::{EpochId, random_hash},
    error::Result,
};

pub(crate) const ROWS: usize = 512;

/// A hidden layer of the production profile.
pub(crate) const SHAPE: LayerShape = LayerShape { inputs: 4096, outputs: 4096, shift: Some(2) };

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stress {
    pub mismatches: usize,
    /// The values that were compared: sums, bytes of sums, or digests.
    pub compared: usize,
    pub first_mismatch: Option<String>,
}

impl Stress {
    /// Adds up the results of two checks.
    pub(crate) fn merge(self, later: Self) -> Self {
        Self {
            mismatches: self.mismatches + later.mismatches,
            compared: self.compared + later.compared,
            first_mismatch: self.first_mismatch.or(later.first_mismatch),
        }
    }
}

/// What a path wrote for each sum of a product, `[rows][outputs]`.
pub(crate) enum Stored {
    Integers(Vec<i32>),
    Floats(Vec<f32>),
    /// `table[(sum >> shift) & 255]`.
    Bytes {
        shift: u32,
        table: Vec<u8>,
        bytes: Vec<u8>,
    },
}

impl Stored {
    /// Reads little-endian int32 sums.
    pub(crate) fn integers(bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self::Integers(words.iter().copied().map(i32::from_le_bytes).collect())
    }

    /// Reads little-endian FP32 sums.
    pub(crate) fn floats(bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks();
        Self::Floats(words.iter().copied().map(f32::from_le_bytes).collect())
    }

    /// What is stored for the sum at `index`, if anything is.
    fn found(&self, index: usize) -> Option<f64> {
        match self {
            Self::Integers(sums) => sums.get(index).copied().map(f64::from),
            Self::Floats(sums) => sums.get(index).copied().map(f64::from),
            Self::Bytes { bytes, .. } => bytes.get(index).copied().map(f64::from),
        }
    }

    /// What should be stored for a sum of this value.
    fn expected(&self, sum: i32) -> f64 {
        match self {
            Self::Integers(_) | Self::Floats(_) => sum.into(),
            Self::Bytes { shift, table, .. } => table[usize::from((sum >> shift) as u8)].into(),
        }
    }
}

/// Two matrices of operands, and their product by the scalar implementation.
pub(crate) struct Case {
    pub x: Vec<i8>,
    pub w: Vec<i8>,
    sums: Vec<i32>,
    outputs: usize,
}

/// Rows of operands. In every 32 rows the first eight are patterns, and the rest are random. Times
/// a pattern of the other matrix, a pattern gives an extreme sum, a sum that cancels, or a large
/// sum to which small terms are added.
fn matrix(rows: usize, length: usize, seed: u64) -> Vec<i8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let sign = |positive: bool| if positive { 1 } else { -1 };
    let mut value = |row: usize, place: usize| match row % 32 {
        // The largest sums.
        0 => 16,
        1 => -16,
        // Sums that cancel, at once or only at the end.
        2 => 16 * sign(place.is_multiple_of(2)),
        3 => 16 * sign(place < length / 2),
        // Large terms, and then small ones.
        4 if place < length - length / 64 - 1 => 16,
        5 if place < length / 2 => -16,
        4 | 5 => 1,
        6 if place < length * 3 / 4 => 15,
        6 => random.i8(1..=3) * sign(random.bool()),
        // Large terms that vary in their low bits.
        7 => random.i8(9..=16),
        _ => operand(random.u8(..)),
    };
    (0..rows * length).map(|index| value(index / length, index % length)).collect()
}

impl Case {
    pub(crate) fn new(rows: usize, shape: LayerShape) -> Self {
        let LayerShape { inputs, outputs, .. } = shape;
        let x = matrix(rows, inputs, 1);
        let w = matrix(outputs, inputs, 2);
        let mut sums = vec![0; rows * outputs];
        // Sixteen rows at a time share each row of weights while it is in the cache.
        sums.par_chunks_mut(16 * outputs).zip(x.par_chunks(16 * inputs)).for_each(|(sums, x)| {
            for (output, weights) in w.chunks(inputs).enumerate() {
                for (row, x) in x.chunks(inputs).enumerate() {
                    sums[row * outputs + output] = scalar::dot(x, weights);
                }
            }
        });
        Self { x, w, sums, outputs }
    }

    /// Compares what a path stored with the right sums.
    pub(crate) fn compare(&self, results: &[Stored]) -> Stress {
        let mut stress = Stress {
            mismatches: 0,
            compared: results.len() * self.sums.len(),
            first_mismatch: None,
        };
        for stored in results {
            for (index, &sum) in self.sums.iter().enumerate() {
                let found = stored.found(index);
                let expected = stored.expected(sum);
                if found != Some(expected) {
                    stress.mismatches += 1;
                    stress.first_mismatch.get_or_insert_with(|| {
                        let row = index / self.outputs;
                        let output = index % self.outputs;
                        let found = found.map_or("nothing".into(), |found| found.to_string());
                        format!(
                            "sum {row}:{output}, which is {sum}, gave {found} instead of {expected}"
                        )
                    });
                }
            }
        }
        stress
    }
}

/// The stress check of an engine that shows only digests. It compares [`ROWS`] production attempts,
/// which hold three products of the full size, with the scalar implementation. `digests_of` asks
/// the engine for the digests of an epoch, a challenge and some nonces.
pub(crate) fn by_digests(
    digests_of: impl FnOnce(EpochId, &[u8; 32], &[u64]) -> Result<Vec<[u8; 32]>>,
    on_step: &dyn Fn(),
) -> Result<Stress> {
    let seed = random_hash();
    let challenge = random_hash();
    let nonces: Vec<u64> = (0..ROWS).map(|_| fastrand::u64(..)).collect();
    let digests = digests_of(EpochId::new(Profile::V01, seed), &challenge, &nonces)?;
    on_step();
    let reference = scalar::Epoch::new(Profile::V01, seed);
    let is_wrong = |&(&nonce, digest): &(&u64, &[u8; 32])| {
        reference.digest(&Attempt { challenge, nonce }) != *digest
    };
    let wrong: Vec<_> = nonces.par_iter().zip(&digests).filter(is_wrong).collect();
    let first_mismatch = wrong.first().map(|(nonce, _)| format!("the digest of nonce {nonce}"));
    Ok(Stress { mismatches: wrong.len(), compared: digests.len(), first_mismatch })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small() -> Case {
        Case::new(32, LayerShape { outputs: 32, ..SHAPE })
    }

    #[test]
    fn the_case_has_the_extremes_and_cancellations() {
        let sums = small().sums;
        assert_eq!(sums[..4], [1 << 20, -(1 << 20), 0, 0]);
        let large_then_small = sums[4 * 32 + 4];
        assert!(large_then_small > 1_000_000 && large_then_small % 2 == 1);
    }

    #[test]
    fn an_accumulator_that_lacks_even_one_bit_is_caught() {
        let case = small();
        // Keeps a running sum to so many significant bits, as floating-point hardware does.
        let product = |bits: u32| {
            let add = |sum: i32, (&x, &w): (&i8, &i8)| {
                let sum = sum + i32::from(x) * i32::from(w);
                let lost = (32 - sum.unsigned_abs().leading_zeros()).saturating_sub(bits);
                sum >> lost << lost
            };
            let sums = case
                .x
                .chunks(4096)
                .flat_map(|x| case.w.chunks(4096).map(move |w| x.iter().zip(w).fold(0, add)));
            case.compare(&[Stored::Floats(sums.map(|sum| sum as f32).collect())])
        };
        assert_eq!(product(24), Stress { mismatches: 0, compared: 1024, first_mismatch: None });
        assert!([11, 14, 19].iter().all(|&bits| product(bits).mismatches > 0));
        assert_eq!(case.compare(&[Stored::Integers(Vec::new())]).mismatches, 1024);
    }
}
