//! The backend on RocksDB.

mod manifest;
mod tables;
#[cfg(test)]
mod tests;
mod threads;
mod tuning;

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, OnceLock, atomic::Ordering},
};

use rocksdb::{
    BottommostLevelCompaction, ColumnFamily, CompactOptions, DB, ReadOptions, WriteBatch,
    WriteOptions,
};
use rustix::process::{FlockType, fcntl_getlk};

pub(crate) use self::tuning::Tuning;
use self::{
    manifest::RepairedManifest,
    threads::Work,
    tuning::{Discarded, Logs},
};
use crate::{
    Durability, StoreError,
    backend::{Backend, Row, Scan, Snapshot, Visitor},
    files::database_files,
    resources::Lifetime,
    schema::Column,
    scratch::Scratch,
    writes::Writes,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Create,
    Write,
}

/// The database, and for a reader the links through which it is open, which must outlive it.
struct Open {
    db: DB,
    _links: Option<Scratch>,
    first_failure: OnceLock<StoreError>,
}

impl Open {
    fn new(db: DB, links: Option<Scratch>) -> Arc<Self> {
        Arc::new(Self { db, _links: links, first_failure: OnceLock::new() })
    }

    /// After a write has failed, RocksDB says of later ones only that there was a previous error.
    fn first_failure(&self, error: rocksdb::Error) -> StoreError {
        self.first_failure.get_or_init(|| error.into()).clone()
    }

    fn reclaim_below(&self, height: u64) -> Result<(), StoreError> {
        let db = &self.db;
        let end = height.to_be_bytes();
        // Only here, where a compaction follows: deletions of ranges that pile up slow every read.
        for column in [Column::Bodies, Column::Undo] {
            let deleted = db.delete_range_cf(handle(db, column), [0; 8], end);
            deleted.map_err(|error| self.first_failure(error))?;
        }
        // All at once, so that the log can go too.
        db.flush_cfs_opt(&Column::ALL.map(|column| handle(db, column)), &Default::default())?;
        let mut options = CompactOptions::default();
        options.set_exclusive_manual_compaction(false);
        options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
        for (column, end) in [
            (Column::Bodies, Some(end)),
            (Column::Undo, Some(end)),
            (Column::Transactions, None),
            (Column::History, None),
        ] {
            db.compact_range_cf_opt(handle(db, column), None::<&[u8]>, end, &options);
        }
        Ok(())
    }
}

pub(crate) struct Rocks {
    open: Arc<Open>,
    is_reader: bool,
    tuning: Tuning,
    discarded: Discarded,
}

impl Rocks {
    pub(crate) fn open(folder: &Path, access: Access) -> Result<Self, StoreError> {
        Self::open_with(folder, access, &Tuning::default())
    }

    pub(crate) fn open_with(
        folder: &Path,
        access: Access,
        tuning: &Tuning,
    ) -> Result<Self, StoreError> {
        let discarded = Discarded::default();
        if let Some(repaired) = RepairedManifest::of(folder) {
            // The files change only if they then open.
            let failed = |error| StoreError::at(folder, &error);
            Self::read(folder, Scratch::new(folder).map_err(failed)?.path())?;
            repaired.install(folder).map_err(failed)?;
        }
        if access == Access::Write && !has_log(folder) {
            // This starts a log, so that the next opening can track it.
            let options = tuning.database(Logs::Untracked)?;
            DB::open_cf_descriptors(&options, folder, tuning.columns(&discarded)?)?;
        }
        let mut options = tuning.database(Logs::Tracked)?;
        options.create_if_missing(access == Access::Create);
        options.create_missing_column_families(access == Access::Create);
        let db = DB::open_cf_descriptors(&options, folder, tuning.columns(&discarded)?)?;
        tables::merge_small(&db)?;
        Ok(Self { open: Open::new(db, None), is_reader: false, tuning: tuning.clone(), discarded })
    }

    fn run(
        &self,
        work: Work,
        job: impl FnOnce(&Open) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let open = self.open.clone();
        match &self.tuning.threads {
            Some(threads) => threads.run(work, move || job(&open)),
            None => job(&open),
        }
    }

    /// Opens it as it is now, beside any writer. RocksDB keeps the reader's own log in `log_folder`.
    pub(crate) fn read(folder: &Path, log_folder: &Path) -> Result<Self, StoreError> {
        // A writer deletes the tables that it has merged. They stay readable through links, and for
        // a user who may make none, by being held open from the start.
        let links = Scratch::with_links(folder).ok();
        let logs = if has_log(folder) { Logs::Tracked } else { Logs::Untracked };
        let tuning = Tuning::default();
        let mut options = tuning.database(logs)?;
        options.set_db_log_dir(log_folder);
        if links.is_none() {
            options.set_max_open_files(-1);
        }
        let path = links.as_ref().map_or(folder, Scratch::path);
        let discarded = Discarded::default();
        let columns = tuning.columns(&discarded)?;
        let opened = if has_writer(folder) {
            // RocksDB leaves a read-only open beside a writer undefined.
            DB::open_cf_descriptors_as_secondary(&options, path, log_folder, columns)
        } else {
            // A secondary would read on past a log that a power cut has torn.
            if let Some(links) = &links
                && let Some(repaired) = RepairedManifest::of(folder)
            {
                repaired.install(links.path()).map_err(|error| StoreError::at(folder, &error))?;
            }
            DB::open_cf_descriptors_read_only(&options, path, columns, false)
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
        Ok(Self { open: Open::new(db, links), is_reader: true, tuning, discarded })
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
        match self.tuning.resources.lifetime {
            Lifetime::Lasting => options.set_sync(durability == Durability::Synced),
            Lifetime::Temporary => options.disable_wal(true),
        }
        // Each column's keys ascend, so each insertion can start where the last one ended.
        options.set_memtable_insert_hint_per_batch(true);
        self.run(Work::Commit, move |open| {
            open.db.write_opt(batch, &options).map_err(|error| open.first_failure(error))
        })
    }

    fn discard_below(&self, height: u64) -> Result<(), StoreError> {
        self.discarded.store(height, Ordering::Relaxed);
        Ok(())
    }

    fn reclaim(&self) {
        let height = self.discarded.load(Ordering::Relaxed);
        // A disk that fails is reported by the next commit.
        self.run(Work::Upkeep, move |open| open.reclaim_below(height)).ok();
    }

    fn merge_small_tables(&self) {
        self.run(Work::Upkeep, |open| tables::merge_small(&open.db)).ok();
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
        flushed.map_err(|error| self.open.first_failure(error))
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

    fn rows_at_or_below(
        &self,
        column: Column,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Option<Row>>, StoreError> {
        let (db, family, options) = self.parts(column);
        // Making a cursor costs more with each table, so one serves all the keys.
        let mut cursor = db.raw_iterator_cf_opt(family, options);
        let mut rows = Vec::new();
        for key in keys {
            cursor.seek_for_prev(key);
            cursor.status()?;
            rows.push(cursor.item().map(|(key, value)| (key.to_vec(), value.to_vec())));
        }
        Ok(rows)
    }

    fn sync(&self) -> Result<(), StoreError> {
        let open = self.borrow_owner();
        open.db.flush_wal(true).map_err(|error| open.first_failure(error))
    }
}
