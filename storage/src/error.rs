//! Failures of the disk or of the data on it. None of them says anything about a block.

use std::path::PathBuf;

use zpu_consensus::Hash;

use crate::format::FORMAT;

/// Why the database cannot be opened, read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum StoreError {
    #[error("there is no database in {}", .0.display())]
    Missing(PathBuf),
    #[error("the database in {} has format {found}, and this version reads only format {FORMAT}", .folder.display())]
    Format { folder: PathBuf, found: u32 },
    #[error("the database in {} is of the chain with genesis {found}, and this chain's genesis is {expected}", .folder.display())]
    OtherChain { folder: PathBuf, found: Hash, expected: Hash },
    #[error(
        "the spec's upgrades differ from the database's from height {height} on, and its tip is at height {tip}"
    )]
    OtherUpgrades { height: u64, tip: u64 },
    #[error("the database is damaged: {0}")]
    Damaged(String),
    #[error("the disk is full: {0}")]
    Full(String),
    #[error("the database failed: {0}")]
    Io(String),
}

impl From<rocksdb::Error> for StoreError {
    fn from(error: rocksdb::Error) -> Self {
        let kind = error.kind();
        let text = error.into_string();
        let lost_file = text.contains("No such file") || text.contains("does not exist");
        if kind == rocksdb::ErrorKind::Corruption || lost_file {
            Self::Damaged(text)
        } else if text.contains("No space left") || text.contains("quota exceeded") {
            Self::Full(text)
        } else {
            Self::Io(text)
        }
    }
}

impl StoreError {
    pub(crate) fn at(path: &std::path::Path, error: &std::io::Error) -> Self {
        let text = format!("{}: {error}", path.display());
        match error.kind() {
            std::io::ErrorKind::StorageFull => Self::Full(text),
            _ => Self::Io(text),
        }
    }
}
