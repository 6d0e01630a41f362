//! What the rest of the crate needs from a key-value store.

use std::{collections::BTreeMap, sync::Arc};

use crate::{Durability, StoreError, schema::Column};

/// RocksDB, or memory for simulations.
pub(crate) trait Backend: Send + Sync {
    fn snapshot(&self) -> Arc<dyn Snapshot>;

    /// Applies all of `writes` or none.
    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError>;

    /// Makes all writes durable and stops background work.
    fn close(&self) -> Result<(), StoreError>;
}

/// Takes a key and its value, and says whether to go on.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool, StoreError>;

#[derive(Clone, Copy)]
pub(crate) enum Scan<'a> {
    /// Every key, ascending.
    All,
    /// This key and those below it, descending.
    DownFrom(&'a [u8]),
}

/// The store at one moment.
pub(crate) trait Snapshot: Send + Sync {
    fn get(&self, column: Column, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// `keys` must ascend.
    fn get_many(&self, column: Column, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        keys.iter().map(|key| self.get(column, key)).collect()
    }

    fn scan(&self, column: Column, scan: Scan<'_>, visit: Visitor<'_>) -> Result<(), StoreError>;
}

/// New values by column and key; `None` deletes.
#[derive(Clone, Default)]
pub(crate) struct Writes {
    columns: [BTreeMap<Vec<u8>, Option<Vec<u8>>>; Column::ALL.len()],
    memory: usize,
}

impl Writes {
    /// Two vectors, their allocations and a share of a tree node.
    const MEMORY_PER_ENTRY: usize = 96;

    pub(crate) fn set(&mut self, column: Column, key: &[u8], value: Option<Vec<u8>>) {
        self.memory += Self::MEMORY_PER_ENTRY + key.len() + value.as_ref().map_or(0, Vec::len);
        self.columns[column as usize].insert(key.to_vec(), value);
    }

    /// `Some(None)` for a deleted key, `None` for one that is not written.
    pub(crate) fn get(&self, column: Column, key: &[u8]) -> Option<Option<&[u8]>> {
        self.columns[column as usize].get(key).map(Option::as_deref)
    }

    pub(crate) fn of(&self, column: Column) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.columns[column as usize].iter().map(|(key, value)| (&key[..], value.as_deref()))
    }

    /// An upper estimate, in bytes.
    pub(crate) fn memory(&self) -> usize {
        self.memory
    }
}
