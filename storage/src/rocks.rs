//! RocksDB and its tuning.

use std::{path::Path, sync::Arc};

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType,
    DBRecoveryMode, LruCacheOptions, Options, ReadOptions, WriteBatch, WriteOptions,
};

use crate::{
    Durability, StoreError,
    backend::{Backend, Scan, Snapshot, Visitor},
    schema::Column,
    writes::Writes,
};

const MIB: usize = 1 << 20;
/// Holds indexes and filters too, so that memory does not grow with the data.
const CACHE_SIZE: usize = 64 * MIB;
/// For all columns together.
const WRITE_BUFFERS_SIZE: usize = 96 * MIB;
/// Bounds the log that a start after a crash replays.
const MAX_LOG_SIZE: u64 = 128 * MIB as u64;
/// Leaves room for peers under `ulimit -n 256`.
const MAX_OPEN_FILES: i32 = 96;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access<'a> {
    Create,
    Write,
    /// Beside a running writer. RocksDB keeps the reader's own log in this folder.
    Follow(&'a Path),
}

pub(crate) struct Rocks {
    db: Arc<DB>,
    follower: bool,
}

impl Rocks {
    pub(crate) fn open(folder: &Path, access: Access<'_>) -> Result<Self, StoreError> {
        let mut options = Options::default();
        options.create_if_missing(access == Access::Create);
        options.create_missing_column_families(access == Access::Create);
        // A crash can tear the log's last record. Damage anywhere else must be an error.
        options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
        // Or a lost log would leave each column at the commit where it was last flushed.
        options.set_atomic_flush(true);
        options.set_db_write_buffer_size(WRITE_BUFFERS_SIZE);
        options.set_max_total_wal_size(MAX_LOG_SIZE);
        options.set_max_open_files(MAX_OPEN_FILES);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 * MIB);

        let mut sharding = LruCacheOptions::default();
        sharding.set_capacity(CACHE_SIZE);
        // Few shards, because one filter of a megabyte or more must fit in each.
        sharding.set_num_shard_bits(1);
        let cache = Cache::new_lru_cache_opts(&sharding);
        let columns = Column::ALL
            .map(|column| ColumnFamilyDescriptor::new(column.name(), tuned(column, &cache)));
        let db = if let Access::Follow(scratch) = access {
            // Open files stay readable after the writer has compacted them away.
            options.set_max_open_files(-1);
            options.set_db_log_dir(scratch);
            DB::open_cf_descriptors_read_only(&options, folder, columns, false)?
        } else {
            DB::open_cf_descriptors(&options, folder, columns)?
        };
        Ok(Self { db: Arc::new(db), follower: matches!(access, Access::Follow(_)) })
    }
}

fn tuned(column: Column, cache: &Cache) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(cache);
    table.set_cache_index_and_filter_blocks(true);
    let mut options = Options::default();
    options.set_write_buffer_size(32 * MIB);
    options.set_target_file_size_base(32 * MIB as u64);
    if matches!(column, Column::Accounts | Column::Blocks) {
        // These are often asked for keys that they lack: new recipients and new blocks.
        table.set_bloom_filter(10.0, false);
        options.set_memtable_prefix_bloom_ratio(0.02);
        options.set_memtable_whole_key_filtering(true);
    } else {
        table.set_block_size(16 << 10);
    }
    // The other columns are mostly hashes, which do not compress.
    let repetitive = matches!(column, Column::Blocks | Column::Bodies | Column::Undo);
    let compression = if repetitive { DBCompressionType::Lz4 } else { DBCompressionType::None };
    options.set_compression_type(compression);
    options.set_block_based_table_factory(&table);
    options
}

fn handle(db: &DB, column: Column) -> &ColumnFamily {
    db.cf_handle(column.name()).expect("the database was opened with every column")
}

