//! Headers and blocks as they are encoded.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{
    Address, Hash, RuleError, Transaction, encode,
    version::{FIRST_VERSION, MAX_UPGRADES},
};

/// What the proof of work commits to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// 1, plus the number of upgrades at or below its height.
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
    /// The version of every header before a chain's first upgrade.
    pub const FIRST_VERSION: u32 = FIRST_VERSION;
    /// The highest version that upgrades can reach. A later one may have another layout.
    pub const LAST_VERSION: u32 = FIRST_VERSION + MAX_UPGRADES;
    /// The size of an encoded header.
    pub const SIZE: usize = 164;
    /// Timestamps stay below this, so that sums of times cannot overflow.
    pub(crate) const TIMESTAMP_LIMIT: u64 = 1 << 48;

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
        let header: Self = borsh::from_slice(&[bytes, &[0; size_of::<u64>()]].concat())?;
        if !(Self::FIRST_VERSION..=Self::LAST_VERSION).contains(&header.version) {
            let reason = format!("the layout of version {} is not known", header.version);
            return Err(RuleError::Malformed { reason });
        }
        Ok(header)
    }

    /// The version of the header that `bytes` start with, which comes first in any layout.
    pub fn encoded_version(bytes: &[u8]) -> Option<u32> {
        bytes.first_chunk().copied().map(u32::from_le_bytes)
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

    /// Decodes exactly one block. What others send goes through
    /// [`crate::ChainSpec::check_encoded_version`] first.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(borsh::from_slice(bytes)?)
    }
}
