//! Prints the results, errors and rates of `zpu-miner`'s commands, and writes their `--out` files.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    error::{Error, Result},
    line,
};

/// A command's result, for people and for scripts.
pub(super) type Outcome = zpu_support::output::Outcome<Error>;

/// The error for a result that cannot be written to stdout.
pub(super) fn cannot_print(error: io::Error) -> Error {
    Error::system("write the result")(error)
}

pub(super) fn print_error(error: &Error) {
    let _ = writeln!(io::stderr(), "error: {error}");
}

/// A rate such as `8.08 M` or `1934`.
pub(super) fn rate(per_second: f64) -> String {
    match per_second {
        1e6.. => format!("{:.2} M", per_second / 1e6),
        1e4.. => format!("{:.1} k", per_second / 1e3),
        _ => format!("{per_second:.0}"),
    }
}

/// The cells of a table's row, with a dash for each that has no value.
pub(super) fn or_dashes<const N: usize>(cells: &[Option<String>; N]) -> [&str; N] {
    cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-"))
}

/// An `--out` file. Each device's thread adds a line of JSON as soon as it has a result.
pub(super) struct RowFile {
    file: Mutex<File>,
    /// What an error says could not be done.
    action: String,
}

impl RowFile {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let action = format!("write {}", path.display());
        let file = File::create(path).map_err(Error::system(&action))?;
        Ok(Self { file: Mutex::new(file), action })
    }

    pub(super) fn write(&self, row: &impl Serialize) -> Result<()> {
        line::write(&mut *self.file.lock(), row).map_err(Error::system(&self.action))
    }
}
