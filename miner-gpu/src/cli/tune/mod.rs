//! `zpu-miner tune`: the measurements that show what limits a card, and what is worth building.

mod experiment;
mod studies;

use std::{path::Path, time::Duration};

use experiment::{Experiment, Row};
use serde::Serialize;
use serde_json::json;
pub(super) use studies::Study;

use super::{
    output::{Outcome, RowFile, or_dashes, rate},
    parallel::in_parallel,
};
use crate::{
    error::{Error, Result},
    gpu::Workload,
    qualify::select,
    settings::MiningSettings,
};

#[derive(Serialize)]
struct Report {
    device: String,
    runs: Vec<Row>,
    /// The study's conclusion, or why it has none.
    verdict: String,
    #[serde(skip)]
    failure: Option<Error>,
}

fn table(report: &Report) -> Vec<String> {
    let line = |cells: [&str; 8], note: &str| {
        let [path, workload, batch, rows, tops, clock, power, duty] = cells;
        format!("  {path:<31} {workload:<10} {batch:>6} {rows:>9} {tops:>7} {clock:>5} {power:>5} {duty:>5}  {note}")
            .trim_end()
            .to_owned()
    };
    let heading = line(["path", "workload", "batch", "rows/s", "TOPS", "MHz", "watts", "duty"], "");
    let mut lines = vec![report.device.clone(), heading];
    for Row { path, workload, timing, duty, error, .. } in &report.runs {
        let timing = timing.as_ref();
        let whole = |value: f64| format!("{value:.0}");
        let cells = [
            Some(path.clone()),
            Some(match workload {
                Workload::Layer(operands) => format!("{operands:?}").to_lowercase(),
                Workload::Strassen => "strassen".into(),
                Workload::Pipeline { streams } => format!("{streams}-stream"),
            }),
            timing.map(|timing| timing.batch.to_string()),
            timing.map(|timing| rate(timing.rows_per_s)),
            timing.map(|timing| format!("{:.1}", timing.tops)),
            timing.and_then(|timing| timing.sm_clock_mhz).map(whole),
            timing.and_then(|timing| timing.power_w).map(whole),
            duty.map(|duty| format!("{:.0}%", 100.0 * duty)),
        ];
        let reasons =
            timing.map(|timing| Vec::from_iter(timing.throttle_reasons.clone()).join(", "));
        let note = error.clone().or(reasons).unwrap_or_default();
        lines.push(line(or_dashes(&cells), &note));
    }
    lines.push(format!("  {}", report.verdict));
    lines
}

pub(super) fn run(
    settings: &MiningSettings,
    study: Study,
    time: Duration,
    out: Option<&Path>,
) -> Result<Outcome> {
    let file = out.map(RowFile::create).transpose()?;
    let on_row = |row: &Row| match &file {
        Some(file) => file.write(row),
        None => Ok(()),
    };
    let units = select::units(settings)?;
    let reports = in_parallel(&units, |unit| {
        let experiment = Experiment::new(unit, settings, time, &on_row)?;
        Ok(run_study(study, experiment))
    });
    let reports = reports.into_iter().collect::<Result<Vec<_>>>()?;
    let first_failure = reports.iter().find_map(|report| report.failure.clone());
    let lines = reports.iter().flat_map(table).collect();
    let json = json!({"devices": reports});
    Ok(Outcome::new(json, lines).failing(first_failure))
}

/// Runs a study on one card. One that fails still reports the runs that it made.
fn run_study(study: Study, mut experiment: Experiment) -> Report {
    let device = experiment.gpu.title();
    match study.run(&mut experiment) {
        Ok(verdict) => Report { device, runs: experiment.rows, verdict, failure: None },
        Err(error) => {
            let verdict = format!("{device}: {error}");
            let failure = Some(Error::Device(verdict.clone()));
            Report { device, runs: experiment.rows, verdict, failure }
        }
    }
}
