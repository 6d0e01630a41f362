//! The commands that run one check on every selected device at once.

use std::{path::Path, time::Duration};

use serde::Serialize;
use serde_json::json;
use zpu_pow::{Profile, vectors::Vectors};
use zpu_support::{
    file::{MIB, read_text},
    text::brief,
};

use super::{
    output::{Outcome, rate},
    parallel::in_parallel,
};
use crate::{
    checks::{bench, selftest},
    engine::{Engine, sizer::JobTimes, stress::Stress},
    error::{Error, Result},
    qualify::{choose::Purpose, select},
    settings::MiningSettings,
};

/// One device's result.
#[derive(Serialize)]
struct Row<T> {
    backend: String,
    device: String,
    path: Option<String>,
    #[serde(flatten)]
    result: T,
}

impl<T> Row<T> {
    fn title(&self) -> String {
        format!("{} ({})", self.device, self.path.as_ref().unwrap_or(&self.backend))
    }
}

/// The results of one check on all the selected devices.
struct Checked<T> {
    /// A row for each device on which the check ran. There is at least one.
    rows: Vec<Row<T>>,
    /// Why it could not run on the others, if there are any.
    stopped: Option<Error>,
}

/// Runs a check on every selected device. Fails if it could run on none.
fn on_each<T: Send>(
    settings: &MiningSettings,
    check: impl Fn(&mut dyn Engine) -> Result<T> + Sync,
) -> Result<Checked<T>> {
    let units = select::units(settings)?;
    let outcomes = in_parallel(&units, |unit| {
        let mut engine = unit.open(settings, Purpose::Checking, &unit.logger())?;
        let result = check(engine.as_mut())?;
        let info = engine.info();
        Ok(Row {
            backend: info.backend,
            device: info.device.unwrap_or(info.implementation),
            path: info.path,
            result,
        })
    });
    let mut rows = Vec::new();
    let mut faults = Vec::new();
    for (unit, outcome) in units.iter().zip(outcomes) {
        match outcome {
            Ok(row) => rows.push(row),
            Err(error @ Error::Usage(_)) => return Err(error),
            Err(error) => faults.push(format!("{}: {error}", unit.title())),
        }
    }
    let failure = Error::Device(faults.join("; "));
    if rows.is_empty() {
        return Err(failure);
    }
    let stopped = if faults.is_empty() { None } else { Some(failure) };
    Ok(Checked { rows, stopped })
}

/// A wrong file is refused before it fills the memory. The built-in one has 6 kB.
const MAX_VECTOR_FILE: u64 = MIB;

pub(super) fn selftest(settings: &MiningSettings, file: Option<&Path>) -> Result<Outcome> {
    let vectors = match file {
        None => Vectors::embedded(),
        Some(file) => {
            let action = format!("read the vectors in {}", file.display());
            let text = read_text(file, MAX_VECTOR_FILE).map_err(Error::system(&action))?;
            Vectors::parse(&text)
                .map_err(|error| Error::system(&action)(brief(&error.to_string())))?
        }
    };
    let Checked { rows, stopped } =
        on_each(settings, |engine| selftest::run(engine, &vectors, &|| ()))?;
    let mut lines = Vec::new();
    for row in &rows {
        let result = &row.result;
        let wide = if result.wide_last_layer { "passes" } else { "fails" };
        lines.push(format!(
            "{}: {}/{} checks pass; the wide last layer {wide}",
            row.title(),
            result.passed,
            result.total
        ));
        lines.extend(result.failures.iter().map(|failure| format!("  {failure}")));
    }
    let failed = rows.iter().find(|row| !row.result.failures.is_empty());
    let json = json!({
        "backend": rows[0].backend,
        "passed": rows.iter().map(|row| row.result.passed).min(),
        "total": rows[0].result.total,
        "wide_last_layer": rows.iter().all(|row| row.result.wide_last_layer),
        "devices": rows,
    });
    let failure = failed
        .map(|row| Error::Inexact(format!("{} failed the selftest", row.title())))
        .or(stopped);
    Ok(Outcome::new(json, lines).failing(failure))
}

pub(super) fn stress(settings: &MiningSettings) -> Result<Outcome> {
    let Checked { rows, stopped } = on_each(settings, |engine| engine.stress(&|| ()))?;
    let line = |row: &Row<Stress>| {
        let result = &row.result;
        let first = result
            .first_mismatch
            .as_ref()
            .map_or(String::new(), |first| format!("; the first: {first}"));
        format!(
            "{}: {} mismatches in {} values{first}",
            row.title(),
            result.mismatches,
            result.compared
        )
    };
    let failed = rows.iter().find(|row| row.result.mismatches > 0);
    let lines = rows.iter().map(line).collect();
    let json = json!({
        "backend": rows[0].backend,
        "mismatches": rows.iter().map(|row| row.result.mismatches).sum::<usize>(),
        "devices": rows,
    });
    let failure =
        failed.map(|row| Error::Inexact(format!("{} is not exact", row.title()))).or(stopped);
    Ok(Outcome::new(json, lines).failing(failure))
}

pub(super) fn bench(
    settings: &MiningSettings,
    profile: Profile,
    time: Duration,
) -> Result<Outcome> {
    // An outside worker must still answer within its time.
    let job_times = JobTimes { wanted: settings.job_time(), longest: settings.reply_timeout() / 2 };
    let Checked { rows, stopped } =
        on_each(settings, |engine| bench::run(engine, profile, time, job_times))?;
    let line = |row: &Row<bench::Bench>| {
        let result = &row.result;
        format!(
            "{}: {} attempts/s, {:.3} TMAC/s{}; {:.2} ms a one-nonce job; {} samples confirmed",
            row.title(),
            rate(result.attempts_per_s),
            result.tera_macs_per_s,
            result.power_w.map_or(String::new(), |watts| format!(", {watts:.0} W")),
            result.launch_overhead_s * 1e3,
            result.samples_checked,
        )
    };
    let results = || rows.iter().map(|row| &row.result);
    let slowest_launch = results().map(|result| result.launch_overhead_s).fold(0.0, f64::max);
    let lines = rows.iter().map(line).collect();
    let json = json!({
        "backend": rows[0].backend,
        "profile": profile.name(),
        "attempts_per_s": results().map(|result| result.attempts_per_s).sum::<f64>(),
        "tera_macs_per_s": results().map(|result| result.tera_macs_per_s).sum::<f64>(),
        "launch_overhead_s": slowest_launch,
        "power_w": results().map(|result| result.power_w).sum::<Option<f64>>(),
        "devices": rows,
    });
    Ok(Outcome::new(json, lines).failing(stopped))
}
