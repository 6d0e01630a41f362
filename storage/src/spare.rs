//! The spare database: making it, promoting it and deleting it.

use std::sync::Arc;

use zpu_consensus::Params;

use crate::{Durability, Edit, Store, StoreError, folder::Layout, rocks::Access};

/// What becomes of the live database when the spare takes its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OldDatabase {
    /// It is the spare from then on.
    Keep,
    /// The next opening deletes it, unless that has been done before.
    Delete,
}

/// These are called on the live database, and while no [`Store`] of the spare exists unless one is passed.
impl Store {
    /// Whether an earlier run has left a spare.
    pub fn has_spare(&self) -> bool {
        self.slots.has_spare()
    }

    /// Opens the spare, or makes one with only the genesis block.
    pub fn spare(&self, params: &Params) -> Result<Self, StoreError> {
        let volume = &self.slots.volume;
        let slot = 1 - self.slot;
        if self.has_spare() {
            return Self::in_slot(self.slots.clone(), slot, volume.open(slot, Access::Write)?);
        }
        volume.wipe(slot)?;
        let backend = volume.open(slot, Access::Create)?;
        let first = Edit::genesis(backend.snapshot(), params);
        backend.write(&first.into_writes(), Durability::Synced)?;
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
        self.slots.volume.wipe(1 - self.slot)
    }

    /// Makes the spare the live database, durably and in one step, and swaps the two handles.
    pub fn promote(&mut self, spare: &mut Self, old: OldDatabase) -> Result<(), StoreError> {
        self.commit(self.edit()?, Durability::Synced)?;
        spare.commit(spare.edit()?, Durability::Synced)?;
        let layout = Layout { live: spare.slot, has_spare: old == OldDatabase::Keep };
        self.slots.switch(layout, &spare.view()?)?;
        std::mem::swap(&mut self.backend, &mut spare.backend);
        std::mem::swap(&mut self.slot, &mut spare.slot);
        // For the receipt.
        self.commit(self.edit()?, Durability::Synced)
    }
}
