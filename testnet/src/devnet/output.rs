//! What `zpu-devnet` prints.

use std::io::{self, Write};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use zpu_support::output::{Format, Outcome, print_line};

const CANNOT_PRINT: &str = "cannot write the result";

/// A command's result, in a form that a running devnet can send to the command that asked.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) text: String,
    pub(super) json: serde_json::Value,
    /// Why the exit status is 1, though there is a result.
    pub(super) failure: Option<String>,
}

impl Report {
    pub(super) fn deliver(self, format: Format) -> Result<()> {
        Outcome::new(self.json, vec![self.text])
            .failing(self.failure.map(Error::msg))
            .deliver(format, |error| Error::new(error).context(CANNOT_PRINT))
    }
}

/// Prints a line on stdout.
pub(super) fn print(text: &str) -> Result<()> {
    print_line(text).context(CANNOT_PRINT)
}

/// Prints a line on stderr, if anybody reads it.
pub(super) fn log(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
