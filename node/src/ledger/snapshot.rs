//! The chain at one moment.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Entry, Hash};
use zpu_storage::{StoreError, View};

/// A shared [`View`].
#[derive(Clone)]
pub struct Snapshot(Arc<View>);

impl Snapshot {
    pub(super) fn new(view: View) -> Self {
        Self(Arc::new(view))
    }

    /// Whether one is a clone of the other.
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

impl ChainIndex for Snapshot {
    type Error = StoreError;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, StoreError> {
        self.0.entry(hash)
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, StoreError> {
        self.0.best_hash(height)
    }
}
