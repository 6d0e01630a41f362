//! A database's folder: its label, and how it is created and deleted safely.
//!
//! RocksDB rewrites files as it opens them. The label is read before that, so a database of another
//! chain or of a newer format is refused untouched.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use zpu_consensus::Hash;
use zpu_support::file::{KIB, read};

use crate::{StoreError, files::database_files, format::FORMAT, receipt::RECEIPT, scratch};

/// Holds `format N` and `genesis HASH`, a line each. Every format starts with the first line.
/// `data N` follows if the data itself has another format, as during a migration. The lines
/// [`LIVE_IN_SECOND`] and [`HAS_SPARE`] give the layout.
const LABEL: &str = "ZPU";
/// Exists from before RocksDB's first file until the label takes its place.
const UNFINISHED_LABEL: &str = "ZPU.new";
/// The folder of [`Slot::Second`].
pub(crate) const SECOND: &str = "second";
const LIVE_IN_SECOND: &str = "live in second";
const HAS_SPARE: &str = "has a spare";

/// One of the two places for a database. One holds the live database, and the other its spare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Slot {
    /// The labelled folder itself.
    #[default]
    First,
    /// A folder inside that one.
    Second,
}

impl Slot {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }

    /// Its place in an array that has an item for each slot.
    pub(crate) fn index(self) -> usize {
        self as usize
    }

    /// Its folder, given the labelled one.
    pub(crate) fn path(self, folder: &Path) -> PathBuf {
        match self {
            Self::First => folder.into(),
            Self::Second => folder.join(SECOND),
        }
    }
}

/// What is in the slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) live: Slot,
    /// The other slot has a whole database. Otherwise, whatever is there may be deleted.
    pub(crate) has_spare: bool,
}

/// What a label says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    /// A program must know this format to open the folder.
    pub(crate) format: u32,
    /// The format that the data has.
    pub(crate) data: u32,
    pub(crate) genesis: Hash,
    pub(crate) layout: Layout,
}

impl Label {
    fn write_unfinished(&self, folder: &Path) -> io::Result<()> {
        let Self { format, data, genesis, layout } = self;
        let mut file = fs::File::create(folder.join(UNFINISHED_LABEL))?;
        write!(file, "format {format}\ngenesis {genesis}\n")?;
        if data != format {
            writeln!(file, "data {data}")?;
        }
        if layout.live == Slot::Second {
            writeln!(file, "{LIVE_IN_SECOND}")?;
        }
        if layout.has_spare {
            writeln!(file, "{HAS_SPARE}")?;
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
    let bytes = match read(&path, 4 * KIB) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let has_files = database_files(folder).is_ok_and(|files| !files.is_empty());
            if has_files && !folder.join(UNFINISHED_LABEL).exists() {
                return Err(damaged("is missing"));
            }
            return Ok(None);
        }
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            return Err(damaged("is too large to be its label"));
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
    let found = field("genesis ")
        .and_then(|digits| digits.parse().ok())
        .ok_or(damaged("has no genesis"))?;
    if found != *genesis {
        return Err(StoreError::OtherChain { folder: folder.into(), found, expected: *genesis });
    }
    let layout = Layout {
        live: if field(LIVE_IN_SECOND).is_some() { Slot::Second } else { Slot::First },
        has_spare: field(HAS_SPARE).is_some(),
    };
    Ok(Some(Label { format, data: number("data ").unwrap_or(format), genesis: found, layout }))
}

/// Runs `fill` in a folder without a database and labels it afterwards, so that a crash leaves either a
/// whole database or one that the next call starts afresh.
pub(crate) fn create<T>(
    folder: &Path,
    genesis: &Hash,
    format: u32,
    fill: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    if folder.is_symlink() && !folder.exists() {
        let cause = "it links to a folder that does not exist. Is that disk mounted?";
        return Err(StoreError::at(folder, &io::Error::other(cause)));
    }
    let begin = || {
        fs::create_dir_all(folder)?;
        Label { format, data: FORMAT, genesis: *genesis, layout: Layout::default() }
            .write_unfinished(folder)?;
        // Or a power cut could keep RocksDB's first files and lose this one.
        fs::File::open(folder)?.sync_all()?;
        remove_database_files(folder)
    };
    begin().map_err(|error| StoreError::at(folder, &error))?;
    let filled = fill()?;
    finish_label(folder).map_err(|error| StoreError::at(folder, &error))?;
    Ok(filled)
}

/// Deletes the database in `folder`. The folder itself may be a link or a mount point, and may hold
/// other things, so it goes only if it is a plain one and now empty.
pub(crate) fn delete(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    // From here on it counts as unfinished, so no half of a database is ever opened.
    fs::File::create(folder.join(UNFINISHED_LABEL))?;
    if let Err(error) = fs::remove_file(folder.join(LABEL))
        && error.kind() != io::ErrorKind::NotFound
    {
        return Err(error);
    }
    fs::File::open(folder)?.sync_all()?;
    remove_database_files(folder)?;
    scratch::clear_abandoned(folder);
    wipe(&folder.join(SECOND))?;
    fs::remove_dir(folder.join(SECOND)).ok();
    fs::remove_file(folder.join(UNFINISHED_LABEL))?;
    fs::remove_dir(folder).ok();
    Ok(())
}

fn remove_database_files(folder: &Path) -> io::Result<()> {
    for file in database_files(folder)? {
        fs::remove_file(file)?;
    }
    Ok(())
}

/// Deletes RocksDB's files in a slot's folder, if that exists.
pub(crate) fn wipe(folder: &Path) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    scratch::clear_abandoned(folder);
    for file in database_files(folder)? {
        if !file.ends_with(RECEIPT) {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}
