//! What a command prints.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Error, Result};
use time::UtcDateTime;
use zpu_consensus::amount;
use zpu_support::output::{Format, print_line};
pub(crate) use zpu_support::{output::table, text::printable};

const CANNOT_PRINT: &str = "cannot write the result";

/// A command's result, for people and for scripts.
pub(crate) type Outcome = zpu_support::output::Outcome<Error>;

/// Prints a result, whose lines may quote a node, and returns its failure.
pub(crate) fn deliver(mut outcome: Outcome, format: Format) -> Result<()> {
    for line in &mut outcome.lines {
        *line = printable(line);
    }
    outcome.deliver(format, |error| Error::new(error).context(CANNOT_PRINT))
}

/// Prints a line on stdout.
pub(crate) fn print(text: &str) -> Result<()> {
    print_line(text).context(CANNOT_PRINT)
}

/// Prints names and their values on stderr.
pub(crate) fn show(rows: impl IntoIterator<Item = (&'static str, String)>) -> Result<()> {
    for line in fields(rows) {
        writeln!(io::stderr(), "{}", printable(&line))?;
    }
    Ok(())
}

/// Whether stderr is a terminal that takes escape sequences. Windows' has to be told to.
pub(crate) fn is_styled() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stderr().is_terminal() && anstyle_query::windows::enable_ansi_colors().unwrap_or(!is_dumb)
}

/// Lines up the columns of `rows` below their headings.
pub(crate) fn headed_table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    table([headings.map(String::from)].into_iter().chain(rows))
}

/// Lines up names and their values.
pub(crate) fn fields(rows: impl IntoIterator<Item = (&'static str, String)>) -> Vec<String> {
    table(rows.into_iter().map(|(name, value)| [name.into(), value]))
}

/// Units as `1.5 ZPU`.
pub(crate) fn zpu(units: impl Into<u128>) -> String {
    match u64::try_from(units.into()) {
        Ok(units) => format!("{} ZPU", amount::format(units)),
        Err(_) => format!("over {} ZPU", amount::format(u64::MAX)),
    }
}

/// A rate such as `8.08 M attempts/s`.
pub(crate) fn rate(per_second: f64) -> String {
    format!("{} attempts/s", short_number(per_second))
}

/// A number such as `8.08 M`.
pub(crate) fn short_number(number: f64) -> String {
    match number {
        1e6.. => format!("{:.2} M", number / 1e6),
        1e4.. => format!("{:.1} k", number / 1e3),
        _ => format!("{:.0}", number.abs()),
    }
}

/// Milliseconds since 1970 as a date and time in UTC.
pub(crate) fn date(timestamp_ms: u64) -> String {
    let Ok(moment) = UtcDateTime::from_unix_timestamp((timestamp_ms / 1000) as i64) else {
        return "after the year 9999".into();
    };
    let (hour, minute, second) = moment.as_hms();
    format!("{} {hour:02}:{minute:02}:{second:02} UTC", moment.date())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_calendar() {
        assert_eq!(date(1_767_225_600_000), "2026-01-01 00:00:00 UTC");
        assert_eq!(date(1_835_481_599_999), "2028-02-29 23:59:59 UTC");
        assert_eq!(date(4_107_542_400_000), "2100-03-01 00:00:00 UTC");
        assert_eq!(date(u64::MAX), "after the year 9999");
    }
}
