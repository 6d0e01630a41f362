//! Answers newcomers. A snapshot is made when one is first asked for, and kept in a temporary file,
//! so that it pins no old rows in the database and stays while a slow peer reads it.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;
use zpu_consensus::{ChainIndex, Entry, Hash, Params, encode};
use zpu_p2p::{
    limits::{CHUNK_ACCOUNTS, MAX_BRIEF_HEADERS},
    wire::snapshots::{Answer, BriefHeaders, Chunk, Manifest, Question, interval, latest_height},
};
use zpu_storage::{StoreError, View};

/// The two that are served, and the one before them while it is still being read.
const MAX_FILES: usize = 3;
/// A file goes when nobody has asked for it in this time.
const IDLE_MS: u64 = 3_600_000;
/// After a failure to make a file, the wait before the next try doubles from the first to the
/// maximum. A disk that is full for a moment then costs seconds, and one that stays so is left alone.
const FIRST_RETRY_MS: u64 = 2000;
const MAX_RETRY_MS: u64 = 120_000;
/// A chunk as it is encoded: its length, and 48 bytes for each account.
const CHUNK_SIZE: u64 = 4 + 48 * CHUNK_ACCOUNTS as u64;

struct SnapshotFile {
    manifest: Manifest,
    chunks: Mutex<File>,
}

struct Wanted {
    base: Entry,
    asked_ms: u64,
    availability: Availability,
    /// How often making it has failed, and when it may be tried again.
    failures: u32,
    retry_ms: u64,
}

#[derive(Clone)]
enum Availability {
    /// It has been asked for, and waits for [`Snapshots::prepare`].
    Pending,
    Unavailable,
    Ready(Arc<SnapshotFile>),
}

/// The snapshots that a node serves.
pub struct Snapshots {
    params: Arc<Params>,
    folder: PathBuf,
    wanted: Mutex<Vec<Wanted>>,
}

impl Snapshots {
    /// Its files have no names, and lie on the disk of `folder`.
    pub fn new(params: Arc<Params>, folder: PathBuf) -> Self {
        Self { params, folder, wanted: Mutex::default() }
    }

    /// An honest node's answer. A snapshot is `Busy` until [`Snapshots::prepare`] has made it.
    pub fn answer(
        &self,
        view: &View,
        question: Question,
        now_ms: u64,
    ) -> Result<Answer, StoreError> {
        let (base, index) = match question {
            Question::Headers(height) if height <= view.tip().height() => {
                let entries = view.best_entries(height + 1, MAX_BRIEF_HEADERS)?;
                return Ok(Answer::Headers(BriefHeaders::new(&view.best_entry(height)?, &entries)));
            }
            Question::Manifest(base) => (base, None),
            Question::Chunk(base, index) => (base, Some(index)),
            _ => return Ok(Answer::Unavailable),
        };
        Ok(match (self.want(view, &base, now_ms)?, index) {
            (Availability::Pending, _) => Answer::Busy,
            (Availability::Unavailable, _) => Answer::Unavailable,
            (Availability::Ready(made), None) => Answer::Manifest(made.manifest.clone()),
            (Availability::Ready(made), Some(index)) => {
                made.chunk(index).map_or(Answer::Unavailable, Answer::Chunk)
            }
        })
    }

    /// Notes that somebody wants the snapshot at `base`.
    fn want(&self, view: &View, base: &Hash, now_ms: u64) -> Result<Availability, StoreError> {
        let mut wanted = self.wanted.lock();
        if let Some(known) = wanted.iter_mut().find(|known| known.base.hash == *base) {
            known.asked_ms = now_ms;
            let may_retry =
                matches!(known.availability, Availability::Unavailable) && now_ms >= known.retry_ms;
            if may_retry && is_within_reach(view, &known.base)? {
                known.availability = Availability::Pending;
            }
            return Ok(known.availability.clone());
        }
        let latest = latest_height(&self.params, view.tip().height());
        let is_served = |entry: &Entry| {
            let height = entry.height();
            height > 0 && (height == latest || height + interval(&self.params) == latest)
        };
        let Some(base) = view.entry(base)?.filter(is_served) else {
            return Ok(Availability::Unavailable);
        };
        if !is_within_reach(view, &base)? {
            return Ok(Availability::Unavailable);
        }
        wanted.push(Wanted {
            base,
            asked_ms: now_ms,
            availability: Availability::Pending,
            failures: 0,
            retry_ms: 0,
        });
        if wanted.len() > MAX_FILES {
            wanted.remove(0);
        }
        Ok(Availability::Pending)
    }

    /// Makes a snapshot that has been asked for, if there is one, and deletes those that are not.
    pub fn prepare(&self, view: &View, now_ms: u64) {
        let mut wanted = self.wanted.lock();
        wanted.retain(|known| now_ms < known.asked_ms + IDLE_MS);
        let Some(base) = wanted
            .iter()
            .find(|known| matches!(known.availability, Availability::Pending))
            .map(|known| known.base)
        else {
            return;
        };
        drop(wanted);
        let availability = match self.make(view, &base) {
            Ok(made) => Availability::Ready(Arc::new(made)),
            Err(error) => {
                let height = base.height();
                tracing::warn!("cannot serve the snapshot at height {height} for now: {error}");
                Availability::Unavailable
            }
        };
        if let Some(known) = self.wanted.lock().iter_mut().find(|known| known.base == base) {
            if matches!(availability, Availability::Unavailable) {
                known.retry_ms =
                    now_ms + MAX_RETRY_MS.min(FIRST_RETRY_MS << known.failures.min(16));
                known.failures += 1;
            }
            known.availability = availability;
        }
    }

    fn make(&self, view: &View, base: &Entry) -> Result<SnapshotFile, StoreError> {
        let failed = |error: io::Error| StoreError::Io(error.to_string());
        if !is_within_reach(view, base)? {
            return Err(failed(io::Error::other("the chain has moved on")));
        }
        let mut file = tempfile::tempfile_in(&self.folder).map_err(failed)?;
        let mut manifest = Manifest::default();
        let mut chunk = Chunk::new();
        let mut write = |chunk: Chunk| {
            manifest.push(&chunk);
            file.write_all(&encode(&chunk)).map_err(failed)
        };
        view.accounts_at(base.height(), |address, account| {
            chunk.push((address, account));
            if chunk.len() == CHUNK_ACCOUNTS { write(std::mem::take(&mut chunk)) } else { Ok(()) }
        })?;
        if !chunk.is_empty() {
            write(chunk)?;
        }
        Ok(SnapshotFile { manifest, chunks: Mutex::new(file) })
    }
}

fn is_within_reach(view: &View, base: &Entry) -> Result<bool, StoreError> {
    Ok(view.is_best(base)? && view.can_change_to(base)?)
}

impl SnapshotFile {
    fn chunk(&self, index: u32) -> io::Result<Chunk> {
        let mut file = self.chunks.lock();
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(u64::from(index) * CHUNK_SIZE))?;
        (&mut *file).take(CHUNK_SIZE).read_to_end(&mut bytes)?;
        borsh::from_slice(&bytes)
    }
}
