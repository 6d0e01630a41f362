//! A disk in memory that can fail and lose power, for tests and simulations.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Durability, StoreError,
    backend::{Backend, Scan, Snapshot, Visitor},
    schema::Column,
    writes::Writes,
};

type Tables = [imbl::OrdMap<Arc<[u8]>, Arc<[u8]>>; Column::ALL.len()];

/// Stands in for RocksDB under [`crate::Store::in_memory`]. Clones share one disk.
#[derive(Clone, Default)]
pub struct MemoryDisk(Arc<Mutex<Disk>>);

#[derive(Default)]
struct Disk {
    written: Tables,
    synced: Tables,
    writes_left: Option<usize>,
}

impl MemoryDisk {
    /// Makes the disk full after this many more commits, or gives it room again.
    pub fn fill_after(&self, commits: Option<usize>) {
        self.0.lock().writes_left = commits;
    }

    /// Forgets every commit since the last synced one.
    pub fn lose_power(&self) {
        let mut disk = self.0.lock();
        disk.written = disk.synced.clone();
    }
}

impl Backend for MemoryDisk {
    fn snapshot(&self) -> Arc<dyn Snapshot> {
        Arc::new(self.0.lock().written.clone())
    }

    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError> {
        let mut disk = self.0.lock();
        if let Some(left) = &mut disk.writes_left {
            *left = left.checked_sub(1).ok_or(StoreError::Full("in memory".into()))?;
        }
        for (column, table) in Column::ALL.into_iter().zip(&mut disk.written) {
            for (key, value) in writes.of(column) {
                match value {
                    Some(value) => table.insert(key.into(), value.into()),
                    None => table.remove(key),
                };
            }
        }
        if durability == Durability::Synced {
            disk.synced = disk.written.clone();
        }
        Ok(())
    }

    fn close(&self) -> Result<(), StoreError> {
        self.write(&Writes::default(), Durability::Synced)
    }
}

impl Snapshot for Tables {
    fn get(&self, column: Column, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self[column as usize].get(key).map(|value| value.to_vec()))
    }

    fn scan(&self, column: Column, scan: Scan<'_>, visit: Visitor<'_>) -> Result<(), StoreError> {
        let table = &self[column as usize];
        let rows: Box<dyn Iterator<Item = _>> = match scan {
            Scan::All => Box::new(table.iter()),
            Scan::DownFrom(key) => Box::new(table.range(..=Arc::<[u8]>::from(key)).rev()),
        };
        for (key, value) in rows {
            if !visit(key, value)? {
                break;
            }
        }
        Ok(())
    }
}
