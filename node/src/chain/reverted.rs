//! What follows a change of branch: its transactions return to the pool, and the operator is told.

use zpu_consensus::{ChainIndex, Entry};
use zpu_storage::{StoreError, View};

use super::Chain;

/// Honest miners seldom race for more blocks than this.
const DEEP: u64 = 6;

/// A change of branch of [`DEEP`] blocks or more.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeepChange {
    pub(crate) depth: u64,
    /// The work of the blocks that were reverted.
    pub(crate) work: u128,
    /// The tip's height after it.
    pub(crate) height: u64,
}

impl Chain {
    /// Returns the transactions of the blocks up to `old_tip` that are off the best chain, oldest
    /// first and a block at a time, so that there may be any number. `source` holds those blocks.
    /// Gives the last common block.
    pub(super) fn restore_branch(
        &self,
        source: &View,
        old_tip: Entry,
    ) -> Result<Entry, StoreError> {
        let snapshot = self.snapshot();
        let (mut with_transactions, mut fork) = (Vec::new(), old_tip);
        while !snapshot.is_best(&fork)? {
            if !source.is_pruned(&fork) && source.transaction_count(&fork)? > 0 {
                with_transactions.push(fork.hash);
            }
            fork = source.stored(&fork.header.parent)?;
        }
        for hash in with_transactions.iter().rev() {
            self.mempool.restore(source.block(&source.stored(hash)?)?.transactions)?;
        }
        Ok(fork)
    }

    /// `dropped_before` is how many transactions the pool had dropped before the change.
    pub(super) fn finish_reorganisation(
        &self,
        source: &View,
        old_tip: Entry,
        dropped_before: u64,
    ) -> Result<(), StoreError> {
        let fork = self.restore_branch(source, old_tip)?;
        let (depth, work) =
            (old_tip.height() - fork.height(), old_tip.total_work - fork.total_work);
        let (fork_height, height) = (fork.height(), self.snapshot().tip().height());
        if depth >= DEEP {
            tracing::warn!(fork_height, reverted = depth, %work, height, "changed to a heavier branch, in a deep reorganisation");
            *self.last_deep_change.lock() = Some(DeepChange { depth, work, height });
        } else {
            tracing::info!(fork_height, reverted = depth, height, "changed to a heavier branch");
        }
        let lost = self.pool().0.fates.total() - dropped_before;
        if lost > 0 {
            tracing::warn!(
                lost,
                "the change of branch lost payments: others took their nonces, or the pool is full"
            );
        }
        Ok(())
    }
}
