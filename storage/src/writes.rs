//! The rows that one commit writes.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use crate::schema::Column;

/// New values by column and key; `None` deletes. A full block sets some 35,000, so they share one
/// buffer, and are sorted only when committed.
#[derive(Clone, Default)]
pub(crate) struct Writes {
    bytes: Vec<u8>,
    columns: [HashTable<Row>; Column::ALL.len()],
    /// Keyed at random, because senders choose addresses.
    hasher: RandomState,
}

/// Where a key lies in the buffer. Its value follows it.
#[derive(Clone, Copy)]
struct Row {
    start: usize,
    key_size: u32,
    /// `None` if the row is deleted.
    value_size: Option<u32>,
}

impl Row {
    fn key(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..self.key_end()]
    }

    fn key_end(self) -> usize {
        self.start + self.key_size as usize
    }

    fn value(self, bytes: &[u8]) -> Option<&[u8]> {
        let value_end = self.key_end() + self.value_size? as usize;
        Some(&bytes[self.key_end()..value_end])
    }
}

/// A key's first eight bytes, padded with zeroes, as a number that sorts as they do.
fn sort_prefix(key: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| key.get(index).copied().unwrap_or(0)))
}

impl Writes {
    pub(crate) fn set(&mut self, column: Column, key: &[u8], value: Option<&[u8]>) {
        let Self { bytes, columns, hasher } = self;
        let size = |part: &[u8]| u32::try_from(part.len()).expect("no record nears 4 GiB");
        let row = Row { start: bytes.len(), key_size: size(key), value_size: value.map(size) };
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(value.unwrap_or_default());
        let hash_of = |row: &Row| hasher.hash_one(row.key(bytes));
        let has_same_key = |other: &Row| other.key(bytes) == key;
        columns[column as usize].entry(hash_of(&row), has_same_key, hash_of).insert(row);
    }

    /// `Some(None)` for a deleted key, `None` for one that is not written.
    pub(crate) fn get(&self, column: Column, key: &[u8]) -> Option<Option<&[u8]>> {
        let rows = &self.columns[column as usize];
        // This spares every reader the hashing, as only an edit has rows.
        if rows.is_empty() {
            return None;
        }
        let row = rows.find(self.hasher.hash_one(key), |row| row.key(&self.bytes) == key)?;
        Some(row.value(&self.bytes))
    }

    /// A column's keys, ascending, each with its last value.
    pub(crate) fn of(&self, column: Column) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let bytes = &self.bytes[..];
        // A key's first bytes nearly always settle its place, without a visit to the buffer.
        let rows = self.columns[column as usize].iter();
        let mut rows: Vec<_> = rows.map(|row| (sort_prefix(row.key(bytes)), row)).collect();
        rows.sort_unstable_by(|(prefix_a, a), (prefix_b, b)| {
            prefix_a.cmp(prefix_b).then_with(|| a.key(bytes).cmp(b.key(bytes)))
        });
        rows.into_iter().map(move |(_, row)| (row.key(bytes), row.value(bytes)))
    }

    /// The bytes in use, which are more than RocksDB's batch of the same rows takes.
    pub(crate) fn memory(&self) -> usize {
        self.bytes.len() + self.columns.iter().map(HashTable::allocation_size).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn each_column_behaves_as_a_sorted_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut writes = Writes::default();
        let mut models = [BTreeMap::new(), BTreeMap::new()];
        // Two letters, so that keys repeat, end in zeroes and share their first eight bytes.
        let mut bytes = |most| Vec::from_iter((0..random.usize(..=most)).map(|_| random.u8(..2)));
        for step in 0..5000 {
            let column = Column::ALL[step % 2];
            let model = &mut models[step % 2];
            let key = bytes(11);
            let value = (step % 5 > 0).then(|| bytes(3));
            let other = bytes(11);
            writes.set(column, &key, value.as_deref());
            model.insert(key, value);
            assert_eq!(writes.get(column, &other), model.get(&other).map(Option::as_deref));
        }
        for (column, model) in Column::ALL.into_iter().zip(&models) {
            assert!(writes.of(column).eq(model.iter().map(|(key, it)| (&key[..], it.as_deref()))));
        }
    }
}
