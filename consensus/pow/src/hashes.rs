//! Every tagged message of the function.

use sha2::{Digest, Sha256};

use crate::Profile;

/// The seed of an epoch's weights, from the hash of its anchor block.
pub fn epoch_seed(anchor: &[u8; 32], profile: &Profile) -> [u8; 32] {
    sha256(&[b"ZFX-FP8C-epoch-v0.1", anchor, &profile.id.to_le_bytes()])
}

/// What binds an attempt to a header.
pub fn challenge(header_without_nonce: &[u8]) -> [u8; 32] {
    sha256(&[b"ZFX-FP8C-v0.1", header_without_nonce])
}

/// One try at a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attempt {
    /// The header's [`challenge`].
    pub challenge: [u8; 32],
    /// The header's nonce.
    pub nonce: u64,
}

impl Attempt {
    /// The digest of this attempt, given the sums of its last layer.
    pub fn digest_of(&self, sums: &[i32]) -> [u8; 32] {
        let sums: Vec<[u8; 4]> = sums.iter().map(|sum| sum.to_le_bytes()).collect();
        let nonce = self.nonce.to_le_bytes();
        sha256(&[b"ZFX-result-v0.1", &self.challenge, &nonce, sums.as_flattened()])
    }

    /// The message that SHAKE256 expands into the first layer's inputs.
    pub(crate) fn input_message(&self) -> Vec<u8> {
        let id = sha256(&[b"ZFX-attempt-v0.1", &self.challenge, &self.nonce.to_le_bytes()]);
        [b"ZFX-FP8C-X0-v0.1".as_slice(), &id].concat()
    }
}

/// The message that SHAKE256 expands into one row of a layer's weights.
pub(crate) fn weight_message(seed: &[u8; 32], layer: usize, row: usize) -> Vec<u8> {
    let layer = (layer as u32).to_le_bytes();
    let row = (row as u32).to_le_bytes();
    [b"ZFX-FP8C-W-v0.1".as_slice(), seed, &layer, &row].concat()
}

fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
    }
    hasher.finalize().into()
}
