//! Opens the database for the commands that only read it.

use anyhow::Context;
use tempfile::TempDir;
use zpu_consensus::Params;
use zpu_storage::{Store, View};

use crate::{folder::Folder, settings::Settings, system::raise_file_limit};

/// The database as it is now, read beside any node that has it open.
pub(super) struct Stored {
    pub(super) params: Params,
    pub(super) folder: Folder,
    pub(super) view: View,
    _scratch: TempDir,
}

impl Stored {
    pub(super) fn open(settings: &Settings) -> anyhow::Result<Self> {
        let params = settings.params()?;
        let folder = Folder::new(settings, &settings.data_dir()?, &params);
        raise_file_limit();
        let scratch =
            TempDir::with_prefix("zpu-read-").context("cannot make a temporary folder")?;
        let view = Store::read_only(&folder.database(), scratch.path(), &params);
        Ok(Self {
            view: view.map_err(|error| folder.explain(error))?,
            params,
            folder,
            _scratch: scratch,
        })
    }
}
