//! RocksDB and its tuning.

mod manifest;
mod tables;
#[cfg(test)]
mod tests;

use std::{
    fs::File,
    io,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use rocksdb::{
    BlockBasedOptions, BottommostLevelCompaction, Cache, ColumnFamily, ColumnFamilyDescriptor,
    CompactOptions, CompactionDecision, DB, DBCompressionType, DBRecoveryMode, LruCacheOptions,
    Options, ReadOptions, WriteBatch, WriteOptions,
};
use rustix::process::{FlockType, fcntl_getlk};

use self::manifest::RepairedManifest;
use crate::{
    Durability, StoreError,
    backend::{Backend, Scan, Snapshot, Visitor},
    files::database_files,
    schema::Column,
    scratch::Scratch,
    writes::Writes,
};

const MIB: usize = 1 << 20;
/// Holds indexes and filters too, so that memory does not grow with the data.
const CACHE_SIZE: usize = 64 * MIB;
/// For all columns together.
pub(crate) const WRITE_BUFFERS_SIZE: usize = 96 * MIB;
/// Bounds the log that a start after a crash replays.
const MAX_LOG_SIZE: u64 = 128 * MIB as u64;
/// Leaves room for peers under `ulimit -n 256`.
const MAX_OPEN_FILES: i32 = 96;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Create,
    Write,
}

/// The database, and for a reader the links through which it is open, which must outlive it.
struct Open {
    db: DB,
    _links: Option<Scratch>,
}

pub(crate) struct Rocks {
    open: Arc<Open>,
    is_reader: bool,
    discarded: Discarded,
}

/// The height below which a compaction drops index rows. Their keys are in no order of height.
type Discarded = Arc<AtomicU64>;

impl Rocks {
    pub(crate) fn open(folder: &Path, access: Access) -> Result<Self, StoreError> {
        Self::open_with(folder, access, WRITE_BUFFERS_SIZE)
    }

    pub(crate) fn open_with(
        folder: &Path,
        access: Access,
        write_buffers: usize,
    ) -> Result<Self, StoreError> {
        if let Some(repaired) = RepairedManifest::of(folder) {
            // The files change only if they then open.
            let failed = |error| StoreError::at(folder, &error);
            Self::read(folder, Scratch::new(folder).map_err(failed)?.path())?;
            repaired.install(folder).map_err(failed)?;
        }
        if access == Access::Write && !has_log(folder) {
            // This starts a log, so that the next opening can track it.
            DB::open_cf_descriptors(
                &options(Logs::Untracked)?,
                folder,
                columns(&Discarded::default()),
            )?;
        }
        let mut options = options(Logs::Tracked)?;
        options.create_if_missing(access == Access::Create);
        options.create_missing_column_families(access == Access::Create);
        options.set_db_write_buffer_size(write_buffers);
        let discarded = Discarded::default();
        let db = DB::open_cf_descriptors(&options, folder, columns(&discarded))?;
        tables::merge_small(&db)?;
        Ok(Self { open: Arc::new(Open { db, _links: None }), is_reader: false, discarded })
    }

    /// Opens it as it is now, beside any writer. RocksDB keeps the reader's own log in `log_folder`.
    pub(crate) fn read(folder: &Path, log_folder: &Path) -> Result<Self, StoreError> {
        // A writer deletes the tables that it has merged. They stay readable through links, and for
        // a user who may make none, by being held open from the start.
        let links = Scratch::with_links(folder).ok();
        let logs = if has_log(folder) { Logs::Tracked } else { Logs::Untracked };
        let mut options = options(logs)?;
        options.set_db_log_dir(log_folder);
        if links.is_none() {
            options.set_max_open_files(-1);
        }
        let path = links.as_ref().map_or(folder, Scratch::path);
        let discarded = Discarded::default();
        let opened = if has_writer(folder) {
            // RocksDB leaves a read-only open beside a writer undefined.
            DB::open_cf_descriptors_as_secondary(&options, path, log_folder, columns(&discarded))
        } else {
            // A secondary would read on past a log that a power cut has torn.
            if let Some(links) = &links
                && let Some(repaired) = RepairedManifest::of(folder)
            {
                repaired.install(links.path()).map_err(|error| StoreError::at(folder, &error))?;
            }
            DB::open_cf_descriptors_read_only(&options, path, columns(&discarded), false)
        };
        let db = match opened {
            Err(error) if links.is_none() && error.as_ref().contains("Too many open files") => {
                return Err(StoreError::Io(format!(
                    "a user who may not write in {} must hold all its files open, and they are too \
                     many: run this as the node's user, or raise `ulimit -n`",
                    folder.display()
                )));
            }
            opened => opened?,
        };
        Ok(Self { open: Arc::new(Open { db, _links: links }), is_reader: true, discarded })
    }
}

