//! Judges each figure against its target, prints it, and keeps it for the file of results.

use std::{fs::File, io::Write, sync::Mutex};

use anyhow::{Context, Result};
use serde::Serialize;

/// Names a file, to which each figure is appended as a line of JSON.
const RESULTS_VARIABLE: &str = "ZPU_BENCH_RESULTS";

/// The figures of the group that is running.
static FIGURES: Mutex<Vec<Figure>> = Mutex::new(Vec::new());

pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
pub(crate) struct Figure {
    group: &'static str,
    what: String,
    value: f64,
    /// `ratio` for a figure that has a baseline.
    unit: String,
    target: f64,
    more_is_better: bool,
    pub(crate) met: bool,
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints the medians of pairs of ours and the baseline, and the median of their ratios.
pub(crate) fn compare(what: &str, unit: &str, pairs: &[(f64, f64)], target: Target) {
    let ours = median(pairs.iter().map(|(ours, _)| *ours));
    let baseline = median(pairs.iter().map(|(_, baseline)| *baseline));
    let ratio = median(pairs.iter().map(|(ours, baseline)| ours / baseline));
    let verdict = judge(what, "ratio", ratio, target);
    println!("{what}: {ours:.1} against {baseline:.1} {unit}, ratio {ratio:.3}, {verdict}");
}

/// Prints a figure that has no baseline.
pub(crate) fn state(what: &str, unit: &str, value: f64, target: Target) {
    let verdict = judge(what, unit, value, target);
    println!("{what}: {value:.2} {unit}, {verdict}");
}

/// Keeps a figure, and says how it stands to its target.
fn judge(what: &str, unit: &str, value: f64, target: Target) -> String {
    let more_is_better = matches!(target, Target::AtLeast(_));
    let (Target::AtLeast(target) | Target::AtMost(target)) = target;
    let met = if more_is_better { value >= target } else { value <= target };
    let figure = Figure {
        group: "",
        what: what.into(),
        value,
        unit: unit.into(),
        target,
        more_is_better,
        met,
    };
    FIGURES.lock().expect("no holder panics").push(figure);
    let sign = if more_is_better { ">=" } else { "<=" };
    let verdict = if met { "met" } else { "MISSED" };
    format!("target {sign} {target}: {verdict}")
}

/// The file of results, if one is asked for.
pub(crate) fn open_file() -> Result<Option<File>> {
    let Some(path) = zpu_support::flags::variable(RESULTS_VARIABLE) else { return Ok(None) };
    let file = File::options().create(true).append(true).open(&path);
    file.map(Some).with_context(|| format!("cannot open {}", path.display()))
}

/// Takes the figures of a group that has ended, and appends them to `file`.
pub(crate) fn finish_group(group: &'static str, mut file: Option<&File>) -> Result<Vec<Figure>> {
    let mut figures = std::mem::take(&mut *FIGURES.lock().expect("no holder panics"));
    for figure in &mut figures {
        figure.group = group;
        if let Some(file) = &mut file {
            let line = serde_json::to_string(figure)? + "\n";
            file.write_all(line.as_bytes()).context("cannot write the results")?;
        }
    }
    Ok(figures)
}
