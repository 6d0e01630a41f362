//! The steward's signed pin.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Address, Hash, Pin, RuleError, SecretKey, encode, transaction::is_signed_by};

/// Everything before the signature.
const SIGNED_SIZE: usize = Checkpoint::SIZE - 64;

/// A pin with the steward's signature. Only the latest counts, so a later one can undo a mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Checkpoint {
    /// A later checkpoint has a greater one.
    pub sequence: u64,
    /// The block that the best chain must contain.
    pub pin: Pin,
    /// The steward's signature, which is valid on one chain only.
    pub signature: [u8; 64],
}

impl Checkpoint {
    /// The size of an encoded checkpoint.
    pub const SIZE: usize = 112;

    /// Signs a pin for the chain with this genesis hash.
    pub fn sign(key: &SecretKey, genesis: &Hash, sequence: u64, pin: Pin) -> Self {
        let unsigned = Self { sequence, pin, signature: [0; 64] };
        Self { signature: key.sign(&unsigned.signed_message(genesis)), ..unsigned }
    }

    /// Decodes exactly one checkpoint.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        if bytes.len() != Self::SIZE {
            let reason = format!("a checkpoint has {} bytes, not {}", Self::SIZE, bytes.len());
            return Err(RuleError::Malformed { reason });
        }
        Ok(borsh::from_slice(bytes)?)
    }

    /// Rule: the signature is judged as a transaction's is.
    pub fn is_signed_by(&self, steward: &Address, genesis: &Hash) -> bool {
        is_signed_by(steward, &self.signed_message(genesis), &self.signature)
    }

    /// Rule: the greater sequence is later. On a tie, the greater signed bytes are, so that all
    /// nodes agree whichever came first.
    pub fn is_later_than(&self, other: &Self) -> bool {
        if self.sequence != other.sequence {
            return self.sequence > other.sequence;
        }
        encode(self)[..SIGNED_SIZE] > encode(other)[..SIGNED_SIZE]
    }

    fn signed_message(&self, genesis: &Hash) -> Vec<u8> {
        [b"zpu/checkpoint/", &genesis.0[..], &encode(self)[..SIGNED_SIZE]].concat()
    }
}
