//! RocksDB's files after a crash, and beside a reader.

use std::{fs, path::PathBuf, time::Duration};

use super::*;
use crate::Resources;

const MIB: usize = 1 << 20;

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
    for _ in (0..6000).take_while(|_| rocks.open.db.live_files().unwrap().is_empty()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    drop(rocks);
    for log in files(folder.path(), "log") {
        fs::remove_file(log).unwrap();
    }

    let snapshot = Rocks::open(folder.path(), Access::Write).unwrap().snapshot();
    let commits = |column| {
        Vec::from_iter((0..40).filter(|key| snapshot.get(column, &[*key]).unwrap().is_some()))
    };
    assert!((1..40).contains(&commits(Column::Bodies).len()));
    assert_eq!(commits(Column::Best), commits(Column::Bodies));
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = database_files(folder).unwrap();
    files.retain(|file| file.extension() == Some(extension.as_ref()));
    files.sort();
    files
}

fn commit(rocks: &Rocks, number: u8) {
    let mut writes = Writes::default();
    writes.set(Column::Best, &[number], Some(&[number; 100]));
    rocks.write(&writes, Durability::Synced).unwrap();
}

fn commits(rocks: &Rocks) -> Vec<u8> {
    let snapshot = rocks.snapshot();
    (0..=u8::MAX).filter(|key| snapshot.get(Column::Best, &[*key]).unwrap().is_some()).collect()
}

/// A database as a crash during a flush leaves it, with ten commits in each of two logs.
fn with_two_logs() -> (tempfile::TempDir, [PathBuf; 2]) {
    let source = tempfile::tempdir().unwrap();
    let copy = tempfile::tempdir().unwrap();
    let rocks = Rocks::open(source.path(), Access::Create).unwrap();
    let copy_over = |file: PathBuf| {
        fs::copy(&file, copy.path().join(file.file_name().unwrap())).unwrap();
    };
    for number in 0..10 {
        commit(&rocks, number);
    }
    for file in database_files(source.path()).unwrap() {
        copy_over(file);
    }
    rocks.open.db.flush_cf(handle(&rocks.open.db, Column::Best)).unwrap();
    for number in 10..20 {
        commit(&rocks, number);
    }
    for file in files(source.path(), "log") {
        copy_over(file);
    }
    let logs = files(copy.path(), "log").try_into().unwrap();
    (copy, logs)
}

#[test]
fn a_zeroed_cut_or_lost_log_leaves_the_commits_before_it_and_no_hole() {
    let zeroed: fn(&Path, Vec<u8>) = |log, mut bytes| {
        let half = bytes.len() / 2;
        bytes[half..].fill(0);
        fs::write(log, bytes).unwrap();
    };
    let cut: fn(&Path, Vec<u8>) = |log, bytes| fs::write(log, &bytes[..bytes.len() / 2]).unwrap();
    let lost: fn(&Path, Vec<u8>) = |log, _| fs::remove_file(log).unwrap();
    for (which, spoil, left) in [
        (1, zeroed, 11..20),
        (1, cut, 11..20),
        (0, zeroed, 1..10),
        (0, cut, 1..10),
        (0, lost, 0..1),
    ] {
        let (folder, logs) = with_two_logs();
        spoil(&logs[which], fs::read(&logs[which]).unwrap());
        let found = commits(&Rocks::open(folder.path(), Access::Write).unwrap());
        assert!(
            left.contains(&found.len()) && found.iter().copied().eq(0..found.len() as u8),
            "log {which}: {found:?}"
        );
    }
}

#[test]
fn a_manifest_whose_last_write_is_partly_zeros_is_mended_and_a_flipped_one_is_not() {
    for is_torn in [true, false] {
        let (folder, _) = with_two_logs();
        let manifest =
            folder.path().join(fs::read_to_string(folder.path().join("CURRENT")).unwrap().trim());
        let mut bytes = fs::read(&manifest).unwrap();
        if is_torn {
            bytes.extend([&[9, 9, 9, 9, 40, 0, 1][..], &[7; 10], &[0; 30]].concat())
        } else {
            bytes[10] ^= 1
        }
        fs::write(&manifest, &bytes).unwrap();
        let opened = Rocks::open(folder.path(), Access::Write).map(|rocks| commits(&rocks).len());
        assert_eq!(opened.ok(), is_torn.then_some(20));
        assert!(is_torn || fs::read(&manifest).unwrap() == bytes);
    }
}

