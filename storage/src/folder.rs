//! The label file in a database's folder. It is read before RocksDB, which rewrites files as it
//! opens, so a database of another chain or a newer format is refused untouched.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use zpu_consensus::Hash;

use crate::{StoreError, schema::FORMAT};

/// Holds `format N` and `genesis HASH`, a line each. Every format starts with the first line.
/// During a migration `data N` follows, and says how far the data itself has come.
const LABEL: &str = "ZPU";
/// Exists from before RocksDB's first file until the label takes its place.
const UNFINISHED_LABEL: &str = "ZPU.new";

/// What a label says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    /// A program must know this format to open the folder.
    pub(crate) format: u32,
    /// The format that the data has, which is lower only during a migration.
    pub(crate) data: u32,
    pub(crate) genesis: Hash,
}

impl Label {
    fn write_unfinished(&self, folder: &Path) -> io::Result<()> {
        let Self { format, data, genesis } = self;
        let mut file = fs::File::create(folder.join(UNFINISHED_LABEL))?;
        write!(file, "format {format}\ngenesis {genesis}\n")?;
        if data != format {
            writeln!(file, "data {data}")?;
        }
        file.sync_all()
    }

    /// Takes the place of the folder's label, whole or not at all.
    pub(crate) fn replace(&self, folder: &Path) -> Result<(), StoreError> {
        let replaced = self.write_unfinished(folder).and_then(|()| finish_label(folder));
        replaced.map_err(|error| StoreError::at(folder, &error))
    }
}

fn finish_label(folder: &Path) -> io::Result<()> {
    fs::rename(folder.join(UNFINISHED_LABEL), folder.join(LABEL))?;
    fs::File::open(folder)?.sync_all()
}

/// The label of the database in `folder`, if there is one. One of another chain, or of a format
/// after `newest`, is an error.
pub(crate) fn label(
    folder: &Path,
    genesis: &Hash,
    newest: u32,
) -> Result<Option<Label>, StoreError> {
    let path = folder.join(LABEL);
    let damaged = |how| StoreError::Damaged(format!("{} {how}", path.display()));
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let used = fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some());
            let lost = used && !folder.join(UNFINISHED_LABEL).exists();
            return if lost { Err(damaged("is missing")) } else { Ok(None) };
        }
        Err(error) => return Err(StoreError::at(&path, &error)),
    };
    let text = String::from_utf8_lossy(&bytes);
    let field = |name| text.lines().find_map(|line| line.strip_prefix(name));
    let number = |name| field(name).and_then(|digits| digits.parse().ok());
    let format = number("format ").ok_or(damaged("has no format"))?;
    if !(1..=newest).contains(&format) {
        return Err(StoreError::Format { folder: folder.into(), found: format });
    }
    let found =
        field("genesis ").and_then(|it| it.parse().ok()).ok_or(damaged("has no genesis"))?;
    if found != *genesis {
        return Err(StoreError::OtherChain { folder: folder.into(), found, expected: *genesis });
    }
    Ok(Some(Label { format, data: number("data ").unwrap_or(format), genesis: found }))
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
        Label { format: FORMAT, data: FORMAT, genesis: *genesis }.write_unfinished(folder)?;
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
    finish_label(folder).map_err(|error| StoreError::at(folder, &error))?;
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
