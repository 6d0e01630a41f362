//! The record of the latest reorganisations, and its file.
//!
//! The file is beside the database and not in it, so that a reset, a restored backup or a replay
//! into another database leaves the record alone. It has one line of JSON for each reorganisation,
//! which is on disk before anyone can read it here.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use zpu_api::ReorganisationRecord;
use zpu_support::{
    durable,
    file::{MIB, read},
};

/// A reorganisation of this many blocks or more is deep. Honest miners seldom race for that long.
pub(crate) const DEEP: u64 = 6;
/// How many of its payments a record lists.
pub(crate) const LISTED_PAYMENTS: usize = 100;
const KEPT: usize = 1000;
/// A deep reorganisation warns for a day.
const WARNING_MS: u64 = 24 * 60 * 60 * 1000;
/// The file is written afresh once it has this many lines.
const MAX_LINES: usize = 1500;
/// The longest line has 30 kB.
const MAX_FILE_SIZE: u64 = 64 * MIB;

/// The latest reorganisations.
#[derive(Default)]
pub(crate) struct ReorganisationLog {
    /// Oldest first.
    records: VecDeque<ReorganisationRecord>,
    /// Only a running node has one.
    path: Option<PathBuf>,
    /// The file, while it holds every record and ends with a whole line.
    file: Option<File>,
    lines: usize,
}

impl ReorganisationLog {
    /// Reads the records of earlier runs, and keeps the log in this file from here on.
    ///
    /// The records so far are of branches that the database marks as abandoned. The file lacks one
    /// of those only if the last run ended just after the change of branch.
    pub(crate) fn keep_in(&mut self, path: PathBuf, now_ms: u64) {
        let found_at_start = std::mem::take(&mut self.records);
        for record in load(&path) {
            self.records.push_back(record);
            self.trim(now_ms);
        }
        self.path = Some(path);
        for record in found_at_start {
            if !self.records.iter().any(|known| known.old_tip == record.old_tip) {
                self.add(record);
            }
        }
    }

    /// Gives a reorganisation its number, and puts it on disk.
    pub(crate) fn add(&mut self, mut record: ReorganisationRecord) {
        record.number = self.total().saturating_add(1);
        let line = line_of(&record);
        let now_ms = record.time_ms;
        self.records.push_back(record);
        self.trim(now_ms);
        let Some(path) = self.path.clone() else { return };
        if let Err(error) = self.save(&path, &line) {
            tracing::warn!("cannot write {}: {error}", path.display());
        }
    }

    pub(crate) fn newest_first(&self) -> impl ExactSizeIterator<Item = &ReorganisationRecord> {
        self.records.iter().rev()
    }

    /// How many were ever recorded.
    pub(crate) fn total(&self) -> u64 {
        self.records.back().map_or(0, |record| record.number)
    }

    /// The most blocks that one of those which are kept reverted.
    pub(crate) fn deepest(&self) -> u64 {
        self.records.iter().map(|record| record.reverted).max().unwrap_or(0)
    }

    /// The deepest of the last day, if it was deep.
    pub(crate) fn alarming(&self, now_ms: u64) -> Option<&ReorganisationRecord> {
        self.deep_of_the_day(now_ms).max_by_key(|record| record.reverted)
    }

    /// The deep ones of the last day, oldest first.
    pub(crate) fn deep_of_the_day(
        &self,
        now_ms: u64,
    ) -> impl Iterator<Item = &ReorganisationRecord> {
        // A record that is stamped far ahead was made by a wrong clock, and must not warn for ever.
        let recent =
            self.records.iter().filter(move |each| each.time_ms.abs_diff(now_ms) < WARNING_MS);
        recent.filter(|record| record.reverted >= DEEP)
    }

