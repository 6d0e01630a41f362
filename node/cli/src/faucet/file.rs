//! The claims on disk.
//!
//! `claims.jsonl` has a line of JSON for each change of a claim, of which the last one counts. A last
//! line without its end was cut by a crash, and so was never acted on. The file is written afresh at
//! each start, and whenever most of it is out of date.

use std::{
    collections::BTreeMap,
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use zpu_support::durable;

use super::claims::Entry;

/// The file is written afresh once it has more than these lines, and [`LINES_PER_CLAIM`] for each
/// claim that is kept.
const SPARE_LINES: usize = 1000;
const LINES_PER_CLAIM: usize = 4;

pub(super) struct ClaimsFile {
    path: PathBuf,
    /// Nothing, if the next write must start the file afresh.
    open: Option<File>,
    lines: usize,
    _lock: File,
}

impl ClaimsFile {
    /// Makes the folder if need be, keeps other faucets out of it, and reads its claims.
    pub(super) fn open(folder: &Path) -> Result<(Self, BTreeMap<u64, Entry>)> {
        fs::create_dir_all(folder)?;
        // The folder's own name must outlast a power cut too, as must those of its new parents.
        for folder in folder.ancestors().take(3) {
            durable::sync_name(folder)?;
        }
        let lock = File::create(folder.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another faucet is running with this key"),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Ok(()) => {}
        }
        durable::remove_drafts(folder);
        let path = folder.join("claims.jsonl");
        let entries = read(&path)?;
        Ok((Self { path, open: None, lines: 0, _lock: lock }, entries))
    }

    /// Returns once the disk has `changed`. `kept` is every claim as it was before.
    pub(super) fn store(
        &mut self,
        changed: &[Entry],
        kept: &BTreeMap<u64, Entry>,
    ) -> io::Result<()> {
        let is_outdated = self.lines > SPARE_LINES + LINES_PER_CLAIM * kept.len();
        // After a write that has failed, nothing is known of the file's end, so it stays closed.
        let file = match self.open.take().filter(|_| !is_outdated) {
            Some(mut file) => {
                file.write_all(&encode(changed)?)?;
                file.sync_data()?;
                file
            }
            None => {
                self.lines = kept.len();
                durable::replace(&self.path, &encode(kept.values().chain(changed))?)?
            }
        };
        self.lines += changed.len();
        self.open = Some(file);
        Ok(())
    }
}

fn encode<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut bytes, entry)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

fn read(path: &Path) -> Result<BTreeMap<u64, Entry>> {
    let mut entries = BTreeMap::new();
    let mut reader = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(entries),
        other => BufReader::new(other?),
    };
    let mut line = Vec::new();
    let mut number = 0;
    while reader.read_until(b'\n', &mut line)? > 0 {
        number += 1;
        match serde_json::from_slice::<Entry>(&line) {
            Ok(entry) => {
                entries.insert(entry.number, entry);
            }
            Err(_) if !line.ends_with(b"\n") => break,
            Err(error) => return Err(error).with_context(|| damaged(number)),
        }
        line.clear();
    }
    Ok(entries)
}

fn damaged(line: usize) -> String {
    format!(
        "line {line} of claims.jsonl is damaged. To start again with no claims and no limits, delete the file. \
         Deleting only the line could pay a claim twice"
    )
}
