//! Keeps the number of RocksDB's table files low.
//!
//! Every start, stop and flush writes a table for each column. RocksDB merges only tables whose keys
//! overlap, and those of a few blocks seldom do.

use rocksdb::{BottommostLevelCompaction, CompactOptions, DB, LiveFile};

use crate::{StoreError, schema::Column};

/// A sixteenth of the size that RocksDB aims for.
const SMALL: usize = 2 << 20;
/// This many small neighbours are merged.
const RUN: usize = 4;
/// A merge also rewrites the tables of other levels that its keys reach, up to this many bytes.
const MAX_REWRITTEN: usize = 128 << 20;

/// Merges each run of small neighbouring tables.
pub(super) fn merge_small(db: &DB) -> Result<(), StoreError> {
    let mut all = db.live_files()?;
    all.sort_by(|a, b| (a.level, &a.start_key).cmp(&(b.level, &b.start_key)));
    for name in Column::ALL.map(Column::name) {
        let tables: Vec<_> = all.iter().filter(|table| table.column_family_name == name).collect();
        let runs = tables.chunk_by(|a, b| a.level == b.level && a.size.max(b.size) < SMALL);
        // RocksDB sees to the first level, where tables may overlap.
        for run in runs.filter(|run| run[0].level > 0) {
            merge(db, run, &tables);
        }
    }
    Ok(())
}

fn merge(db: &DB, run: &[&LiveFile], column: &[&LiveFile]) {
    if run.len() < RUN {
        return;
    }
    let start = &run[0].start_key;
    let end = &run[run.len() - 1].end_key;
    let reached = column.iter().filter(|table| table.start_key <= *end && table.end_key >= *start);
    if reached.map(|table| table.size).sum::<usize>() > MAX_REWRITTEN {
        let (lower, upper) = run.split_at(run.len() / 2);
        merge(db, lower, column);
        merge(db, upper, column);
    } else if let Some(family) = db.cf_handle(&run[0].column_family_name) {
        let mut options = CompactOptions::default();
        // `ForceOptimized` would leave part of the run, once a table of the first level has split it.
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        db.compact_range_cf_opt(family, start.as_deref(), end.as_deref(), &options);
    }
}
