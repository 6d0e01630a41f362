//! What a command prints on stdout, for people or for scripts.

use std::io::{self, Write};

use serde::Serialize;

/// Cells are padded to this width at most, so that one very long cell does not widen every row.
const MAX_COLUMN_WIDTH: usize = 255;

/// Whom a result is printed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Lines for people.
    Text,
    /// One line of JSON for scripts.
    Json,
}

impl Format {
    /// The format that a `--json` flag asks for.
    pub fn from_json_flag(is_set: bool) -> Self {
        if is_set { Self::Json } else { Self::Text }
    }
}

/// A command's result in both formats. `E` is the program's type of error.
pub struct Outcome<E> {
    json: serde_json::Result<String>,
    /// What people read.
    pub lines: Vec<String>,
    /// Why the exit status is 1, though there is a result.
    pub failure: Option<E>,
}

impl<E> Outcome<E> {
    /// The result of a command that succeeded.
    pub fn new(json: impl Serialize, lines: Vec<String>) -> Self {
        Self { json: serde_json::to_string(&json), lines, failure: None }
    }

    /// Sets [`Self::failure`].
    pub fn failing(self, failure: Option<E>) -> Self {
        Self { failure, ..self }
    }

    /// Prints the result, and then returns its failure. `cannot_print` makes the program's error
    /// for a stdout that takes nothing.
    pub fn deliver(
        self,
        format: Format,
        cannot_print: impl FnOnce(io::Error) -> E,
    ) -> Result<(), E> {
        let text = match format {
            Format::Text => Ok(self.lines.join("\n")),
            Format::Json => self.json.map_err(io::Error::from),
        };
        text.and_then(|text| print_line(&text)).map_err(cannot_print)?;
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }
}

/// Prints a line on stdout. A reader that has gone, such as `head`, is no error.
pub fn print_line(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Lines up the columns of `rows`.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        widest.min(MAX_COLUMN_WIDTH)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
