//! A block that one of this node's miners has found, and what has become of it.

use serde::{Deserialize, Serialize};
use zpu_api::BlockFate;
use zpu_consensus::{Block, ChainIndex, Hash, Params};
use zpu_storage::StoreError;

use super::rig::RigId;
use crate::ledger::Snapshot;

/// A block, and what it pays in reward and fees while it is on the best chain.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Paid {
    pub(crate) height: u64,
    pub(crate) hash: Hash,
    pub(crate) amount: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finder {
    /// One of the node's own workers, by its number.
    Worker(usize),
    Rig(RigId),
    /// Release 0.2.0 did not record who had found a block.
    Unknown,
}

/// One line of the journal.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Found {
    #[serde(flatten)]
    pub(super) paid: Paid,
    pub(super) found_at_ms: u64,
    pub(super) by: Finder,
}

impl Paid {
    pub(crate) fn of(params: &Params, block: &Block) -> Self {
        let fees = block.transactions.iter().map(|transaction| transaction.fee);
        let amount = fees.fold(params.reward(block.header.height), u64::saturating_add);
        Self { height: block.header.height, hash: block.header.hash(), amount }
    }

    /// A block has no fate while the chain has not reached its height: it is being written, or the
    /// node is syncing again.
    pub(super) fn fate(&self, snapshot: &Snapshot) -> Result<Option<BlockFate>, StoreError> {
        Ok(match snapshot.best_hash(self.height)? {
            Some(best) if best == self.hash => Some(BlockFate::Accepted),
            Some(_) => Some(BlockFate::Orphaned),
            None => snapshot.entry(&self.hash)?.map(|_| BlockFate::Orphaned),
        })
    }
}
