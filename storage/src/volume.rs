//! Where databases are kept: in a folder, or in memory. A volume has two slots, so that a database
//! can be built beside the live one, and take its place in one step.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use zpu_consensus::Hash;

use crate::{
    StoreError,
    backend::Backend,
    files::database_files,
    folder::{self, Label, Layout, SECOND, Slot},
    format::FORMAT,
    rocks::{Access, Rocks, Tuning},
};

pub(crate) trait Volume: Send + Sync {
    /// Writes the label durably, and whole or not at all. A program must know `format` to open it.
    fn record(&self, layout: Layout, format: u32) -> Result<(), StoreError>;

    fn open(&self, slot: Slot, access: Access) -> Result<Arc<dyn Backend>, StoreError>;

    /// Deletes the database in a slot, if there is one.
    fn wipe(&self, slot: Slot) -> Result<(), StoreError>;

    /// The bytes that both slots take.
    fn size(&self) -> u64;
}

pub(crate) struct OnDisk {
    pub(crate) folder: PathBuf,
    pub(crate) genesis: Hash,
    /// For each slot.
    pub(crate) tunings: [Tuning; 2],
}

impl Volume for OnDisk {
    fn record(&self, layout: Layout, format: u32) -> Result<(), StoreError> {
        Label { format, data: FORMAT, genesis: self.genesis, layout }.replace(&self.folder)
    }

    fn open(&self, slot: Slot, access: Access) -> Result<Arc<dyn Backend>, StoreError> {
        let folder = slot.path(&self.folder);
        Ok(Arc::new(Rocks::open_with(&folder, access, &self.tunings[slot.index()])?))
    }

    fn wipe(&self, slot: Slot) -> Result<(), StoreError> {
        let path = slot.path(&self.folder);
        folder::wipe(&path).map_err(|error| StoreError::at(&path, &error))?;
        fs::remove_dir(self.folder.join(SECOND)).ok();
        Ok(())
    }

    fn size(&self) -> u64 {
        size_in(&self.folder)
    }
}

/// The bytes of the databases in both slots of a folder.
pub(crate) fn size_in(folder: &Path) -> u64 {
    let mut size = 0;
    for slot in [Slot::First, Slot::Second] {
        for file in database_files(&slot.path(folder)).unwrap_or_default() {
            size += file.metadata().map_or(0, |file| file.len());
        }
    }
    size
}
