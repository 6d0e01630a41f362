//! The function written plainly, one attempt at a time. Every faster path is checked against it.

use shake::{ExtendableOutput, Shake256, Update, XofReader};

use crate::hashes::weight_message;
use crate::{Attempt, Profile, operand, requant};

/// One epoch's weights, as plain rows.
pub struct Epoch {
    profile: Profile,
    /// Indexed by layer, output and input.
    weights: Vec<Vec<Vec<i8>>>,
}

impl Epoch {
    /// Derives the weights from an [`epoch_seed`](crate::epoch_seed).
    pub fn new(profile: Profile, seed: [u8; 32]) -> Self {
        let layers = profile.layers().enumerate().map(|(layer, shape)| {
            let row = |output| operands(shape.inputs, &weight_message(&seed, layer, output));
            (0..shape.outputs).map(row).collect()
        });
        Self { profile, weights: layers.collect() }
    }

    /// The row that enters the first layer.
    pub fn inputs(&self, attempt: &Attempt) -> Vec<i8> {
        operands(self.profile.d_in as usize, &attempt.input_message())
    }

    /// The sums of the last layer.
    pub fn final_sums(&self, attempt: &Attempt) -> Vec<i32> {
        let mut row = self.inputs(attempt);
        let mut sums = Vec::new();
        for (shape, weights) in self.profile.layers().zip(&self.weights) {
            sums = weights.iter().map(|weights| dot(&row, weights)).collect();
            if let Some(shift) = shape.shift {
                row = sums.iter().map(|&sum| requant(sum, shift)).collect();
            }
        }
        sums
    }

    /// The number that must fall below the target.
    pub fn digest(&self, attempt: &Attempt) -> [u8; 32] {
        attempt.digest_of(&self.final_sums(attempt))
    }
}

/// The dot product of two rows of operands.
pub fn dot(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b)).sum()
}

fn operands(count: usize, message: &[u8]) -> Vec<i8> {
    let mut bytes = vec![0; count];
    Shake256::default().chain(message).finalize_xof().read(&mut bytes);
    bytes.into_iter().map(operand).collect()
}
