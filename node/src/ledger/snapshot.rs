//! The chain at one moment.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Entry, Fit, Hash, Pins};
use zpu_storage::{StoreError, View};

/// A shared [`View`], with the pins that were in force.
#[derive(Clone)]
pub struct Snapshot {
    shared: Arc<Shared>,
}

struct Shared {
    view: View,
    pins: Arc<Pins>,
    fit: Fit,
}

impl Snapshot {
    pub(crate) fn new(view: View, pins: Arc<Pins>) -> Result<Self, StoreError> {
        let fit = pins.fit_of_best(&view, view.tip().height())?;
        Ok(Self { shared: Arc::new(Shared { view, pins, fit }) })
    }

    /// Whether one is a clone of the other.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// The pins and the exclusions.
    pub fn pins(&self) -> &Arc<Pins> {
        &self.shared.pins
    }

    /// How the best chain stands to them.
    pub(crate) fn fit(&self) -> &Fit {
        &self.shared.fit
    }

    /// Whether the best chain has every pin and no excluded block. Until it has, the node only keeps
    /// it for want of a better.
    pub(crate) fn meets_pins(&self) -> bool {
        self.pins().are_met_by(self.fit())
    }

    /// The height of the highest pin that the best chain has. That block and those below are final.
    pub fn final_height(&self) -> Option<u64> {
        self.fit().last_reached.map(|pin| pin.height)
    }

    /// Whether this chain is better than that of another database, under the same pins.
    pub(crate) fn is_better_than(&self, other: &Self) -> Result<bool, StoreError> {
        if !self.meets_pins() {
            return Ok(false);
        }
        if other.meets_pins() {
            return Ok(self.tip().outweighs(other.tip()));
        }
        // If the other has every pin and fails only by an excluded block, its part below that block
        // is allowed. Ours must then be at least as heavy as that part.
        match (other.fit().excluded, other.pins().last()) {
            (Some(excluded), last) if other.fit().last_reached == last => {
                let last_allowed = other.best_entry(excluded.height.saturating_sub(1))?;
                Ok(!last_allowed.outweighs(self.tip()))
            }
            _ => Ok(true),
        }
    }
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.shared.view
    }
}

impl ChainIndex for Snapshot {
    type Error = StoreError;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, StoreError> {
        self.shared.view.entry(hash)
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, StoreError> {
        self.shared.view.best_hash(height)
    }
}
