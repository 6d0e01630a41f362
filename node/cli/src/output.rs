//! What a command prints.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Error, Result};
use serde::Serialize;
use zpu_consensus::amount;

/// A command's result, for people and for scripts.
pub(crate) struct Outcome {
    json: serde_json::Result<String>,
    lines: Vec<String>,
    failure: Option<Error>,
}

impl Outcome {
    pub(crate) fn new(json: impl Serialize, lines: Vec<String>) -> Self {
        Self { json: serde_json::to_string(&json), lines, failure: None }
    }

    /// Makes the exit status 1, though there is a result.
    pub(crate) fn failing(self, failure: Option<Error>) -> Self {
        Self { failure, ..self }
    }

    pub(crate) fn deliver(self, json: bool) -> Result<()> {
        let lines: Vec<_> = self.lines.iter().map(|line| printable(line)).collect();
        print(&if json { self.json? } else { lines.join("\n") })?;
        self.failure.map_or(Ok(()), Err)
    }
}

/// Prints a line. A reader that has gone, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write the result"),
    }
}

/// Prints names and their values on stderr.
pub(crate) fn show(rows: impl IntoIterator<Item = (&'static str, String)>) -> Result<()> {
    fields(rows).iter().try_for_each(|line| Ok(writeln!(io::stderr(), "{}", printable(line))?))
}

/// Whether stderr is a terminal that takes escape sequences. Windows' has to be told to.
pub(crate) fn is_styled() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    io::stderr().is_terminal() && anstyle_query::windows::enable_ansi_colors().unwrap_or(!is_dumb)
}

/// Keeps text from a node or its peers from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Lines up the columns of `rows`.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(u8::MAX.into())
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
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
    format!("{} attempts/s", brief(per_second))
}

/// A number such as `8.08 M`.
pub(crate) fn brief(number: f64) -> String {
    match number {
        1e6.. => format!("{:.2} M", number / 1e6),
        1e4.. => format!("{:.1} k", number / 1e3),
        _ => format!("{:.0}", number.abs()),
    }
}

/// A length of time in its largest fitting unit.
pub(crate) fn span(seconds: f64) -> String {
    match seconds {
        172_800.0.. => format!("{:.0} days", seconds / 86_400.0),
        7200.0.. => format!("{:.0} h", seconds / 3600.0),
        120.0.. => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} s", seconds.max(0.0)),
    }
}

/// Milliseconds since 1970 as a date and time in UTC.
pub(crate) fn date(timestamp_ms: u64) -> String {
    /// The calendar repeats every 400 years.
    const CYCLE_DAYS: u64 = 146_097;
    let days = timestamp_ms / 86_400_000;
    let second = timestamp_ms / 1000 % 86_400;
    let mut year = 1970 + days / CYCLE_DAYS * 400;
    let mut month = 1;
    let mut day = days % CYCLE_DAYS;
    loop {
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let length = match month {
            2 => 28 + u64::from(leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        let Some(rest) = day.checked_sub(length) else { break };
        year = year + month / 12;
        month = month % 12 + 1;
        day = rest;
    }
    let hour = second / 3600;
    let minute = second / 60 % 60;
    let second = second % 60;
    format!("{year}-{month:02}-{:02} {hour:02}:{minute:02}:{second:02} UTC", day + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_the_calendar() {
        assert_eq!(date(1_767_225_600_000), "2026-01-01 00:00:00 UTC");
        assert_eq!(date(1_835_481_599_999), "2028-02-29 23:59:59 UTC");
        assert_eq!(date(4_107_542_400_000), "2100-03-01 00:00:00 UTC");
    }

    #[test]
    fn a_peer_cannot_steer_the_terminal() {
        assert_eq!(printable("zpu\x1b[2J\r\n\u{9b}é"), "zpu [2J   é");
    }
}