/// Whether another process holds RocksDB's lock on the database. In doubt, one does.
pub(crate) fn has_writer(folder: &Path) -> bool {
    match File::open(folder.join("LOCK")) {
        Ok(lock) => fcntl_getlk(lock, &FlockType::ReadLock.into()) != Ok(None),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

fn has_log(folder: &Path) -> bool {
    database_files(folder)
        .is_ok_and(|files| files.iter().any(|file| file.extension() == Some("log".as_ref())))
}

/// Whether RocksDB checks its write-ahead logs against each other.
#[derive(PartialEq, Eq)]
enum Logs {
    /// It then refuses a database that has no log at all.
    Tracked,
    Untracked,
}

fn options(logs: Logs) -> Result<Options, StoreError> {
    // Each log names the one before it and its size. So recovery stops at the first record that
    // is torn, zeroed or missing, also in the older of two logs, and leaves no hole.
    let tracking = format!("track_and_verify_wals={}", logs == Logs::Tracked);
    let mut options = Options::default().get_options_from_string(tracking)?;
    options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
    // Or a lost log would leave each column at the commit where it was last flushed.
    options.set_atomic_flush(true);
    options.set_max_total_wal_size(MAX_LOG_SIZE);
    options.set_max_open_files(MAX_OPEN_FILES);
    // Each shard would round its share of them up.
    options.set_table_cache_num_shard_bits(1);
    options.set_keep_log_file_num(2);
    options.set_max_log_file_size(4 * MIB);
    Ok(options)
}

fn columns(discarded: &Discarded) -> [ColumnFamilyDescriptor; Column::ALL.len()] {
    let mut sharding = LruCacheOptions::default();
    sharding.set_capacity(CACHE_SIZE);
    // Few shards, because one filter of a megabyte or more must fit in each.
    sharding.set_num_shard_bits(1);
    let cache = Cache::new_lru_cache_opts(&sharding);
    Column::ALL.map(|column| {
        let mut options = tuned(column, &cache);
        let discarded = discarded.clone();
        if matches!(column, Column::Transactions | Column::History) {
            options.set_compaction_filter(
                "pruned",
                move |_, key: &[u8], value: &[u8]| match column.height_of(key, value) {
                    Some(height) if height < discarded.load(Ordering::Relaxed) => {
                        CompactionDecision::Remove
                    }
                    _ => CompactionDecision::Keep,
                },
            );
        }
        ColumnFamilyDescriptor::new(column.name(), options)
    })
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
    if column == Column::Transactions {
        // Every new payment is looked for here, and not found.
        table.set_bloom_filter(10.0, false);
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
        // A reader has no snapshots, and needs none: it stays as it was when opened.
        Arc::new(RocksSnapshot::new(self.open.clone(), |open| {
            if self.is_reader { None } else { Some(open.db.snapshot()) }
        }))
    }

    fn write(&self, writes: &Writes, durability: Durability) -> Result<(), StoreError> {
        let mut batch = WriteBatch::with_capacity_bytes(writes.memory());
        for column in Column::ALL {
            let family = handle(&self.open.db, column);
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
        Ok(self.open.db.write_opt(batch, &options)?)
    }

    fn discard_below(&self, height: u64) -> Result<(), StoreError> {
        self.discarded.store(height, Ordering::Relaxed);
        for column in [Column::Bodies, Column::Undo] {
            self.open.db.delete_range_cf(
                handle(&self.open.db, column),
                [0; 8],
                height.to_be_bytes(),
            )?;
        }
        Ok(())
    }

    fn reclaim(&self) {
        let db = &self.open.db;
        let end = self.discarded.load(Ordering::Relaxed).to_be_bytes();
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        // All at once, so that the log can go too.
        db.flush_cfs_opt(&Column::ALL.map(|column| handle(db, column)), &Default::default()).ok();
        for (column, end) in [
            (Column::Bodies, Some(end)),
            (Column::Undo, Some(end)),
            (Column::Transactions, None),
            (Column::History, None),
        ] {
            db.compact_range_cf_opt(handle(db, column), None::<&[u8]>, end, &options);
        }
    }

    fn clear(&self, column: Column) -> Result<(), StoreError> {
        // No key is as long as this end.
        Ok(self.open.db.delete_range_cf(handle(&self.open.db, column), &[][..], &[0xff; 64][..])?)
    }

    fn is_read(&self) -> bool {
        Arc::strong_count(&self.open) > 1
    }

    fn close(&self) -> Result<(), StoreError> {
        let flushed = self.open.db.flush_wal(true).and_then(|()| {
            let mut options = rocksdb::FlushOptions::default();
            options.set_wait(true);
            self.open
                .db
                .flush_cfs_opt(&Column::ALL.map(|column| handle(&self.open.db, column)), &options)
        });
        self.open.db.cancel_all_background_work(true);
        Ok(flushed?)
    }
}

type MaybeSnapshot<'a> = Option<rocksdb::Snapshot<'a>>;

self_cell::self_cell!(
    struct RocksSnapshot {
        owner: Arc<Open>,
        #[covariant]
        dependent: MaybeSnapshot,
    }
);

impl RocksSnapshot {
    fn parts(&self, column: Column) -> (&DB, &ColumnFamily, ReadOptions) {
        let mut options = ReadOptions::default();
        if let Some(snapshot) = self.borrow_dependent() {
            options.set_snapshot(snapshot);
        }
        let db = &self.borrow_owner().db;
        (db, handle(db, column), options)
    }
}

impl Snapshot for RocksSnapshot {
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
            Scan::UpFrom(key) => cursor.seek(key),
            Scan::DownFrom(key) => cursor.seek_for_prev(key),
        }
        while let Some((key, value)) = cursor.item()
            && visit(key, value)?
        {
            match scan {
                Scan::All | Scan::UpFrom(_) => cursor.next(),
                Scan::DownFrom(_) => cursor.prev(),
            }
        }
        Ok(cursor.status()?)
    }

    fn sync(&self) -> Result<(), StoreError> {
        Ok(self.borrow_owner().db.flush_wal(true)?)
    }
}
