//! The label file in a database's folder. It is read before RocksDB, which rewrites files as it
//! opens, so a database of another chain or a newer format is refused untouched.

use std::{fs, io::Write, path::Path};

use zpu_consensus::Hash;

use crate::{StoreError, schema::FORMAT};

/// Holds `format N` and `genesis HASH`, a line each. Every format starts with the first line.
const LABEL: &str = "ZPU";
/// Exists from before RocksDB's first file until the label takes its place.
const UNFINISHED_LABEL: &str = "ZPU.new";

/// Whether `folder` holds a database. One of another chain or format is an error.
pub(crate) fn holds_database(folder: &Path, genesis: &Hash) -> Result<bool, StoreError> {
    let path = folder.join(LABEL);
    let damaged = |how| StoreError::Damaged(format!("{} {how}", path.display()));
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let used = fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some());
            let lost = used && !folder.join(UNFINISHED_LABEL).exists();
            return if lost { Err(damaged("is missing")) } else { Ok(false) };
        }
        Err(error) => return Err(StoreError::at(&path, &error)),
    };
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    let found = field("format ").and_then(|it| it.parse().ok()).ok_or(damaged("has no format"))?;
    if found != FORMAT {
        return Err(StoreError::Format { folder: folder.into(), found });
    }
    let found =
        field("genesis ").and_then(|it| it.parse().ok()).ok_or(damaged("has no genesis"))?;
    if found != *genesis {
        return Err(StoreError::OtherChain { folder: folder.into(), found, expected: *genesis });
    }
    Ok(true)
}

/// Runs `fill` in an empty folder and labels it afterwards, so that a crash leaves either a
/// whole database or one that the next call starts afresh.
pub(crate) fn create<T>(
    folder: &Path,
    genesis: &Hash,
    fill: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let unfinished = folder.join(UNFINISHED_LABEL);
    let begin = || {
        fs::create_dir_all(folder)?;
        let mut label = fs::File::create(&unfinished)?;
        write!(label, "format {FORMAT}\ngenesis {genesis}\n")?;
        label.sync_all()?;
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            if path != unfinished {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    };
    begin().map_err(|error| StoreError::at(folder, &error))?;
    let filled = fill()?;
    let finish = || {
        fs::rename(&unfinished, folder.join(LABEL))?;
        fs::File::open(folder)?.sync_all()
    };
    finish().map_err(|error| StoreError::at(folder, &error))?;
    Ok(filled)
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
