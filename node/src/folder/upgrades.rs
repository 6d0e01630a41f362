//! Refuses a spec with other upgrades before the database is opened for writing.
//!
//! The database's own record decides. But RocksDB rewrites files as it opens, and opening it twice
//! would slow every start. So a note in the folder tells when the spec's upgrades have changed, and
//! only then is the record first read without writing.

use zpu_consensus::Params;
use zpu_storage::{Store, StoreError};
use zpu_support::file::{KIB, read_text};

use super::files::Folder;

/// The digest of all upgrades in the spec of the last run. It is missing while there were none.
const NOTE: &str = "upgrades.txt";

impl Folder {
    /// Any other failure is left for the real opening to report.
    pub(super) fn check_upgrades(&self, params: &Params) -> Result<(), StoreError> {
        if self.has_noted(params) {
            return Ok(());
        }
        let Ok(scratch) = tempfile::TempDir::with_prefix("zpu-read-") else { return Ok(()) };
        match Store::read_only(&self.database(), scratch.path(), params) {
            Ok(view) => view.check_upgrades(params),
            Err(_) => Ok(()),
        }
    }

    /// Writes the note, once the database has taken these upgrades.
    pub(super) fn note_upgrades(&self, params: &Params) {
        if !self.has_noted(params) {
            self.save(NOTE, format!("{}\n", params.upgrades_digest(u64::MAX)).as_bytes());
        }
    }

    fn has_noted(&self, params: &Params) -> bool {
        match self.load(NOTE, |path| read_text(path, KIB)) {
            Some(note) => note.trim() == params.upgrades_digest(u64::MAX).to_string(),
            None => params.upgrades.is_empty(),
        }
    }
}
