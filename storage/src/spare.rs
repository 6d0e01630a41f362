//! The spare database: making it, promoting it and deleting it.

use std::sync::Arc;

use zpu_consensus::Params;

use crate::{Durability, Store, StoreError, edit::write_genesis, folder::Layout, rocks::Access};

/// What becomes of the live database when the spare takes its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldDatabase {
    /// It is the spare from then on.
    Keep,
    /// The next opening deletes it, unless that has been done before.
    Delete,
}

/// These are called on the live database. No [`Store`] of the spare may exist meanwhile, except the
/// one that is passed.
impl Store {
    /// Whether an earlier run has left a spare.
    pub fn has_spare(&self) -> bool {
        self.slots.has_spare()
    }

    /// Opens the spare, or makes one with only the genesis block.
    pub fn spare(&self, params: &Params) -> Result<Self, StoreError> {
        let volume = &self.slots.volume;
        let slot = self.slot.other();
        if self.has_spare() {
            return Self::in_slot(self.slots.clone(), slot, volume.open(slot, Access::Write)?);
        }
        volume.wipe(slot)?;
        let backend = volume.open(slot, Access::Create)?;
        write_genesis(&*backend, params)?;
        self.slots.set_has_spare(true)?;
        Self::in_slot(self.slots.clone(), slot, backend)
    }

    /// Whether a [`crate::View`] of this database still needs its files.
    pub fn is_read(&self) -> bool {
        self.backend.is_read() || Arc::strong_count(&self.backend) > 1
    }

    /// Deletes the spare.
    pub fn delete_spare(&self) -> Result<(), StoreError> {
        self.slots.set_has_spare(false)?;
        self.slots.volume.wipe(self.slot.other())
    }

    /// Makes the spare the live database, durably and in one step, and swaps the two handles.
    pub fn promote(&mut self, spare: &mut Self, old: OldDatabase) -> Result<(), StoreError> {
        self.sync()?;
        spare.sync()?;
        let layout = Layout { live: spare.slot, has_spare: old == OldDatabase::Keep };
        self.slots.switch(layout, &spare.view()?)?;
        std::mem::swap(&mut self.backend, &mut spare.backend);
        std::mem::swap(&mut self.slot, &mut spare.slot);
        // This writes the receipt of the new tip.
        self.sync()
    }

    /// Makes every commit so far durable, with an empty one.
    fn sync(&self) -> Result<(), StoreError> {
        self.commit(self.edit()?, Durability::Synced)
    }
}
