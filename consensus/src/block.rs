//! Headers and blocks as they are encoded.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Address, Hash, RuleError, Transaction, encode, version::HEADER_VERSION};

/// What the proof of work commits to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// Always [`Header::VERSION`].
    pub version: u32,
    /// The number of ancestors.
    pub height: u64,
    /// The hash of the previous block.
    pub parent: Hash,
    /// The Merkle root of the transaction ids.
    pub tx_root: Hash,
    /// The hash of all accounts after this block.
    pub state_root: Hash,
    /// Who gets the reward and the fees.
    pub miner: Address,
    /// Milliseconds since 1970.
    pub timestamp_ms: u64,
    /// The expected number of attempts to find this block.
    pub difficulty: u64,
    /// The winning attempt.
    pub nonce: u64,
}

impl Header {
    /// The only version.
    pub const VERSION: u32 = HEADER_VERSION;
    /// The size of an encoded header.
    pub const SIZE: usize = 164;
    /// Timestamps stay below this, so that sums of times cannot overflow.
    pub(crate) const TIMESTAMP_LIMIT: u64 = 1 << 48;

    /// Checks the version of anything that starts with a header. A later version may have
    /// another layout, so this comes before decoding.
    pub fn check_version(bytes: &[u8]) -> Result<(), RuleError> {
        match bytes.first_chunk().map(|start| u32::from_le_bytes(*start)) {
            Some(found) if found != Self::VERSION => Err(RuleError::BadVersion { found }),
            _ => Ok(()),
        }
    }

    /// The block's hash.
    pub fn hash(&self) -> Hash {
        Hash::tagged("zpu/header/", &[&encode(self)])
    }

    /// The bytes that the proof of work takes.
    pub fn without_nonce(&self) -> Vec<u8> {
        let mut bytes = encode(self);
        bytes.truncate(Self::SIZE - size_of::<u64>());
        bytes
    }

    /// Decodes what [`Header::without_nonce`] gives. The nonce is 0.
    pub fn from_without_nonce(bytes: &[u8]) -> Result<Self, RuleError> {
        Self::check_version(bytes)?;
        Ok(borsh::from_slice(&[bytes, &[0; size_of::<u64>()]].concat())?)
    }

    /// The attempt that this header claims has won.
    pub fn attempt(&self) -> zpu_pow::Attempt {
        zpu_pow::Attempt { challenge: zpu_pow::challenge(&self.without_nonce()), nonce: self.nonce }
    }
}

/// A header and its transactions, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Block {
    /// The header.
    pub header: Header,
    /// The transactions, in the order in which they apply.
    pub transactions: Vec<Transaction>,
}

impl Block {
    /// No chain spec allows more transactions in a block.
    pub const MAX_TRANSACTIONS: usize = 16_384;
    /// The size of a block with that many.
    pub const MAX_SIZE: usize = Header::SIZE + 4 + Self::MAX_TRANSACTIONS * Transaction::SIZE;

    /// Decodes exactly one block.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        Header::check_version(bytes)?;
        Ok(borsh::from_slice(bytes)?)
    }
}