impl Backend for Rocks {
    fn snapshot(&self) -> Arc<dyn Snapshot> {
        // A follower has no snapshots, and needs none: it stays as it was when opened.
        Arc::new(Frozen::new(self.db.clone(), |db| (!self.follower).then(|| db.snapshot())))
    }

    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError> {
        let mut batch = WriteBatch::with_capacity_bytes(writes.memory());
        for column in Column::ALL {
            let family = handle(&self.db, column);
            for (key, value) in writes.of(column) {
                match value {
                    Some(value) => batch.put_cf(family, key, value),
                    None => batch.delete_cf(family, key),
                }
            }
        }
        let mut options = WriteOptions::default();
        options.set_sync(durability == Durability::Synced);
        // Each column's keys ascend, so each insertion can start where the last one ended.
        options.set_memtable_insert_hint_per_batch(true);
        Ok(self.db.write_opt(batch, &options)?)
    }

    fn close(&self) -> Result<(), StoreError> {
        let flushed = self.db.flush_wal(true).and_then(|()| {
            let mut options = rocksdb::FlushOptions::default();
            options.set_wait(true);
            self.db.flush_cfs_opt(&Column::ALL.map(|column| handle(&self.db, column)), &options)
        });
        self.db.cancel_all_background_work(true);
        Ok(flushed?)
    }
}

type MaybeSnapshot<'a> = Option<rocksdb::Snapshot<'a>>;

self_cell::self_cell!(
    struct Frozen {
        owner: Arc<DB>,
        #[covariant]
        dependent: MaybeSnapshot,
    }
);

impl Frozen {
    fn parts(&self, column: Column) -> (&DB, &ColumnFamily, ReadOptions) {
        let mut options = ReadOptions::default();
        if let Some(snapshot) = self.borrow_dependent() {
            options.set_snapshot(snapshot);
        }
        (self.borrow_owner(), handle(self.borrow_owner(), column), options)
    }
}

impl Snapshot for Frozen {
    fn get(&self, column: Column, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let (db, family, mut options) = self.parts(column);
        // A peer that syncs from us reads every body once, and would evict the accounts.
        options.fill_cache(column != Column::Bodies);
        Ok(db.get_cf_opt(family, key, &options)?)
    }

    fn get_many(&self, column: Column, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let (db, family, options) = self.parts(column);
        let values = db.batched_multi_get_cf_opt(family, keys.iter().copied(), true, &options);
        values.into_iter().map(|value| Ok(value?.map(|pinned| pinned.to_vec()))).collect()
    }

    fn scan(&self, column: Column, scan: Scan<'_>, visit: Visitor<'_>) -> Result<(), StoreError> {
        let (db, family, options) = self.parts(column);
        let mut cursor = db.raw_iterator_cf_opt(family, options);
        match scan {
            Scan::All => cursor.seek_to_first(),
            Scan::DownFrom(key) => cursor.seek_for_prev(key),
        }
        while let Some((key, value)) = cursor.item()
            && visit(key, value)?
        {
            match scan {
                Scan::All => cursor.next(),
                Scan::DownFrom(_) => cursor.prev(),
            }
        }
        Ok(cursor.status()?)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use super::*;

    #[test]
    fn a_lost_log_leaves_every_column_at_the_same_commit() {
        let folder = tempfile::tempdir().unwrap();
        // Enough to fill one column's write buffer, and next to nothing for the other.
        let rocks = Rocks::open(folder.path(), Access::Create).unwrap();
        for commit in 0..40 {
            let mut writes = Writes::default();
            writes.set(Column::Bodies, &[commit], Some(&vec![commit; MIB]));
            writes.set(Column::Best, &[commit], Some(&[]));
            rocks.write(&writes, Durability::Lazy).unwrap();
        }
        for _ in (0..6000).take_while(|_| rocks.db.live_files().unwrap().is_empty()) {
            std::thread::sleep(Duration::from_millis(10));
        }
        drop(rocks);
        let files = fs::read_dir(folder.path()).unwrap().map(|it| it.unwrap().path());
        for log in files.filter(|it| it.extension() == Some("log".as_ref())) {
            fs::remove_file(log).unwrap();
        }

        let snapshot = Rocks::open(folder.path(), Access::Write).unwrap().snapshot();
        let commits = |column| {
            Vec::from_iter((0..40).filter(|it| snapshot.get(column, &[*it]).unwrap().is_some()))
        };
        assert!((1..40).contains(&commits(Column::Bodies).len()));
        assert_eq!(commits(Column::Best), commits(Column::Bodies));
    }
}
