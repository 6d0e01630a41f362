//! What the rest of the crate needs from a key-value store.

use std::sync::Arc;

use crate::{StoreError, schema::Column, writes::Writes};

/// When a commit must reach the disk. Either way it survives the death of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Before the commit returns.
    Synced,
    /// In the system's own time. A power cut may lose the latest such commits, each as a whole.
    Lazy,
}

/// RocksDB, or memory for simulations.
pub(crate) trait Backend: Send + Sync {
    fn snapshot(&self) -> Arc<dyn Snapshot>;

    /// Applies all of `writes` or none.
    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError>;

    /// Lets go of the bodies, undo records and index rows below this height. Snapshots from before
    /// keep the first two. All may linger until [`Self::reclaim`], so readers must skip them.
    fn discard_below(&self, height: u64) -> Result<(), StoreError>;

    /// Gives the space of all that back. It takes long, and holds up no reader or writer.
    fn reclaim(&self) {}

    /// Keeps the number of files in proportion to the data. It holds up no reader or writer.
    fn merge_small_tables(&self) {}

    /// Deletes every row of a column.
    fn clear(&self, column: Column) -> Result<(), StoreError>;

    /// Whether a snapshot still needs its files.
    fn is_read(&self) -> bool {
        false
    }

    /// Makes all writes durable and stops background work.
    fn close(&self) -> Result<(), StoreError>;
}

/// Takes a key and its value, and says whether to go on.
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<bool, StoreError>;

#[derive(Clone, Copy)]
pub(crate) enum Scan<'a> {
    /// Every key, ascending.
    All,
    /// This key and those above it, ascending.
    UpFrom(&'a [u8]),
    /// This key and those below it, descending.
    DownFrom(&'a [u8]),
}

/// A key and its value.
pub(crate) type Row = (Vec<u8>, Vec<u8>);

/// The store at one moment.
pub(crate) trait Snapshot: Send + Sync {
    fn get(&self, column: Column, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    /// `keys` must ascend.
    fn get_many(&self, column: Column, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        keys.iter().map(|key| self.get(column, key)).collect()
    }

    fn scan(&self, column: Column, scan: Scan<'_>, visit: Visitor<'_>) -> Result<(), StoreError>;

    /// For each key, the row that has it, or else the nearest row below it.
    fn rows_at_or_below(
        &self,
        column: Column,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Row>>, StoreError>;

    /// Makes the writes that it shows durable.
    fn sync(&self) -> Result<(), StoreError> {
        Ok(())
    }
}
