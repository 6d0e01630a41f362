//! What follows a change of branch: its transactions return to the mempool, and the operator is told.

use zpu_consensus::{ChainIndex, Entry, Hash};
use zpu_storage::{Durability, Store, StoreError, View};

use super::state::{Chain, DeepChange};
use crate::mempool::CAPACITY;

/// Honest miners seldom race for more blocks than this.
const DEEP: u64 = 6;

/// The blocks up to `old_tip` that are off the best chain of `best`, and whose transactions `source`
/// holds, oldest first. Then the last common block.
fn blocks_off(
    best: &View,
    source: &View,
    old_tip: Entry,
) -> Result<(Vec<Hash>, Entry), StoreError> {
    let mut blocks = Vec::new();
    let mut fork = old_tip;
    while !best.is_best(&fork)? {
        if !source.is_pruned(&fork) && source.transaction_count(&fork)? > 0 {
            blocks.push(fork.hash);
        }
        fork = source.stored(&fork.header.parent)?;
    }
    blocks.reverse();
    Ok((blocks, fork))
}

/// Writes into `new` the transactions that only `old` has confirmed, as many as a mempool takes. After
/// the swap, a start would find them nowhere else.
pub(super) fn record_stranded(old: &View, new: &Store) -> Result<(), StoreError> {
    let mut edit = new.edit()?;
    let mut stranded = Vec::new();
    let (blocks, _) = blocks_off(&edit, old, *old.tip())?;
    for hash in blocks {
        for transaction in old.block(&old.stored(&hash)?)?.transactions {
            if edit.position(&transaction.id())?.is_none() {
                stranded.push(transaction);
            }
        }
        if stranded.len() >= CAPACITY {
            stranded.truncate(CAPACITY);
            break;
        }
    }
    edit.set_stranded(&stranded);
    new.commit(edit, Durability::Lazy)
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
        let (blocks, fork) = blocks_off(&self.snapshot(), source, old_tip)?;
        for hash in blocks {
            self.mempool.restore(source.block(&source.stored(&hash)?)?.transactions)?;
        }
        Ok(fork)
    }

    /// `dropped_before` is how many transactions the mempool had dropped before the change.
    pub(super) fn finish_reorganisation(
        &self,
        source: &View,
        old_tip: Entry,
        dropped_before: u64,
    ) -> Result<(), StoreError> {
        let fork = self.restore_branch(source, old_tip)?;
        self.restored.lock().abandoned_tips.push(old_tip.hash);
        let depth = old_tip.height() - fork.height();
        let work = old_tip.total_work - fork.total_work;
        let fork_height = fork.height();
        let height = self.snapshot().tip().height();
        if depth >= DEEP {
            tracing::warn!(fork_height, reverted = depth, %work, height, "changed to a heavier branch, in a deep reorganisation");
            *self.last_deep_change.lock() = Some(DeepChange { depth, work, height });
        } else {
            tracing::info!(fork_height, reverted = depth, height, "changed to a heavier branch");
        }
        let lost = self.mempool().dropped_count() - dropped_before;
        if lost > 0 {
            tracing::warn!(
                lost,
                "the change of branch lost payments: others took their nonces, or the pool is full"
            );
        }
        Ok(())
    }
}
