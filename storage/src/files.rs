//! Tells a database's files from whatever else its folder holds.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::receipt::RECEIPT;

/// The files in `folder` that belong to a database, but for its label.
pub(crate) fn database_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_ours = |name: &str| {
        let unnumbered = name.replace(|letter: char| letter.is_ascii_digit(), "");
        let numbered =
            [".log", ".sst", ".dbtmp", "MANIFEST-", "OPTIONS-", "OPTIONS-.dbtmp", "LOG.old."];
        ["CURRENT", "IDENTITY", "LOCK", "LOG", RECEIPT].contains(&name)
            || (unnumbered != name && numbered.contains(&&*unnumbered))
    };
    let mut files = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.file_name().to_str().is_some_and(is_ours) {
            files.push(file.path());
        }
    }
    Ok(files)
}

/// The names and sizes of RocksDB's manifests. They change whenever its set of files does.
pub(crate) fn manifests(folder: &Path) -> Vec<(std::ffi::OsString, u64)> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut manifests: Vec<_> = files
        .filter(|file| file.file_name().to_string_lossy().starts_with("MANIFEST"))
        .filter_map(|file| Some((file.file_name(), file.metadata().ok()?.len())))
        .collect();
    manifests.sort();
    manifests
}
