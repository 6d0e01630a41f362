//! Where a sheet's record is. A sheet that had two would be paid twice.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// Why a sheet has no one place for its record.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum LocationError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(
        "the sheet is not a file, so its record has no place beside it: name one with --record"
    )]
    NotAFile,
    #[error(
        "the sheet has another name too, under which it may have been paid: name its record with --record"
    )]
    SeveralNames,
    #[error("the sheet has two records, {} and {}: pass --record with the one that has all its payments", .0.display(), .1.display())]
    TwoRecords(PathBuf, PathBuf),
}

/// Where a record is, and where it belongs.
pub struct Location {
    /// The file to open.
    pub path: PathBuf,
    /// Its proper name, if that is another.
    home: Option<PathBuf>,
}

impl Location {
    /// A record that the user has named.
    pub fn named(path: PathBuf) -> Self {
        Self { path, home: None }
    }

    /// A record belongs beside the sheet itself, by whichever link that was named. Release 0.2.0
    /// put it beside the link.
    pub fn of(sheet: &Path) -> Result<Self, LocationError> {
        let metadata = fs::metadata(sheet)?;
        if !metadata.is_file() {
            return Err(LocationError::NotAFile);
        }
        let home = fs::canonicalize(sheet)?.with_added_extension("paid");
        let beside_link = sheet.with_added_extension("paid");
        if sheet.is_symlink() && beside_link.exists() {
            if !home.exists() {
                return Ok(Self { path: beside_link, home: Some(home) });
            }
            if fs::canonicalize(&beside_link)? != fs::canonicalize(&home)? {
                return Err(LocationError::TwoRecords(beside_link, home));
            }
        }
        if has_several_names(&metadata) && !home.exists() {
            return Err(LocationError::SeveralNames);
        }
        Ok(Self::named(home))
    }

    /// Moves the record to where it belongs. The link may have led to another sheet before, so call
    /// this only once the record is known to fit. Returns where it is then.
    pub fn move_home(self) -> io::Result<PathBuf> {
        let Some(home) = self.home else { return Ok(self.path) };
        fs::rename(self.path, &home)?;
        Ok(home)
    }
}

#[cfg(unix)]
fn has_several_names(file: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::nlink(file) > 1
}

/// The standard library counts a file's names on Unix only.
#[cfg(not(unix))]
fn has_several_names(_: &fs::Metadata) -> bool {
    false
}
