//! Prints the results, errors and rates of `zpu-miner`'s commands.

use std::io::{self, Write};

use crate::error::Error;

/// A command's result, for people and for scripts.
pub(super) type Outcome = zpu_support::output::Outcome<Error>;

/// The error for a stdout that takes nothing.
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
