//! The chain at one moment.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Entry, Hash};
use zpu_storage::{StoreError, View};

/// A shared [`View`].
#[derive(Clone)]
pub struct Snapshot {
    view: Arc<View>,
}

impl Snapshot {
    pub(super) fn new(view: View) -> Self {
        Self { view: Arc::new(view) }
    }

    /// Whether one is a clone of the other.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.view, &other.view)
    }
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.view
    }
}

impl ChainIndex for Snapshot {
    type Error = StoreError;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, StoreError> {
        self.view.entry(hash)
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, StoreError> {
        self.view.best_hash(height)
    }
}
