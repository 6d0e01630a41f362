//! The live table, at the foot of a terminal.
//!
//! After each drawing the cursor goes back to the table's first line. So a line of the log takes the
//! table's place, and the next drawing comes below it.

use std::{
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering},
};

use zpu_support::{log::Log, time::format_duration};

use super::figures::{DeviceFigures, Figures};
use crate::{
    mining::pace,
    output::{self, printable, short_number, zpu},
};

const ERASE_BELOW: &str = "\x1b[J";
const ERASE_REST_OF_LINE: &str = "\x1b[K";
const NAME_WIDTH: usize = 20;

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// The log of `mine`.
pub(crate) struct AboveTable;

impl Write for AboveTable {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let erase = if IS_SHOWN.load(Ordering::Relaxed) { ERASE_BELOW } else { "" };
        Log.write_all(&[erase.as_bytes(), line].concat()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It is erased when this is dropped.
pub(super) struct Table;

impl Table {
    /// `None` unless stderr is a terminal.
    pub(super) fn open() -> Option<Self> {
        if !output::is_styled() {
            return None;
        }
        IS_SHOWN.store(true, Ordering::Relaxed);
        Some(Self)
    }

    pub(super) fn draw(&self, figures: &Figures) {
        let window = terminal_size::terminal_size_of(io::stderr());
        let columns = window.map_or(80, |(width, _)| usize::from(width.0));
        let rows = window.map_or(24, |(_, height)| usize::from(height.0));
        // The cursor cannot go back over lines that have wrapped or scrolled away.
        let max_width = columns.max(2) - 1;
        let mut lines = lines(figures);
        lines.truncate(rows.max(2) - 1);

        let mut frame = String::new();
        for line in &lines {
            frame += &format!("{:.max_width$}{ERASE_REST_OF_LINE}\n", printable(line));
        }
        let back_to_first_line = format!("\x1b[{}F", lines.len());
        Log.write_all(format!("{frame}{ERASE_BELOW}{back_to_first_line}").as_bytes()).ok();
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        Log.write_all(ERASE_BELOW.as_bytes()).ok();
        IS_SHOWN.store(false, Ordering::Relaxed);
    }
}

fn lines(figures: &Figures) -> Vec<String> {
    let Figures { rig, accepted, orphaned, shares, .. } = figures;
    let mut lines = vec![String::new()];
    lines.push(match (&figures.node, figures.height) {
        (Some(node), Some(height)) => format!("{rig} mines height {height} for {node}"),
        _ => match &figures.waiting {
            Some(reason) => format!("{rig} waits: {reason}"),
            None => format!("{rig} waits for a node"),
        },
    });
    lines.extend(figures.pays.map(|address| format!("paying {address}")));
    lines.push(pace(figures.attempts_per_s, figures.expected_block_s, figures.expected_per_day));
    lines.extend(figures.earned.map(|amount| format!("earned {}", zpu(amount))));
    lines.push(format!(
        "{accepted} blocks ({orphaned} orphaned), {} shares ({} stale, {} invalid) in {}",
        shares.valid,
        shares.stale,
        shares.invalid,
        format_duration(figures.uptime_s as f64)
    ));
    let head = ["#", "worker", "attempts/s", "°C", "W", "per J", "shares", "errors", "state"];
    lines.extend(output::headed_table(head, figures.devices.iter().map(row)));
    lines.extend(figures.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines
}

fn row(device: &DeviceFigures) -> [String; 9] {
    let status = &device.status;
    let number = |value: Option<f64>| value.map_or("-".into(), short_number);
    [
        status.index.to_string(),
        format!("{:.NAME_WIDTH$}", status.name),
        short_number(status.attempts_per_s),
        number(status.temperature_c),
        number(status.power_w),
        number(device.attempts_per_joule),
        device.shares.valid.to_string(),
        status.errors.to_string(),
        status.detail.clone().unwrap_or(status.state.to_string()),
    ]
}
