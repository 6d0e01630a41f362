//! What the live database and its spare share: which of the two slots each is in.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::{
    StoreError, View,
    backend::Backend,
    folder::{Layout, Slot},
    format::{FORMAT, PARTIAL_FORMAT},
    volume::Volume,
};

/// The two slots of one volume.
pub(crate) struct Slots {
    pub(crate) volume: Box<dyn Volume>,
    state: Mutex<State>,
}

struct State {
    layout: Layout,
    /// Whether the live one lacks old bodies.
    is_pruned: bool,
    open: [Option<Weak<dyn Backend>>; 2],
}

impl Slots {
    /// Deletes what an earlier run has left in the other slot, unless that is a whole spare.
    pub(crate) fn new(
        volume: Box<dyn Volume>,
        layout: Layout,
        live: &dyn Backend,
    ) -> Result<Arc<Self>, StoreError> {
        let is_pruned = View::new(live.snapshot())?.earliest_body() > 0;
        if !layout.has_spare {
            volume.wipe(layout.live.other())?;
        }
        let state = Mutex::new(State { layout, is_pruned, open: [None, None] });
        Ok(Arc::new(Self { volume, state }))
    }

    /// Remembers an open database, for [`Self::close_other`].
    pub(crate) fn set_open(&self, slot: Slot, backend: &Arc<dyn Backend>) {
        self.state.lock().open[slot.index()] = Some(Arc::downgrade(backend));
    }

    pub(crate) fn has_spare(&self) -> bool {
        self.state.lock().layout.has_spare
    }

    pub(crate) fn set_has_spare(&self, has_spare: bool) -> Result<(), StoreError> {
        self.change(|state| state.layout.has_spare = has_spare)
    }

    /// Makes the slot that `layout` names the live one. `live` shows the database that is in it.
    pub(crate) fn switch(&self, layout: Layout, live: &View) -> Result<(), StoreError> {
        self.change(|state| {
            state.layout = layout;
            state.is_pruned = live.earliest_body() > 0;
        })
    }

    /// Must be called before the first row of a slot is pruned, so that a release which cannot read
    /// a pruned database refuses the folder.
    pub(crate) fn mark_partial(&self, slot: Slot) -> Result<(), StoreError> {
        self.change(|state| {
            if slot == state.layout.live {
                state.is_pruned = true;
            }
        })
    }

    /// Closes the database in the slot that is not `slot`, if it is open.
    pub(crate) fn close_other(&self, slot: Slot) -> Result<(), StoreError> {
        let other = self.state.lock().open[slot.other().index()].as_ref().and_then(Weak::upgrade);
        match other {
            Some(other) => other.close(),
            None => Ok(()),
        }
    }

    /// Changes the state, and records it on the volume.
    fn change(&self, change: impl FnOnce(&mut State)) -> Result<(), StoreError> {
        let mut state = self.state.lock();
        change(&mut state);
        let is_partial = state.is_pruned || state.layout.live != Slot::First;
        self.volume.record(state.layout, if is_partial { PARTIAL_FORMAT } else { FORMAT })
    }
}
