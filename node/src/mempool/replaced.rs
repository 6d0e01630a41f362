//! Keeps on disk which payment has replaced which, so that a restart does not forget it.
//!
//! The file is a list of pairs of ids, the old one first. It is added to, and is written afresh when
//! it has twice the pairs that the mempool remembers.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use zpu_consensus::Hash;
use zpu_support::{durable, file::read};

use super::{SharedMempool, dropped::REMEMBERED};

const PAIR_SIZE: u64 = 64;
const MAX_SIZE: u64 = 2 * REMEMBERED as u64 * PAIR_SIZE;

pub(super) struct ReplacedFile {
    path: PathBuf,
}

impl ReplacedFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Tells the mempool what earlier runs have noted. It does without a file that cannot be read.
    pub(super) fn load(&self, mempool: &SharedMempool) {
        let bytes = read(&self.path, MAX_SIZE).unwrap_or_default();
        let (ids, _) = bytes.as_chunks();
        let (pairs, _) = ids.as_chunks();
        let mut mempool = mempool.lock();
        for &[old, new] in pairs {
            mempool.dropped.recall_replacement(Hash(old), Hash(new));
        }
    }

    /// Returns once the disk has the replacements so far.
    pub(super) fn save(&self, mempool: &SharedMempool) -> io::Result<()> {
        let unsaved = encode(&mempool.lock().dropped.take_unsaved_replacements());
        if unsaved.is_empty() {
            return Ok(());
        }
        let size = self.path.metadata().map_or(0, |metadata| metadata.len());
        let is_whole = size > 0 && size.is_multiple_of(PAIR_SIZE);
        if !is_whole || size + unsaved.len() as u64 > MAX_SIZE {
            let all = encode(&mempool.lock().dropped.replacements());
            return durable::replace(&self.path, &all).map(drop);
        }
        let mut file = File::options().append(true).open(&self.path)?;
        file.write_all(&unsaved)?;
        file.sync_data()
    }
}

fn encode(pairs: &[[Hash; 2]]) -> Vec<u8> {
    pairs.iter().flatten().flat_map(|id| id.0).collect()
}
