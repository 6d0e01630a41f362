//! The blocks that relay is fetching or checking. Sync waits for them, and does not fetch them too.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use zpu_consensus::Hash;

/// A set of block hashes. Its clones are the same set.
#[derive(Clone, Debug, Default)]
pub struct InFlight(Arc<Mutex<HashSet<Hash>>>);

impl InFlight {
    pub(crate) fn contains(&self, hash: &Hash) -> bool {
        self.0.lock().contains(hash)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(crate) fn set(&self, hashes: impl Iterator<Item = Hash>) {
        *self.0.lock() = hashes.collect();
    }
}
