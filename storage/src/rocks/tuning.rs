//! RocksDB's options, for the database and for each column.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamilyDescriptor, CompactionDecision,
    DBCompressionType, DBRecoveryMode, LruCacheOptions, Options,
};

use super::threads::Threads;
use crate::{
    StoreError,
    resources::{Lifetime, Resources},
    schema::Column,
};

const MIB: usize = 1 << 20;
/// Bounds the log that a start after a crash replays.
const MAX_LOG_SIZE: u64 = 128 * MIB as u64;
/// Every commit writes the accumulator of 2 kB to the column `default`, and when one column's buffer
/// is full, all are flushed. So at the tip that happens every few hundred blocks, however empty they
/// are, which keeps memory level and a start after a crash short.
const META_BUFFER_SIZE: usize = 2 * MIB;
/// RocksDB splits N nested deletions of ranges into N²/2 pieces in memory, and release 0.2.0 left
/// thousands in the log of a pruned database. Replaying it flushes after each this many.
const MAX_RANGE_DELETIONS: usize = 200;
/// The columns of headers get one part in this many of the cache, and no more. A peer that syncs
/// reads each header once, and would fill the whole cache and evict the accounts.
const HEADER_CACHE_DIVISOR: usize = 16;

/// The height below which a compaction drops index rows. Their keys are in no order of height.
pub(super) type Discarded = Arc<AtomicU64>;

/// Whether RocksDB checks its write-ahead logs against each other.
#[derive(PartialEq, Eq)]
pub(super) enum Logs {
    /// It then refuses a database that has no log at all.
    Tracked,
    Untracked,
}

/// The resources of a database. Clones share the caches.
#[derive(Clone)]
pub(crate) struct Tuning {
    pub(super) resources: Resources,
    header_cache: Cache,
    main_cache: Cache,
    /// Without them, work runs on its caller's thread.
    pub(super) threads: Option<Threads>,
}

impl Tuning {
    pub(crate) fn new(resources: Resources) -> Self {
        let for_headers = resources.cache / HEADER_CACHE_DIVISOR;
        let header_cache = new_cache(for_headers);
        let main_cache = new_cache(resources.cache - for_headers);
        Self { resources, header_cache, main_cache, threads: None }
    }

    /// The same caches, and threads of its own, which get the caller's priority.
    pub(crate) fn with_threads(&self) -> Result<Self, StoreError> {
        let threads = Threads::start()
            .map_err(|error| StoreError::Io(format!("cannot start a thread: {error}")))?;
        Ok(Self { threads: Some(threads), ..self.clone() })
    }

    pub(super) fn database(&self, logs: Logs) -> Result<Options, StoreError> {
        // Each log names the one before it and its size. So recovery stops at the first record that
        // is torn, zeroed or missing, also in the older of two logs, and leaves no hole.
        let by_name = format!(
            "track_and_verify_wals={};allow_fallocate={}",
            logs == Logs::Tracked,
            self.resources.lifetime == Lifetime::Lasting
        );
        let mut options = Options::default().get_options_from_string(by_name)?;
        options.set_wal_recovery_mode(DBRecoveryMode::PointInTime);
        // Or a lost log would leave each column at the commit where it was last flushed.
        options.set_atomic_flush(true);
        options.set_db_write_buffer_size(self.resources.write_buffers);
        options.set_max_total_wal_size(MAX_LOG_SIZE);
        // A start reads all of it.
        options.set_max_manifest_file_size(4 * MIB);
        options.set_max_open_files(i32::try_from(self.resources.open_files).unwrap_or(i32::MAX));
        // Each shard would round its share of them up.
        options.set_table_cache_num_shard_bits(1);
        options.set_keep_log_file_num(2);
        options.set_max_log_file_size(4 * MIB);
        Ok(options)
    }

    pub(super) fn columns(
        &self,
        discarded: &Discarded,
    ) -> Result<Vec<ColumnFamilyDescriptor>, StoreError> {
        let mut columns = Vec::new();
        for column in Column::ALL {
            let mut options = self.column(column)?;
            if matches!(column, Column::Transactions | Column::History) {
                drop_discarded_rows(&mut options, column, discarded.clone());
            }
            columns.push(ColumnFamilyDescriptor::new(column.name(), options));
        }
        Ok(columns)
    }

    fn column(&self, column: Column) -> Result<Options, StoreError> {
        // The second makes a deleted table's blocks leave the cache, which they would slowly fill.
        let by_name = format!(
            "memtable_max_range_deletions={MAX_RANGE_DELETIONS};uncache_aggressiveness=10000"
        );
        let mut options = Options::default().get_options_from_string(by_name)?;
        let buffer_size = if column == Column::Meta { META_BUFFER_SIZE } else { 32 * MIB };
        options.set_write_buffer_size(buffer_size);
        options.set_target_file_size_base(32 * MIB as u64);

        let mut table = BlockBasedOptions::default();
        table.set_block_cache(match column {
            Column::Blocks | Column::Best => &self.header_cache,
            _ => &self.main_cache,
        });
        // So that memory does not grow with the data. In partitions of 4 kB, so that a lookup stays
        // cheap once they have outgrown the cache.
        table.set_cache_index_and_filter_blocks(true);
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_pin_top_level_index_and_filter(true);
        if matches!(column, Column::Accounts | Column::Blocks) {
            // These are often asked for keys that they lack: new recipients and new blocks.
            table.set_bloom_filter(10.0, false);
            // Ten bits or more for each row of a full buffer. A block's row is the larger.
            let share = if column == Column::Accounts { 0.02 } else { 0.005 };
            options.set_memtable_prefix_bloom_ratio(share);
            options.set_memtable_whole_key_filtering(true);
        } else {
            table.set_block_size(16 << 10);
        }
        if column == Column::Transactions {
            // Every new payment is looked for here, and not found.
            table.set_bloom_filter(10.0, false);
        }
        options.set_block_based_table_factory(&table);

        // The other columns are mostly hashes, which do not compress.
        let repetitive = matches!(column, Column::Blocks | Column::Bodies | Column::Undo);
        let compression = if repetitive { DBCompressionType::Lz4 } else { DBCompressionType::None };
        options.set_compression_type(compression);
        Ok(options)
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self::new(Resources::default())
    }
}

fn new_cache(capacity: usize) -> Cache {
    let mut options = LruCacheOptions::default();
    options.set_capacity(capacity);
    // Few shards, because a table of release 0.2.0 has one filter of a megabyte or more.
    options.set_num_shard_bits(1);
    Cache::new_lru_cache_opts(&options)
}

fn drop_discarded_rows(options: &mut Options, column: Column, discarded: Discarded) {
    options.set_compaction_filter("pruned", move |_, key: &[u8], value: &[u8]| {
        match column.height_of(key, value) {
            Some(height) if height < discarded.load(Ordering::Relaxed) => {
                CompactionDecision::Remove
            }
            _ => CompactionDecision::Keep,
        }
    });
}
