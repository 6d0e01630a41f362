//! `zpu-miner tune`: the measurements that show what limits a card, and what is worth building.

mod experiment;
mod studies;

use std::{fs::File, path::Path, time::Duration};

use experiment::{Experiment, Row};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
pub(super) use studies::Study;

use super::{
    measure::side_by_side,
    output::{Outcome, rate},
};
use crate::{
    error::{Error, Result},
    gpu::Workload,
    line,
    qualify::{
        fingerprint::{self, Fingerprint},
        select::{self, Unit},
    },
    settings::MiningSettings,
};

#[derive(Serialize)]
struct Report {
    device: String,
    runs: Vec<Row>,
    verdict: String,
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
        lines.push(line(cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")), &note));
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
    let action = |out: &Path| format!("write {}", out.display());
    let create = |out| {
        File::create(out).map(|file| (Mutex::new(file), out)).map_err(Error::system(action(out)))
    };
    let file = out.map(create).transpose()?;
    let on_row = |row: &Row| match &file {
        Some((file, out)) => {
            line::write(&mut *file.lock(), row).map_err(Error::system(action(out)))
        }
        None => Ok(()),
    };
    let outcomes = side_by_side(&select::units(settings)?, |unit| {
        let Unit::Gpu(gpu) = unit else {
            return Err(Error::Usage(
                "tune is for GPUs: add --backend gpu to see why none is used".into(),
            ));
        };
        let known = Fingerprint::load(fingerprint::folder().as_deref(), gpu, settings);
        let candidates = gpu.candidates(settings)?;
        let rows = Vec::new();
        let mut experiment =
            Experiment { unit, gpu, settings, time, candidates, known, on_row: &on_row, rows };
        let verdict = study
            .run(&mut experiment)
            .map_err(|error| Error::Device(format!("{}: {error}", gpu.title())));
        let text = verdict.clone().unwrap_or_else(|error| error.to_string());
        Ok((Report { device: gpu.title(), runs: experiment.rows, verdict: text }, verdict.err()))
    });
    let mut reports = Vec::new();
    let mut first_failure = None;
    for outcome in outcomes {
        let (report, failure) = outcome?;
        reports.push(report);
        first_failure = first_failure.or(failure);
    }
    let lines = reports.iter().flat_map(table).collect();
    let json = json!({"devices": reports});
    Ok(Outcome::new(json, lines).failing(first_failure))
}
