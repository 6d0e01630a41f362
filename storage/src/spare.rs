//! The spare database: making it, promoting it and deleting it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zpu_consensus::Params;

use crate::{
    Durability, Edit, Store, StoreError, backend::Backend, folder::Layout, home::Home,
    rocks::Access,
};

/// What a live database and its spare share.
pub(crate) struct Slots {
    pub(crate) home: Box<dyn Home>,
    state: Mutex<State>,
}

struct State {
    layout: Layout,
    /// Whether the live one lacks old bodies.
    is_pruned: bool,
    open: [Option<Weak<dyn Backend>>; 2],
}

impl Slots {
    pub(crate) fn live(
        home: Box<dyn Home>,
        layout: Layout,
        backend: Arc<dyn Backend>,
    ) -> Result<Store, StoreError> {
        let is_pruned = crate::View::new(backend.snapshot())?.earliest_body() > 0;
        if !layout.has_spare {
            home.wipe(1 - layout.live)?;
        }
        let state = Mutex::new(State { layout, is_pruned, open: [None, None] });
        Arc::new(Self { home, state }).store(layout.live, backend)
    }

    fn store(
        self: &Arc<Self>,
        slot: usize,
        backend: Arc<dyn Backend>,
    ) -> Result<Store, StoreError> {
        self.state.lock().open[slot] = Some(Arc::downgrade(&backend));
        let store =
            Store { backend, slots: self.clone(), slot, receipt_file: None, last_run: None };
        if let earliest @ 1.. = store.view()?.earliest_body() {
            store.backend.discard_below(earliest)?;
        }
        Ok(store)
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Result<(), StoreError> {
        let mut state = self.state.lock();
        change(&mut state);
        self.home.record(state.layout, state.is_pruned || state.layout.live != 0)
    }

    /// Comes before the first row of a slot is pruned.
    pub(crate) fn mark_partial(&self, slot: usize) -> Result<(), StoreError> {
        self.change(|state| state.is_pruned |= slot == state.layout.live)
    }

    pub(crate) fn close_other(&self, slot: usize) -> Result<(), StoreError> {
        let other = self.state.lock().open[1 - slot].as_ref().and_then(Weak::upgrade);
        other.map_or(Ok(()), |other| other.close())
    }
}

/// These are called on the live database, and while no [`Store`] of the spare exists unless one is passed.
impl Store {
    /// Whether an earlier run has left a spare.
    pub fn has_spare(&self) -> bool {
        self.slots.state.lock().layout.has_spare
    }

    /// Opens the spare, or makes one with only the genesis block.
    pub fn spare(&self, params: &Params) -> Result<Self, StoreError> {
        let home = &self.slots.home;
        let slot = 1 - self.slot;
        if self.has_spare() {
            return self.slots.store(slot, home.open(slot, Access::Write)?);
        }
        home.wipe(slot)?;
        let backend = home.open(slot, Access::Create)?;
        backend
            .write(&Edit::genesis(backend.snapshot(), params).into_writes(), Durability::Synced)?;
        self.slots.change(|state| state.layout.has_spare = true)?;
        self.slots.store(slot, backend)
    }

    /// Whether a [`crate::View`] of this database still needs its files.
    pub fn is_read(&self) -> bool {
        self.backend.is_read() || Arc::strong_count(&self.backend) > 1
    }

    /// Deletes the spare.
    pub fn delete_spare(&self) -> Result<(), StoreError> {
        self.slots.change(|state| state.layout.has_spare = false)?;
        self.slots.home.wipe(1 - self.slot)
    }

    /// Makes the spare the live database, durably and in one step, and swaps the two handles. Unless
    /// `keeps_old`, the next opening deletes the old one.
    pub fn promote(&mut self, spare: &mut Self, keeps_old: bool) -> Result<(), StoreError> {
        self.commit(self.edit()?, Durability::Synced)?;
        spare.commit(spare.edit()?, Durability::Synced)?;
        let layout = Layout { live: spare.slot, has_spare: keeps_old };
        let is_pruned = spare.view()?.earliest_body() > 0;
        self.slots.change(|state| (state.layout, state.is_pruned) = (layout, is_pruned))?;
        std::mem::swap(&mut self.backend, &mut spare.backend);
        std::mem::swap(&mut self.slot, &mut spare.slot);
        // For the receipt.
        self.commit(self.edit()?, Durability::Synced)
    }
}
