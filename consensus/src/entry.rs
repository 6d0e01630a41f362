//! A header's place in the tree of blocks.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Hash, Header};

/// A header with all that follows from its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    /// The header.
    pub header: Header,
    /// Its hash.
    pub hash: Hash,
    /// The sum of the difficulties from genesis to this block.
    pub total_work: u128,
    /// When the schedule expected this block.
    pub due_ms: u64,
    /// The hash of the ancestor that seeds this block's weights.
    pub anchor: Hash,
}

impl Entry {
    /// The header's height.
    pub fn height(&self) -> u64 {
        self.header.height
    }

    /// Rule: the best chain has the most work, and on a tie the current tip stays.
    pub fn outweighs(&self, tip: &Self) -> bool {
        self.total_work > tip.total_work
    }
}

/// Read access to a tree of blocks in which every block's parent is present.
pub trait ChainIndex {
    /// A failure to read.
    type Error;

    /// Any stored block, on the best chain or not.
    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, Self::Error>;

    /// The block of the best chain at this height.
    fn best_hash(&self, height: u64) -> Result<Option<Hash>, Self::Error>;

    /// Whether this block is on the best chain.
    fn is_best(&self, entry: &Entry) -> Result<bool, Self::Error> {
        Ok(self.best_hash(entry.height())? == Some(entry.hash))
    }

    /// The ancestor of `entry` at `height`, which may be `entry` itself.
    fn ancestor(&self, entry: &Entry, height: u64) -> Result<Option<Hash>, Self::Error> {
        let mut entry = *entry;
        while entry.height() > height {
            if self.is_best(&entry)? {
                return self.best_hash(height);
            }
            let Some(parent) = self.entry(&entry.header.parent)? else { return Ok(None) };
            entry = parent;
        }
        Ok((entry.height() == height).then_some(entry.hash))
    }
}
