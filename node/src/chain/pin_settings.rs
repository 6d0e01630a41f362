//! Where a node's pins come from besides its spec, and the file that keeps its exclusions.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use zpu_consensus::{Hash, Pin};
use zpu_support::{
    durable,
    file::{MIB, read_text},
};

use crate::ledger::ChainError;

/// Each exclusion is looked up for every new tip, so their number is limited.
pub(super) const MAX_EXCLUSIONS: usize = 1024;
const FILE_HEADING: &str =
    "# Excluded blocks, one hash a line. `zpu-cli chain reconsider HASH` takes one back.\n";

/// What a chain is told to contain and to avoid, beyond the checkpoints of its spec.
#[derive(Clone, Debug, Default)]
pub struct PinSettings {
    /// The pins of `--checkpoint`.
    pub checkpoints: Vec<Pin>,
    /// The blocks that the operator has excluded.
    pub excluded: BTreeSet<Hash>,
    /// Where to save those when they change.
    pub exclusions_file: Option<PathBuf>,
    /// The steward's latest pin.
    pub steward: Option<Pin>,
}

/// Why the pins or the exclusions stay as they were.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PinsError {
    /// No chain could satisfy them. The text names both sides.
    #[error("{0}")]
    Contradiction(String),
    /// Genesis cannot be excluded.
    #[error("that is the genesis block, which every chain has")]
    Genesis,
    /// There are too many exclusions.
    #[error("{MAX_EXCLUSIONS} blocks are excluded, which is the limit: reconsider some first")]
    TooMany,
    /// The file of exclusions cannot be written.
    #[error("{0}")]
    Unsaved(String),
    /// The database failed, or the node is stopping.
    #[error(transparent)]
    Chain(#[from] ChainError),
}

impl PinSettings {
    /// The exclusions in a file, which need not exist.
    pub(crate) fn read_exclusions(path: &Path) -> io::Result<BTreeSet<Hash>> {
        let text = match read_text(path, MIB) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let mut excluded = BTreeSet::new();
        for (line, number) in text.lines().zip(1..) {
            let hash = line.split_once('#').map_or(line, |(before, _)| before).trim();
            if hash.is_empty() {
                continue;
            }
            let hash = hash.parse().map_err(|_| {
                io::Error::other(format!("line {number} is not a block's hash of 64 hex digits"))
            })?;
            excluded.insert(hash);
        }
        Ok(excluded)
    }

    pub(super) fn save_exclusions(&self) -> Result<(), PinsError> {
        let Some(path) = &self.exclusions_file else { return Ok(()) };
        let mut text = String::from(FILE_HEADING);
        for hash in &self.excluded {
            text += &format!("{hash}\n");
        }
        match durable::replace(path, text.as_bytes()) {
            Ok(_) => Ok(()),
            Err(error) => {
                Err(PinsError::Unsaved(format!("cannot write {}: {error}", path.display())))
            }
        }
    }
}
