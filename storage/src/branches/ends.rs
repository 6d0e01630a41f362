//! The index of side branches, by the last block of each.
//!
//! Every stored block is on the best chain, or is such an end or an ancestor of one. The index may
//! also name a block that has since got children or joined the best chain.

use std::collections::HashSet;

use zpu_consensus::{ChainIndex, Entry, Hash};

use crate::{
    Durability, Edit, Store, StoreError, View,
    backend::Scan,
    schema::{BRANCH_END, BRANCH_ENDS_INDEXED, Column},
};

/// The keys sort by work.
fn key_of(total_work: u128, hash: &Hash) -> Vec<u8> {
    [BRANCH_END, &total_work.to_be_bytes(), &hash.0].concat()
}

impl View {
    /// Visits the committed ends that are off the best chain, heaviest first, while `visit` gives
    /// `true`.
    pub fn branch_ends(
        &self,
        mut visit: impl FnMut(Entry) -> Result<bool, StoreError>,
    ) -> Result<(), StoreError> {
        let last_key = key_of(u128::MAX, &Hash([u8::MAX; 32]));
        self.scan(Column::Meta, Scan::DownFrom(&last_key), &mut |key, value| {
            if !key.starts_with(BRANCH_END) {
                return Ok(false);
            }
            let hash: Hash = Column::Meta.decode(value)?;
            match self.entry(&hash)? {
                Some(end) if !self.is_best(&end)? => visit(end),
                _ => Ok(true),
            }
        })
    }
}

impl Edit {
    /// Records that a stored block is off the best chain, and ends its branch in its parent's place.
    pub fn add_branch_end(&mut self, end: &Entry) {
        let parents_work = end.total_work.saturating_sub(end.header.difficulty.into());
        self.delete(Column::Meta, &key_of(parents_work, &end.header.parent));
        self.put(Column::Meta, &key_of(end.total_work, &end.hash), &end.hash);
    }

    /// Records that a block has joined the best chain.
    pub fn remove_branch_end(&mut self, end: &Entry) {
        self.delete(Column::Meta, &key_of(end.total_work, &end.hash));
    }

    /// Has [`Store::index_branch_ends`] build the index afresh, as it must once blocks are deleted.
    pub fn forget_branch_ends(&mut self) {
        self.delete(Column::Meta, BRANCH_ENDS_INDEXED);
    }
}

impl Store {
    /// Builds the index from every stored header, unless the database has it.
    pub fn index_branch_ends(&self) -> Result<(), StoreError> {
        let view = self.view()?;
        if view.get::<()>(Column::Meta, BRANCH_ENDS_INDEXED)?.is_some() {
            return Ok(());
        }
        let mut edit = self.edit()?;
        view.for_each_with_prefix(BRANCH_END, |key, _| {
            edit.delete(Column::Meta, key);
            Ok(())
        })?;
        let mut side_blocks = Vec::new();
        let mut parents = HashSet::new();
        view.for_each_block(|entry| {
            if !view.is_best(&entry)? {
                side_blocks.push((entry.total_work, entry.hash));
                parents.insert(entry.header.parent);
            }
            Ok(())
        })?;
        for (total_work, hash) in side_blocks {
            if !parents.contains(&hash) {
                edit.put(Column::Meta, &key_of(total_work, &hash), &hash);
            }
        }
        edit.put(Column::Meta, BRANCH_ENDS_INDEXED, &());
        self.commit(edit, Durability::Lazy)
    }
}
