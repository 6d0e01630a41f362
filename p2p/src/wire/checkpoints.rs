//! The message in which two nodes tell each other the steward's latest checkpoint.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Checkpoint, RuleError};

/// The latest checkpoint that the sender has, if any. It is the question and the answer alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct LatestCheckpoint(pub Option<Checkpoint>);

impl LatestCheckpoint {
    /// The size of the largest.
    pub(crate) const MAX_SIZE: usize = 1 + Checkpoint::SIZE;

    /// Decodes one. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(Self::deserialize(&mut bytes)?)
    }
}
