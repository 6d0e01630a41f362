//! The messages with which a joining node fetches all headers, and the accounts at one of them.
//!
//! A manifest lists the hash of each chunk of accounts. So the chunks can come from several peers,
//! and a false chunk is blamed on the peer that sent it.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Account, Address, ChainSpec, Hash, RuleError, encode};

pub use super::brief_headers::BriefHeaders;
use super::list::{at_most, malformed};
use crate::limits::{CHUNK_ACCOUNTS, MAX_CHUNKS};

/// Blocks between two snapshots: eight epochs.
pub fn interval(spec: &ChainSpec) -> u64 {
    8 * u64::from(spec.epoch_length)
}

/// The height of the latest snapshot: the highest multiple of [`interval`] that is an epoch or more
/// below the tip. A node serves that snapshot and the one before it.
pub fn latest_height(spec: &ChainSpec, tip_height: u64) -> u64 {
    let settled_height = tip_height.saturating_sub(spec.epoch_length.into());
    settled_height - settled_height % interval(spec)
}

/// What a joining node asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Question {
    /// The headers of your best chain above this height.
    Headers(u64),
    /// The manifest of the accounts after this block.
    Manifest(Hash),
    /// The chunk of those with this number.
    Chunk(Hash, u32),
}

/// The answer to the [`Question`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Answer {
    /// Fewer than [`crate::limits::MAX_BRIEF_HEADERS`] means that the last is our tip.
    Headers(BriefHeaders),
    /// The manifest.
    Manifest(Manifest),
    /// The accounts.
    Chunk(Chunk),
    /// Ask again later.
    Busy,
    /// We do not have that.
    Unavailable,
}

/// Accounts in ascending order of address.
pub type Chunk = Vec<(Address, Account)>;

/// All accounts in ascending order, cut after every [`CHUNK_ACCOUNTS`].
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub struct Manifest {
    /// How many there are.
    pub accounts: u64,
    /// The hash of each chunk.
    pub chunks: Vec<Hash>,
}

impl Question {
    /// Decodes a question. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(Self::deserialize(&mut bytes)?)
    }
}

impl Answer {
    /// The size of the largest: a tag, and a manifest with its two counts and its hashes.
    pub(crate) const MAX_SIZE: usize =
        1 + size_of::<u64>() + size_of::<u32>() + MAX_CHUNKS * size_of::<Hash>();

    /// Decodes an answer within the limits. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        let answer = Self::deserialize(&mut bytes)?;
        match &answer {
            Self::Manifest(Manifest { accounts, chunks }) => {
                if accounts.div_ceil(CHUNK_ACCOUNTS as u64) != chunks.len() as u64 {
                    return Err(malformed("a manifest has the wrong number of chunks"));
                }
                at_most("chunks", chunks.len(), MAX_CHUNKS)?;
            }
            Self::Chunk(chunk) => at_most("accounts", chunk.len(), CHUNK_ACCOUNTS)?,
            _ => {}
        }
        Ok(answer)
    }
}

impl Manifest {
    fn hash_of(chunk: &Chunk) -> Hash {
        Hash::tagged("zpu/chunk/", &[&encode(chunk)])
    }

    /// The hash that identifies it.
    pub fn id(&self) -> Hash {
        Hash::tagged("zpu/manifest/", &[&encode(self)])
    }

    /// Adds the next chunk.
    pub fn push(&mut self, chunk: &Chunk) {
        self.accounts += chunk.len() as u64;
        self.chunks.push(Self::hash_of(chunk));
    }

    /// Whether this is its chunk with that number.
    pub fn lists(&self, index: u32, chunk: &Chunk) -> bool {
        self.chunks.get(index as usize) == Some(&Self::hash_of(chunk))
    }

    /// Checks the form of a chunk that it lists. A failure is the manifest's fault.
    pub fn check(&self, index: u32, chunk: &Chunk) -> Result<(), RuleError> {
        let accounts_before = u64::from(index) * CHUNK_ACCOUNTS as u64;
        let accounts_left = self.accounts.saturating_sub(accounts_before);
        if chunk.len() as u64 != accounts_left.min(CHUNK_ACCOUNTS as u64) {
            return Err(malformed("a chunk has the wrong number of accounts"));
        }
        // Rule: the accumulator binds a set, so nothing may be in it twice, or add nothing.
        let ascends = chunk.is_sorted_by(|(earlier, _), (later, _)| earlier < later);
        let all_exist = chunk.iter().all(|(_, account)| account.exists());
        if !ascends || !all_exist {
            return Err(malformed("a chunk's addresses do not ascend, or an account is empty"));
        }
        Ok(())
    }
}
