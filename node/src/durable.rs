//! Replacing a file so that a crash leaves the old one or the new one, whole.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

/// Ends the name of a file that is still being written.
const UNFINISHED: &str = ".unfinished";

/// Writes a file that only its owner can read, and returns once the disk has it under its name.
/// The file stays open, at its end.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let mut draft = tempfile::Builder::new()
        .prefix(path.file_name().unwrap_or_default())
        .suffix(UNFINISHED)
        .tempfile_in(folder_of(path)?)?;
    draft.write_all(bytes)?;
    install(draft, path)
}

/// Gives a finished draft its name, in the same folder.
pub(crate) fn install(draft: tempfile::NamedTempFile, path: &Path) -> io::Result<File> {
    draft.as_file().sync_all()?;
    let file = draft.persist(path)?;
    sync_name(path)?;
    Ok(file)
}

/// Waits until the disk has the entry of `path` in its folder.
pub(crate) fn sync_name(path: &Path) -> io::Result<()> {
    File::open(folder_of(path)?)?.sync_all()
}

pub(crate) fn folder_of(path: &Path) -> io::Result<std::path::PathBuf> {
    Ok(std::path::absolute(path)?.with_file_name(""))
}

/// Deletes the drafts that a killed [`replace`] has left. Nobody else may be writing in `folder`.
pub(crate) fn remove_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().ends_with(UNFINISHED) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