    /// Forgets the oldest. The one that warns stays, however many shallow ones follow it.
    fn trim(&mut self, now_ms: u64) {
        if self.records.len() <= KEPT {
            return;
        }
        let alarming = self.alarming(now_ms).map(|record| record.number);
        let older = self.records.len() - KEPT;
        for index in (0..older).rev() {
            if Some(self.records[index].number) != alarming {
                self.records.remove(index);
            }
        }
    }

    /// Appends the last record's line. The first save of a run, and the one after a failure, write
    /// the whole file, because its last line may be torn.
    fn save(&mut self, path: &Path, line: &[u8]) -> io::Result<()> {
        match self.file.take() {
            Some(mut file) if self.lines < MAX_LINES => {
                file.write_all(line)?;
                file.sync_data()?;
                self.file = Some(file);
                self.lines += 1;
            }
            _ => {
                let whole: Vec<u8> = self.records.iter().flat_map(line_of).collect();
                self.file = Some(durable::replace(path, &whole)?);
                self.lines = self.records.len();
            }
        }
        Ok(())
    }
}

fn line_of(record: &ReorganisationRecord) -> Vec<u8> {
    let mut line = serde_json::to_vec(record).expect("a record has only text as keys");
    line.push(b'\n');
    line
}

/// The records of a file. A line that a power cut has torn is left out.
fn load(path: &Path) -> Vec<ReorganisationRecord> {
    let bytes = read(path, MAX_FILE_SIZE).unwrap_or_else(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::warn!("doing without {}: {error}", path.display());
        }
        Vec::new()
    });
    let lines = bytes.split(|byte| *byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use zpu_consensus::Hash;

    use super::*;

    fn record(time_ms: u64, reverted: u64) -> ReorganisationRecord {
        ReorganisationRecord {
            number: 0,
            time_ms,
            fork_height: 5,
            reverted,
            reverted_work: reverted.into(),
            old_tip: Hash::tagged("tip", &[&time_ms.to_le_bytes()]),
            new_tip: Hash::ZERO,
            new_height: 6 + reverted,
            unconfirmed: 0,
            lost: 0,
            payments: Vec::new(),
        }
    }

    fn open(path: &Path, now_ms: u64) -> ReorganisationLog {
        let mut log = ReorganisationLog::default();
        log.keep_in(path.into(), now_ms);
        log
    }

    fn numbers(log: &ReorganisationLog) -> Vec<u64> {
        log.records.iter().map(|record| record.number).collect()
    }

    #[test]
    fn the_latest_thousand_are_kept_and_a_deep_one_for_its_day() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = open(&path, 0);
        log.add(record(0, DEEP));
        for time_ms in 1..1600 {
            log.add(record(time_ms, DEEP - 1));
        }
        assert!(fs::read_to_string(&path).unwrap().lines().count() <= MAX_LINES);
        let expected: Vec<u64> = [1].into_iter().chain(601..=1600).collect();
        assert_eq!(numbers(&log), expected);
        assert_eq!(open(&path, 1600).records, log.records);
        assert_eq!(log.alarming(WARNING_MS - 1).unwrap().number, 1);
        assert_eq!(log.alarming(WARNING_MS), None);

        log.add(record(WARNING_MS, 1));
        assert_eq!(numbers(&log), Vec::from_iter(602..=1601));
        assert_eq!(log.total(), 1601);
        assert_eq!(log.deepest(), DEEP - 1);
    }

    #[test]
    fn a_start_adds_what_a_kill_kept_from_the_file_and_nothing_twice() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let torn = &line_of(&record(2, 20))[..40];
        let first = ReorganisationRecord { number: 1, ..record(1, 10) };
        fs::write(&path, [&line_of(&first), torn].concat()).unwrap();

        let mut log = ReorganisationLog::default();
        log.add(record(1, 10));
        log.add(record(2, 20));
        log.keep_in(path.clone(), 3);
        assert_eq!(numbers(&log), [1, 2]);
        assert_eq!(log.deepest(), 20);
        assert_eq!(open(&path, 3).records, log.records);
    }
}
