//! A disk in memory that can fail and lose power, for tests and simulations.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    Durability, StoreError,
    backend::{Backend, Row, Scan, Snapshot, Visitor},
    folder::{Layout, Slot},
    rocks::Access,
    schema::Column,
    volume::Volume,
    writes::Writes,
};

type Tables = [imbl::OrdMap<Arc<[u8]>, Arc<[u8]>>; Column::ALL.len()];

/// Stands in for RocksDB under [`crate::Store::in_memory`]. Clones share one disk.
#[derive(Clone, Default)]
pub struct MemoryDisk {
    disk: Arc<Mutex<Disk>>,
    /// The slot that this handle reads and writes.
    slot: Slot,
}

#[derive(Default)]
struct Disk {
    written: [Tables; 2],
    synced: [Tables; 2],
    layout: Layout,
    writes_left: Option<usize>,
}

impl MemoryDisk {
    /// Makes the disk full after this many more commits, or gives it room again.
    pub fn fill_after(&self, commits: Option<usize>) {
        self.disk.lock().writes_left = commits;
    }

    /// Forgets every commit since the last synced one.
    pub fn lose_power(&self) {
        let mut disk = self.disk.lock();
        disk.written = disk.synced.clone();
    }

    pub(crate) fn layout(&self) -> Layout {
        self.disk.lock().layout
    }
}

impl Volume for MemoryDisk {
    fn record(&self, layout: Layout, _format: u32) -> Result<(), StoreError> {
        // An empty write, which fails on a full disk as the label's would.
        self.write(&Writes::default(), Durability::Lazy)?;
        self.disk.lock().layout = layout;
        Ok(())
    }

    fn open(&self, slot: Slot, _: Access) -> Result<Arc<dyn Backend>, StoreError> {
        Ok(Arc::new(Self { slot, ..self.clone() }))
    }

    fn wipe(&self, slot: Slot) -> Result<(), StoreError> {
        let mut disk = self.disk.lock();
        disk.written[slot.index()] = Tables::default();
        disk.synced[slot.index()] = Tables::default();
        Ok(())
    }

    fn size(&self) -> u64 {
        let disk = self.disk.lock();
        let mut size = 0;
        for table in disk.written.iter().flatten() {
            for (key, value) in table {
                size += (key.len() + value.len()) as u64;
            }
        }
        size
    }
}

impl Backend for MemoryDisk {
    fn snapshot(&self) -> Arc<dyn Snapshot> {
        Arc::new(self.disk.lock().written[self.slot.index()].clone())
    }

    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError> {
        let mut disk = self.disk.lock();
        if let Some(left) = &mut disk.writes_left {
            if *left == 0 {
                return Err(StoreError::Full("in memory".into()));
            }
            *left -= 1;
        }
        for (column, table) in Column::ALL.into_iter().zip(&mut disk.written[self.slot.index()]) {
            for (key, value) in writes.of(column) {
                match value {
                    Some(value) => table.insert(key.into(), value.into()),
                    None => table.remove(key),
                };
            }
        }
        if durability == Durability::Synced {
            disk.synced[self.slot.index()] = disk.written[self.slot.index()].clone();
        }
        Ok(())
    }

    fn discard_below(&self, height: u64) -> Result<(), StoreError> {
        let mut disk = self.disk.lock();
        for (column, table) in Column::ALL.into_iter().zip(&mut disk.written[self.slot.index()]) {
            for (key, value) in table.clone() {
                if column.height_of(&key, &value).is_some_and(|row_height| row_height < height) {
                    table.remove(&key);
                }
            }
        }
        Ok(())
    }

    fn clear(&self, column: Column) -> Result<(), StoreError> {
        self.disk.lock().written[self.slot.index()][column as usize].clear();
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
            Scan::UpFrom(key) => Box::new(table.range(Arc::<[u8]>::from(key)..)),
            Scan::DownFrom(key) => Box::new(table.range(..=Arc::<[u8]>::from(key)).rev()),
        };
        for (key, value) in rows {
            if !visit(key, value)? {
                break;
            }
        }
        Ok(())
    }

    fn rows_at_or_below(
        &self,
        column: Column,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Row>>, StoreError> {
        let table = &self[column as usize];
        let mut rows = Vec::new();
        for key in keys {
            let row = table.range(..=Arc::<[u8]>::from(key.as_slice())).next_back();
            rows.push(row.map(|(key, value)| (key.to_vec(), value.to_vec())));
        }
        Ok(rows)
    }
}
