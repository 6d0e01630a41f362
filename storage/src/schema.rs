//! The columns, keys and records of format 1. Values are borsh. Numbers in keys are big-endian,
//! so that they sort.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Address, Entry, Hash};

use crate::StoreError;

/// Bodies are stored in chunks of about 10 kB, so that one transaction is cheap to read.
pub(crate) const CHUNK_TRANSACTIONS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Column {
    /// The records whose keys are the constants below, and the statistics.
    Meta,
    /// Block hash → [`BlockRecord`], for blocks on any branch.
    Blocks,
    /// Height, block hash, chunk number → the chunk's transactions.
    Bodies,
    /// Block hash → the `RuleError` of a stored block that proved invalid.
    Invalid,
    /// Height → hash, along the best chain. The columns below follow the best chain too.
    Best,
    /// Height → the addresses that the block touched, each with the account before it.
    Undo,
    /// Address → account.
    Accounts,
    /// Transaction id → [`crate::Position`].
    Transactions,
    /// Address, position → nothing for a transfer, the amount for a reward.
    History,
}

impl Column {
    pub(crate) const ALL: [Self; 9] = {
        use Column::*;
        [Meta, Blocks, Bodies, Invalid, Best, Undo, Accounts, Transactions, History]
    };

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Meta => "default",
            Self::Blocks => "blocks",
            Self::Bodies => "bodies",
            Self::Invalid => "invalid",
            Self::Best => "best",
            Self::Undo => "undo",
            Self::Accounts => "accounts",
            Self::Transactions => "transactions",
            Self::History => "history",
        }
    }

    /// The height of the block that a row belongs to, if pruning deletes the row.
    pub(crate) fn height_of(self, key: &[u8], value: &[u8]) -> Option<u64> {
        match self {
            Self::Bodies | Self::Undo => key.first_chunk().copied().map(u64::from_be_bytes),
            Self::History => {
                key.get(size_of::<Address>()..)?.first_chunk().copied().map(u64::from_be_bytes)
            }
            Self::Transactions => value.first_chunk().copied().map(u64::from_le_bytes),
            _ => None,
        }
    }

    pub(crate) fn decode<T: BorshDeserialize>(self, bytes: &[u8]) -> Result<T, StoreError> {
        borsh::from_slice(bytes).map_err(|error| {
            StoreError::Damaged(format!("a record in `{}` does not decode: {error}", self.name()))
        })
    }
}

/// The hash of the block that the state belongs to.
pub(crate) const TIP: &[u8] = b"tip";
/// The accumulator of the accounts.
pub(crate) const ACCUMULATOR: &[u8] = b"accumulator";
/// A [`Reorganisation`], while one is under way.
pub(crate) const REORGANISATION: &[u8] = b"reorganisation";
/// The start of a key for each tip that a reorganisation has left, until its transactions are known to
/// be kept elsewhere. The tip's hash is the rest of the key, and the value.
pub(crate) const ABANDONED: &[u8] = b"abandoned";
/// Transactions whose blocks this database does not hold, after a rewind or after it has replaced
/// another. They stay until they are known to be kept elsewhere.
pub(crate) const STRANDED: &[u8] = b"stranded";
/// The start of a key for the last block of each side branch. Its work and its hash are the rest of the
/// key, and the hash is the value.
pub(crate) const BRANCH_END: &[u8] = b"end/";
/// An empty value, while those keys are complete. Release 0.2.0 wrote none of them.
pub(crate) const BRANCH_ENDS_INDEXED: &[u8] = b"ends";
/// The number of the migration that is under way, and the place that it has reached.
pub(crate) const MIGRATION: &[u8] = b"migration";
/// An [`Extent`], unless it is that of an archive.
pub(crate) const EXTENT: &[u8] = b"extent";
/// How far a [`crate::Staging`] has come.
pub(crate) const STAGING: &[u8] = b"staging";
/// The rules that each upgrade brings, under which the blocks were judged, unless there are none.
pub(crate) const UPGRADES: &[u8] = b"upgrades";

/// What a database lacks.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct Extent {
    /// The height from which it holds every body.
    pub(crate) earliest_body: u64,
    /// The height of the snapshot that it began with, or 0.
    pub(crate) unverified: u64,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct BlockRecord {
    pub(crate) entry: Entry,
    pub(crate) transactions: u32,
}

impl BlockRecord {
    /// The entry in an encoded record.
    pub(crate) fn entry_in(bytes: &[u8]) -> Result<Entry, StoreError> {
        let record: Self = Column::Blocks.decode(bytes)?;
        Ok(record.entry)
    }
}

/// A change of branch that takes more than one commit. A restart resumes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Reorganisation {
    /// The valid tip to return to if the new branch proves invalid.
    pub from: Hash,
    /// The tip of the heavier branch.
    pub to: Hash,
}

pub(crate) fn chunk_key(entry: &Entry, chunk: usize) -> Vec<u8> {
    [&entry.height().to_be_bytes()[..], &entry.hash.0, &(chunk as u16).to_be_bytes()].concat()
}
