//! Going back to an earlier height, and forgetting every later block on any branch.
//!
//! Each commit leaves a whole database, so a rewind that is cut short can simply be repeated. The
//! payments of the forgotten blocks are kept, for the mempool to take at the next start.

use std::cmp::Reverse;

use zpu_consensus::{ChainIndex, Hash};

use crate::{
    Durability, Edit, Store, StoreError,
    schema::{self, CHUNK_TRANSACTIONS, Column},
};

/// An edit is committed once it holds this many bytes.
const COMMIT_MEMORY: usize = 16 << 20;
/// The payments that are kept, which is as many as a mempool holds.
const MAX_KEPT_PAYMENTS: usize = 65_536;

impl Store {
    /// Undoes the best chain down to `height`, and then deletes the blocks above it. `go_on` is told
    /// the tip's height after each block, and may end the work early by giving `false`.
    ///
    /// The blocks above `height` must not be pruned.
    pub fn rewind(
        &self,
        height: u64,
        mut go_on: impl FnMut(u64) -> bool,
    ) -> Result<(), StoreError> {
        let mut edit = self.edit()?;
        if edit.tip().height() > height {
            let old_tip = edit.tip().hash;
            edit.add_abandoned(&old_tip);
            edit.set_reorganisation(None);
        }
        while edit.tip().height() > height {
            edit.revert()?;
            if !go_on(edit.tip().height()) {
                return self.commit(edit, Durability::Synced);
            }
            if edit.memory() > COMMIT_MEMORY {
                // Synced, or the receipt would make the next start report lost blocks.
                self.commit(edit, Durability::Synced)?;
                edit = self.edit()?;
            }
        }
        self.commit(edit, Durability::Synced)?;
        self.forget_above(height)
    }

    /// Deletes the blocks above a height that is the tip's or higher.
    pub(crate) fn forget_above(&self, height: u64) -> Result<(), StoreError> {
        self.uncount_side_blocks()?;
        let mut edit = self.edit()?;
        let mut later: Vec<(u64, Hash)> = Vec::new();
        edit.for_each_block(|entry| {
            if entry.height() > height {
                later.push((entry.height(), entry.hash));
            }
            Ok(())
        })?;
        // A reorganisation cannot be resumed once either of its tips is gone.
        if let Some(record) = edit.reorganisation()?
            && later.iter().any(|(_, hash)| [record.from, record.to].contains(hash))
        {
            edit.set_reorganisation(None);
            edit.add_abandoned(&record.from);
            self.commit(edit, Durability::Lazy)?;
            edit = self.edit()?;
        }
        edit.strand_payments_above(height)?;
        edit.forget_branch_ends();

        // The highest go first, so that every stored block keeps its parent.
        later.sort_unstable_by_key(|&(height, _)| Reverse(height));
        for (_, hash) in later {
            edit.delete_block(&hash)?;
            if edit.memory() > COMMIT_MEMORY {
                self.commit(edit, Durability::Lazy)?;
                edit = self.edit()?;
            }
        }
        self.commit(edit, Durability::Synced)
    }
}

impl Edit {
    /// Cuts each abandoned branch off at `height`, and keeps the payments above that, oldest first.
    fn strand_payments_above(&mut self, height: u64) -> Result<(), StoreError> {
        let mut stranded = self.stranded()?;
        for tip in self.abandoned()? {
            let mut with_payments: Vec<Hash> = Vec::new();
            let mut entry = self.stored(&tip)?;
            while entry.height() > height {
                if entry.header.tx_root != Hash::ZERO && !self.is_pruned(&entry) {
                    with_payments.push(entry.hash);
                }
                entry = self.stored(&entry.header.parent)?;
            }
            self.remove_abandoned(&tip)?;
            if !self.is_best(&entry)? {
                self.add_abandoned(&entry.hash);
            }
            while stranded.len() < MAX_KEPT_PAYMENTS
                && let Some(hash) = with_payments.pop()
            {
                stranded.extend(self.block(&self.stored(&hash)?)?.transactions);
            }
        }
        stranded.truncate(MAX_KEPT_PAYMENTS);
        self.set_stranded(&stranded);
        Ok(())
    }

    /// Deletes all that is known of a block that is off the best chain.
    fn delete_block(&mut self, hash: &Hash) -> Result<(), StoreError> {
        let entry = self.stored(hash)?;
        let chunks = self.transaction_count(&entry)?.div_ceil(CHUNK_TRANSACTIONS);
        for chunk in 0..chunks {
            self.delete(Column::Bodies, &schema::chunk_key(&entry, chunk));
        }
        self.delete(Column::Blocks, &hash.0);
        self.delete(Column::Invalid, &hash.0);
        Ok(())
    }
}
