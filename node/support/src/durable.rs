//! Writes a file so that a crash leaves the old one or the new one, whole.
//!
//! The bytes go to a draft in the same folder, which is synced and then renamed. The folder is
//! synced last, because a power cut could otherwise undo the renaming.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// Ends the name of a file that is still being written.
const DRAFT_SUFFIX: &str = ".unfinished";
/// A draft's name starts with this many characters of the file's, so that it is never too long.
const DRAFT_PREFIX_CHARS: usize = 48;

/// Writes a file that only its owner can read, and returns once the disk has it under its name.
/// The file stays open, at its end.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    install(write_draft(path, bytes)?, path)
}

/// Like [`replace`], but fails if something has that name already.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let draft = write_draft(path, bytes)?;
    draft.as_file().sync_all()?;
    let file = draft.persist_noclobber(path)?;
    sync_name(path)?;
    Ok(file)
}

/// An empty draft of `path`, for [`install`]. Unlike the files of [`replace`], it gets the
/// permissions of any new file, so that other users can read it if the umask allows.
pub fn readable_draft(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder_of(path)?, |draft| File::create_new(draft))
}

/// Like [`replace`], for a draft that the caller has written in [`folder_of`] `path`.
pub fn install(draft: NamedTempFile, path: &Path) -> io::Result<File> {
    draft.as_file().sync_all()?;
    let file = draft.persist(path)?;
    sync_name(path)?;
    Ok(file)
}

fn write_draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefix: String = name.chars().take(DRAFT_PREFIX_CHARS).collect();
    let mut draft = tempfile::Builder::new()
        .prefix(&prefix)
        .suffix(DRAFT_SUFFIX)
        .tempfile_in(folder_of(path)?)?;
    draft.write_all(bytes)?;
    Ok(draft)
}

/// The folder that holds `path`, which may be a bare name.
pub fn folder_of(path: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.with_file_name(""))
}

/// Waits until the disk has the entry of `path` in its folder.
///
/// It is no error that a folder cannot be synced at all, as on Windows, on some network file
/// systems, and where its user may write but not read.
pub fn sync_name(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};

    match File::open(folder_of(path)?).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Deletes the drafts that a killed program has left. Nobody else may be writing in `folder`.
pub fn remove_drafts(folder: &Path) {
    let Ok(entries) = fs::read_dir(folder) else { return };
    for entry in entries.flatten() {
        if entry.file_name().to_string_lossy().ends_with(DRAFT_SUFFIX) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_replace_overwrites_and_no_draft_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("k".repeat(250));
        create(&path, b"first").unwrap();
        assert_eq!(create(&path, b"second").unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read(&path).unwrap(), b"first");
        replace(&path, b"third").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o077, 0);
    }

    #[test]
    fn drafts_are_removed_and_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("peer.key");
        replace(&path, b"whole").unwrap();
        let (_, abandoned) = write_draft(&path, b"half").unwrap().keep().unwrap();
        remove_drafts(folder.path());
        assert!(path.exists() && !abandoned.exists());
    }
}
