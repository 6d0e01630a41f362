//! Where databases live. There are two slots, so that one can be built beside the live one, and
//! take its place in one step.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use zpu_consensus::Hash;

use crate::{
    StoreError,
    backend::Backend,
    folder::{self, Label, Layout, SECOND},
    rocks::{Access, Rocks},
    schema::{FORMAT, PARTIAL_FORMAT},
};

pub(crate) trait Home: Send + Sync {
    /// Durably, and whole or not at all. `is_partial` shuts out releases that know only archives in slot 0.
    fn record(&self, layout: Layout, is_partial: bool) -> Result<(), StoreError>;

    fn open(&self, slot: usize, access: Access) -> Result<Arc<dyn Backend>, StoreError>;

    fn wipe(&self, slot: usize) -> Result<(), StoreError>;

    /// The bytes that both slots take.
    fn size(&self) -> u64;
}

pub(crate) struct OnDisk {
    pub(crate) folder: PathBuf,
    pub(crate) genesis: Hash,
    pub(crate) write_buffers: usize,
}

pub(crate) fn slot_folder(folder: &Path, slot: usize) -> PathBuf {
    if slot == 0 { folder.into() } else { folder.join(SECOND) }
}

impl Home for OnDisk {
    fn record(&self, layout: Layout, is_partial: bool) -> Result<(), StoreError> {
        let format = if is_partial { PARTIAL_FORMAT } else { FORMAT };
        Label { format, data: FORMAT, genesis: self.genesis, layout }.replace(&self.folder)
    }

    fn open(&self, slot: usize, access: Access) -> Result<Arc<dyn Backend>, StoreError> {
        Ok(Arc::new(Rocks::open_with(
            &slot_folder(&self.folder, slot),
            access,
            self.write_buffers,
        )?))
    }

    fn wipe(&self, slot: usize) -> Result<(), StoreError> {
        let path = slot_folder(&self.folder, slot);
        folder::wipe(&path).map_err(|error| StoreError::at(&path, &error))?;
        fs::remove_dir(self.folder.join(SECOND)).ok();
        Ok(())
    }

    fn size(&self) -> u64 {
        let files = [0, 1].map(|slot| folder::database_files(&slot_folder(&self.folder, slot)));
        files
            .iter()
            .flatten()
            .flatten()
            .filter_map(|file| file.metadata().ok())
            .map(|file| file.len())
            .sum()
    }
}
