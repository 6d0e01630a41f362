//! Keeps the mempool on disk, so that a payment which the node has acknowledged outlives a crash.
//!
//! A save appends what has changed, with one sync. When the records have outgrown the mempool itself,
//! the file is written afresh instead, which bounds its size and the time to read it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use zpu_consensus::Transaction;
use zpu_support::{
    durable,
    file::{MIB, read},
};

use super::{SharedMempool, journal, replaced::ReplacedFile};
use crate::system::free_bytes;

/// A full mempool takes 10 MB, and the rest is for records.
const MAX_SIZE: u64 = 16 * MIB;
/// However small the mempool is, its records may take this much.
const LEAST_ROOM_FOR_RECORDS: u64 = MIB;

pub(crate) struct MempoolFile {
    path: PathBuf,
    /// Nothing, if the next save must write the file afresh.
    open: Mutex<Option<Open>>,
    has_failed: AtomicBool,
    replaced: ReplacedFile,
}

struct Open {
    file: File,
    /// The bytes that records may still take.
    room: u64,
}

impl MempoolFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        let replaced = ReplacedFile::new(path.with_file_name("replaced.bin"));
        Self { path, open: Mutex::new(None), has_failed: AtomicBool::new(false), replaced }
    }

    /// Tells the mempool which payments earlier runs have seen replaced.
    pub(crate) fn recall_replacements(&self, mempool: &SharedMempool) {
        self.replaced.load(mempool);
    }

    /// What the last run had pooled. A file that cannot be read is set aside.
    pub(crate) fn load(&self) -> Vec<Transaction> {
        let decode = |bytes: Vec<u8>| {
            journal::decode(&bytes).ok_or_else(|| io::Error::other("it is damaged"))
        };
        match read(&self.path, MAX_SIZE).and_then(decode) {
            Ok(contents) => {
                if contents.unread > 0 {
                    tracing::warn!(
                        "the last {} bytes of {} are no whole record, and are dropped. After a \
                         crash, that is a write which was never acknowledged",
                        contents.unread,
                        self.path.display()
                    );
                }
                contents.transactions
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                self.set_aside(&error);
                Vec::new()
            }
        }
    }

    fn set_aside(&self, cause: &io::Error) {
        let aside = self.path.with_added_extension("damaged");
        fs::rename(&self.path, &aside).ok();
        tracing::warn!(
            "doing without {}: {cause}. It is kept as {}. Peers bring back the payments that they have",
            self.path.file_name().unwrap_or_default().display(),
            aside.display()
        );
    }

    /// Whether a save is likely to succeed: the last one has, and the disk has room to write a mempool
    /// of this size afresh.
    pub(crate) fn is_writable(&self, pooled: usize) -> bool {
        let needed = (pooled * Transaction::SIZE) as u64 + LEAST_ROOM_FOR_RECORDS;
        let is_full = free_bytes(&self.path).is_some_and(|free| free < needed);
        !is_full && !self.has_failed.load(Ordering::Relaxed)
    }

    /// Returns once the disk has the mempool as it was when this was called, and says whether it has.
    pub(crate) fn save(&self, mempool: &SharedMempool) -> bool {
        let mut open = self.open.lock();
        let is_saved = self.log_outcome(self.append_or_rewrite(&mut open, mempool));
        // No payment depends on the record of replacements.
        if let Err(error) = self.replaced.save(mempool) {
            tracing::debug!("cannot note which payments were replaced: {error}");
        }
        is_saved
    }

    /// Like [`MempoolFile::save`], but it leaves a file without records, which every release reads.
    pub(crate) fn save_whole(&self, mempool: &SharedMempool) -> bool {
        let mut open = self.open.lock();
        self.log_outcome(self.rewrite(&mut open, mempool))
    }

    fn append_or_rewrite(
        &self,
        open: &mut Option<Open>,
        mempool: &SharedMempool,
    ) -> io::Result<()> {
        let changes = mempool.lock().take_unsaved();
        // After a write that has failed, nothing is known of the file's end, so it stays closed.
        let Some(mut current) = open.take() else { return self.rewrite(open, mempool) };
        let Some(changes) = changes else { return self.rewrite(open, mempool) };
        if !changes.is_empty() {
            let record = journal::encode_record(&changes);
            if record.len() as u64 > current.room {
                return self.rewrite(open, mempool);
            }
            current.file.write_all(&record)?;
            current.file.sync_data()?;
            current.room -= record.len() as u64;
        }
        *open = Some(current);
        Ok(())
    }

    fn rewrite(&self, open: &mut Option<Open>, mempool: &SharedMempool) -> io::Result<()> {
        *open = None;
        let (mut mempool, snapshot) = mempool.lock_with_snapshot();
        let transactions = mempool.take_all_for_saving();
        drop(mempool);
        // The new file leaves out what blocks have confirmed, so a power cut must not undo those.
        snapshot.sync().map_err(io::Error::other)?;
        let bytes = journal::encode_start(&transactions);
        let size = bytes.len() as u64;
        let file = durable::replace(&self.path, &bytes)?;
        let room = size.max(LEAST_ROOM_FOR_RECORDS).min(MAX_SIZE.saturating_sub(size));
        *open = Some(Open { file, room });
        Ok(())
    }

    /// Logs the first of a run of failures, and its end. Says whether the save has succeeded.
    fn log_outcome(&self, saved: io::Result<()>) -> bool {
        let had_failed = self.has_failed.swap(saved.is_err(), Ordering::Relaxed);
        let path = self.path.display();
        match &saved {
            Err(error) if !had_failed => {
                tracing::error!(
                    "cannot write {path}: {error}. The API takes no payments until it can"
                );
            }
            Ok(()) if had_failed => tracing::info!("{path} can be written again"),
            _ => {}
        }
        saved.is_ok()
    }
}
