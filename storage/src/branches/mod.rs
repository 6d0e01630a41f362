//! Branches that have left the best chain: finding their payments after a crash, and keeping their
//! blocks when another database takes this one's place.

mod ends;

use zpu_consensus::{ChainIndex, Entry, Hash, Transaction};

use crate::{
    Durability, Edit, Store, StoreError, View,
    schema::{ABANDONED, Column, STRANDED},
};

/// Side branches are copied in commits of this many bytes.
const COPY_MEMORY: usize = 8 << 20;

fn abandoned_key(tip: &Hash) -> Vec<u8> {
    [ABANDONED, &tip.0].concat()
}

impl View {
    /// The tips that [`Edit::add_abandoned`] has recorded, as far as they are committed.
    pub fn abandoned(&self) -> Result<Vec<Hash>, StoreError> {
        let mut tips = Vec::new();
        self.for_each_with_prefix(ABANDONED, |_, tip| {
            tips.push(Column::Meta.decode(tip)?);
            Ok(())
        })?;
        Ok(tips)
    }

    /// The transactions that [`Edit::set_stranded`] has recorded.
    pub fn stranded(&self) -> Result<Vec<Transaction>, StoreError> {
        Ok(self.get(Column::Meta, STRANDED)?.unwrap_or_default())
    }
}

impl Edit {
    /// Records a tip that a reorganisation has left, so that its transactions can be found after a
    /// crash.
    pub fn add_abandoned(&mut self, tip: &Hash) {
        self.put(Column::Meta, &abandoned_key(tip), tip);
    }

    /// Forgets such a tip, once its transactions are kept elsewhere.
    pub fn remove_abandoned(&mut self, tip: &Hash) -> Result<(), StoreError> {
        self.delete(Column::Meta, &abandoned_key(tip));
        // Release 0.2.0 stored one tip, under the bare prefix.
        if self.get(Column::Meta, ABANDONED)? == Some(*tip) {
            self.delete(Column::Meta, ABANDONED);
        }
        Ok(())
    }

    /// Records transactions whose blocks this database does not hold, so that the mempool can take
    /// them. They come from a rewind, or from the database that this one replaces.
    pub fn set_stranded(&mut self, transactions: &[Transaction]) {
        if transactions.is_empty() {
            self.delete(Column::Meta, STRANDED);
        } else {
            self.put(Column::Meta, STRANDED, &transactions);
        }
    }
}

impl Store {
    /// Stores the valid branches of another database that fork from blocks which this one has, as
    /// far as both keep bodies. It does not choose among them.
    pub fn copy_side_branches(&self, source: &View) -> Result<(), StoreError> {
        let mut edit = self.edit()?;
        let mut missing: Vec<Entry> = Vec::new();
        source.for_each_block(|entry| {
            let has_body = !source.is_pruned(&entry) && !edit.is_pruned(&entry);
            if has_body && edit.entry(&entry.hash)?.is_none() {
                missing.push(entry);
            }
            Ok(())
        })?;
        missing.sort_by_key(Entry::height);
        for entry in missing {
            let has_parent = edit.entry(&entry.header.parent)?.is_some();
            if has_parent && source.invalidity(&entry.hash)?.is_none() {
                edit.store_body(entry, &source.block(&entry)?.transactions);
                edit.add_branch_end(&entry);
            }
            if edit.memory() > COPY_MEMORY {
                self.commit(edit, Durability::Lazy)?;
                edit = self.edit()?;
            }
        }
        self.commit(edit, Durability::Lazy)
    }
}
