//! Tells a database's files from whatever else its folder holds.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::receipt::RECEIPT;

const FIXED_NAMES: [&str; 5] = ["CURRENT", "IDENTITY", "LOCK", "LOG", RECEIPT];
/// The names of RocksDB's numbered files, with their digits left out.
const NUMBERED_NAMES: [&str; 7] =
    [".log", ".sst", ".dbtmp", "MANIFEST-", "OPTIONS-", "OPTIONS-.dbtmp", "LOG.old."];

fn is_database_file(name: &str) -> bool {
    let without_digits = name.replace(|letter: char| letter.is_ascii_digit(), "");
    let has_number = without_digits != name;
    FIXED_NAMES.contains(&name) || (has_number && NUMBERED_NAMES.contains(&without_digits.as_str()))
}

/// The files in `folder` that belong to a database, but for its label.
pub(crate) fn database_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.file_name().to_str().is_some_and(is_database_file) {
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
