//! Temporary folders inside a database's, and so on its disk.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use tempfile::TempDir;

use crate::files::database_files;

const PREFIX: &str = "scratch-";
/// The name of one that is not locked yet.
const NEW_PREFIX: &str = "new-scratch-";

/// A folder that goes when this is dropped. One that a killed process left goes when the next is
/// made, or when the database is opened.
pub struct Scratch {
    folder: std::path::PathBuf,
    _lock: File,
}

impl Scratch {
    /// Makes one inside the folder of a database.
    pub fn new(database: &Path) -> io::Result<Self> {
        clear_abandoned(database);
        let new = TempDir::with_prefix_in(NEW_PREFIX, database)?;
        let lock = File::open(new.path())?;
        lock.lock()?;
        let name = new.path().file_name().unwrap_or_default().to_string_lossy();
        let folder = database.join(name.replacen(NEW_PREFIX, PREFIX, 1));
        fs::rename(new.path(), &folder)?;
        Ok(Self { folder, _lock: lock })
    }

    /// One with a hard link to each file of the database, so that none vanishes while it is read.
    pub(crate) fn with_links(database: &Path) -> io::Result<Self> {
        let scratch = Self::new(database)?;
        for file in database_files(database)? {
            let link = scratch.folder.join(file.file_name().unwrap_or_default());
            match fs::hard_link(&file, link) {
                // The writer has deleted it meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                linked => linked?,
            }
        }
        Ok(scratch)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.folder
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.folder).ok();
    }
}

/// Deletes those that no process holds.
pub(crate) fn clear_abandoned(database: &Path) {
    for entry in fs::read_dir(database).into_iter().flatten().flatten() {
        let is_scratch = entry.file_name().to_string_lossy().starts_with(PREFIX);
        if is_scratch && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            fs::remove_dir_all(entry.path()).ok();
        }
    }
}
