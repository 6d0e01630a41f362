//! What a command prints.

use std::io::{self, Write};

use crate::error::{Error, Result};

/// A command's result, for people and for scripts.
pub(super) struct Outcome {
    pub lines: Vec<String>,
    pub json: serde_json::Value,
    /// Why the exit status is 1, though there is a result.
    pub failure: Option<Error>,
}

impl Outcome {
    pub(super) fn deliver(self, json: bool) -> Result<()> {
        print(&if json { self.json.to_string() } else { self.lines.join("\n") })?;
        self.failure.map_or(Ok(()), Err)
    }
}

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub(super) fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::system("write the result")(error))
        }
        _ => Ok(()),
    }
}

pub(super) fn complain(error: &Error) {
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