#[test]
fn restarts_leave_few_tables() {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..40 {
        let rocks = Rocks::open(folder.path(), Access::Create).unwrap();
        commit(&rocks, number);
        rocks.close().unwrap();
    }
    assert!(files(folder.path(), "sst").len() <= 12, "{:?}", files(folder.path(), "sst"));
    assert_eq!(commits(&Rocks::open(folder.path(), Access::Write).unwrap()).len(), 40);
}

#[test]
fn a_reader_holds_few_of_many_tables_open_and_outlasts_their_deletion() {
    let folder = tempfile::tempdir().unwrap();
    let log_folder = tempfile::tempdir().unwrap();
    let rocks = Rocks::open(folder.path(), Access::Create).unwrap();
    for number in 0..=u8::MAX {
        commit(&rocks, number);
        rocks.open.db.flush_cf(handle(&rocks.open.db, Column::Best)).unwrap();
    }
    drop(rocks);
    assert!(files(folder.path(), "sst").len() > 2 * Resources::default().open_files);

    let reader = Rocks::read(folder.path(), log_folder.path()).unwrap();
    drop(Rocks::open(folder.path(), Access::Write).unwrap());
    assert!(files(folder.path(), "sst").len() <= 12);
    assert_eq!(commits(&reader).len(), 256);
    let open = fs::read_dir("/proc/self/fd")
        .unwrap()
        .flatten()
        .flat_map(|file| fs::read_link(file.path()));
    let ours = open.filter(|file| file.starts_with(folder.path())).count();
    assert!((1..=Resources::default().open_files).contains(&ours), "{ours} files are open");
}

#[test]
fn a_lookup_reads_little_once_the_filters_have_outgrown_the_cache() {
    const LOOKUPS: u64 = 200;
    let folder = tempfile::tempdir().unwrap();
    // The table's filter is 125 kB.
    let tuning = Tuning::new(Resources { cache: 32 << 10, ..Resources::default() });
    let rocks = Rocks::open_with(folder.path(), Access::Create, &tuning).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut writes = Writes::default();
    for _ in 0..100_000 {
        writes.set(Column::Transactions, &random.u128(..).to_be_bytes(), Some(&[0; 12]));
    }
    rocks.write(&writes, Durability::Lazy).unwrap();
    rocks.close().unwrap();

    rocksdb::perf::set_perf_stats(rocksdb::PerfStatsLevel::EnableCount);
    let mut counts = rocksdb::PerfContext::default();
    counts.reset();
    let snapshot = rocks.snapshot();
    for _ in 0..LOOKUPS {
        assert_eq!(snapshot.get(Column::Transactions, &random.u128(..).to_be_bytes()), Ok(None));
    }
    // One partition of the filter. Without a filter, it would be a block of 16 kB.
    let bytes_each = counts.metric(rocksdb::PerfMetric::BlockReadByte) / LOOKUPS;
    assert!((1..8 << 10).contains(&bytes_each), "{bytes_each} bytes a lookup");
}

#[test]
fn flushes_at_the_tip_leave_few_tables_once_they_are_merged() {
    let folder = tempfile::tempdir().unwrap();
    let rocks = Rocks::open(folder.path(), Access::Create).unwrap();
    for number in 0..40 {
        commit(&rocks, number);
        rocks.open.db.flush_cf(handle(&rocks.open.db, Column::Best)).unwrap();
    }
    rocks.open.db.wait_for_compact(&Default::default()).unwrap();
    assert!(files(folder.path(), "sst").len() > 30);
    rocks.merge_small_tables();
    assert!(files(folder.path(), "sst").len() <= 8, "{:?}", files(folder.path(), "sst"));
    assert_eq!(commits(&rocks).len(), 40);
}
