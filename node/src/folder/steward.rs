//! The steward that a node follows, and the file with its latest checkpoint.
//!
//! The file is no part of the database, so the pin outlasts a reset and a restored backup.

use std::{io, path::PathBuf};

use zpu_consensus::{Checkpoint, Params};
use zpu_p2p::Steward;
use zpu_support::file::{KIB, read};

use super::files::Folder;
use crate::settings::Settings;

const CHECKPOINT: &str = "checkpoint.bin";

impl Folder {
    pub(crate) fn checkpoint_file(&self) -> PathBuf {
        self.path.join(CHECKPOINT)
    }

    /// The spec's steward with the checkpoint that is kept, unless the settings ignore it.
    pub(crate) fn steward(&self, params: &Params, settings: &Settings) -> Option<Steward> {
        let address = params.steward.filter(|_| !settings.no_steward)?;
        let steward = Steward::new(address, params.genesis().hash);
        // The spec may have named another steward when the file was written.
        self.load(CHECKPOINT, |path| {
            let checkpoint = Checkpoint::decode(&read(path, KIB)?).map_err(io::Error::other)?;
            steward.offer(checkpoint).map_err(io::Error::other)
        });
        Some(steward)
    }
}
