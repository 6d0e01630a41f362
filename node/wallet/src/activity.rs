//! What this user's wallet has done with an account on a chain, kept in their data folder.
//!
//! It tells one process what the others have done, where a node cannot: which payment has replaced
//! which, and from which row of which sheet a payment came. Both files are lines of JSON, and are
//! only added to. No payment depends on them, so a file or a line that cannot be read is passed over.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use zpu_consensus::{Address, Hash, Transaction, VerifiedTransaction};

const REPLACEMENTS: &str = "replacements.jsonl";
const ROWS: &str = "rows.jsonl";
const BATCH_LOCK: &str = "batch.lock";

/// A payment that was signed for a row of a sheet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentRow {
    /// The payment's id.
    pub id: Hash,
    /// Its nonce.
    pub nonce: u64,
    /// Who is paid.
    pub to: Address,
    /// In units.
    pub amount: u64,
    /// Where the sheet's record was.
    pub record: String,
}

#[derive(Serialize, Deserialize)]
struct Replacement {
    old: Hash,
    /// The new payment, in hex.
    raw: String,
}

/// The files of one account on one chain.
#[derive(Clone, Debug)]
pub struct ActivityLog {
    folder: PathBuf,
    genesis: Hash,
    /// How many bytes of the replacements have been read.
    position: u64,
}

impl ActivityLog {
    /// Nothing is made in `data_dir` until something is noted.
    pub fn new(data_dir: &Path, genesis: Hash, address: Address) -> Self {
        let folder = data_dir.join("zpu-cli").join(genesis.to_string()).join(address.to_string());
        Self { folder, genesis, position: 0 }
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Notes that a node has taken `new` in place of the payment `old`.
    pub fn note_replacement(&self, old: Hash, new: &Transaction) -> io::Result<()> {
        let replacement = Replacement { old, raw: hex::encode(new.to_bytes()) };
        self.append(REPLACEMENTS, &replacement)?.sync_data()
    }

    /// The replacements that were noted since the last call, each after the id that it replaces.
    pub fn new_replacements(&mut self) -> Vec<(Hash, VerifiedTransaction)> {
        let mut replacements = Vec::new();
        for line in self.lines(REPLACEMENTS, self.position) {
            self.position += line.len() as u64;
            replacements.extend(self.read_replacement(&line));
        }
        replacements
    }

    /// Notes a payment of a batch. It does not wait for the disk, as the batch's record has.
    pub fn note_row(&self, row: &SentRow) -> io::Result<()> {
        self.append(ROWS, row).map(drop)
    }

    /// Every payment of a batch, oldest first.
    pub fn sent_rows(&self) -> impl Iterator<Item = SentRow> {
        self.lines(ROWS, 0).filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// Takes the lock that lets one batch of the account be sent at a time. It lasts until the file
    /// is dropped. The result is `None` while another process has it.
    pub fn try_lock_batches(&self) -> io::Result<Option<File>> {
        let file = self.open(BATCH_LOCK)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn read_replacement(&self, line: &[u8]) -> Option<(Hash, VerifiedTransaction)> {
        let Replacement { old, raw } = serde_json::from_slice(line).ok()?;
        let new = Transaction::decode(&hex::decode(raw).ok()?).ok()?;
        Some((old, new.verify(&self.genesis).ok()?))
    }

    /// The whole lines from this position on, each with its line end.
    fn lines(&self, name: &str, position: u64) -> impl Iterator<Item = Vec<u8>> + use<> {
        let open = || -> io::Result<_> {
            let mut file = File::open(self.folder.join(name))?;
            file.seek(SeekFrom::Start(position))?;
            Ok(BufReader::new(file))
        };
        let mut reader = open().ok();
        std::iter::from_fn(move || {
            let mut line = Vec::new();
            reader.as_mut()?.read_until(b'\n', &mut line).ok()?;
            line.ends_with(b"\n").then_some(line)
        })
    }

    /// One write adds the line, so several processes may add at once. It starts with a line end, in
    /// case a crash has cut the line before.
    fn append(&self, name: &str, value: &impl Serialize) -> io::Result<File> {
        let mut file = self.open(name)?;
        let line = format!("\n{}\n", serde_json::to_string(value)?);
        file.write_all(line.as_bytes())?;
        Ok(file)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        let mut folders = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        File::options().read(true).append(true).create(true).open(self.folder.join(name))
    }
}
