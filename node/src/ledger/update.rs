//! What the ledger tells those who follow its tip.

use zpu_consensus::{Address, Entry, Hash};
use zpu_storage::StoreError;

use super::snapshot::Snapshot;

/// Whether a new tip is shown to peers and miners before it is on disk.
pub(crate) enum Announce<'a> {
    No,
    /// This runs once the block has passed every rule, and before its write.
    WhenValid(Box<dyn FnOnce() + 'a>),
}

/// A change of tip that is on disk.
pub(crate) struct ChainUpdate {
    /// The chain after it.
    pub(crate) snapshot: Snapshot,
    pub(crate) old_tip: Entry,
    /// The lowest height at which the best chain changed branch, if it did.
    pub(crate) fork_height: Option<u64>,
    /// The senders in blocks that extended the tip.
    pub(crate) senders: Vec<Address>,
    /// The ids of their transactions.
    pub(crate) confirmed: Vec<Hash>,
}

impl ChainUpdate {
    /// The height above which blocks have left the best chain, if any have.
    pub(crate) fn reverted_above(&self) -> Option<u64> {
        self.fork_height.filter(|&height| height < self.old_tip.height())
    }
}

/// What must keep in step with the tip.
pub(crate) trait Follower {
    /// Runs before readers can see the update.
    fn prepare(&mut self, update: &ChainUpdate) -> Result<(), StoreError>;

    /// Runs once they can.
    fn take(&mut self, update: ChainUpdate) -> Result<(), StoreError>;
}
