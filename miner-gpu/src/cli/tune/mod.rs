//! `zpu-miner tune`: the measurements that show what limits a card, and what is worth building.

mod studies;

use std::{fs::File, path::Path, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
pub(super) use studies::Study;

use super::{
    measure::side_by_side,
    output::{Outcome, rate},
};
use crate::{
    checks::trial::Effort,
    engine::Candidate,
    error::{Error, Result},
    gpu::{Gpu, Probe, Timing, Workload},
    line,
    qualify::{
        child,
        fingerprint::{self, Fingerprint},
        select::{self, Unit},
    },
    settings::{GpuPath, MiningSettings},
};

/// The 8-bit operations that one of Hopper's multiprocessors can do in a cycle.
const HOPPER_OPS_PER_CYCLE: f64 = 8192.0;

/// One timed run.
#[derive(Serialize)]
struct Row {
    device: String,
    path: String,
    workload: Workload,
    #[serde(flatten)]
    timing: Option<Timing>,
    /// The share of cycles in which the tensor cores worked, where their peak is known.
    duty: Option<f64>,
    error: Option<String>,
}

#[derive(Serialize)]
struct Report {
    device: String,
    runs: Vec<Row>,
    verdict: String,
}

/// One card under study.
struct Bench<'a> {
    unit: &'a Unit,
    gpu: &'a Gpu,
    args: &'a MiningSettings,
    time: Duration,
    /// The paths that the flags allow.
    candidates: Vec<Candidate>,
    known: Fingerprint,
    on_row: &'a (dyn Fn(&Row) -> Result<()> + Sync),
    rows: Vec<Row>,
}

impl Bench<'_> {
    /// The paths of this kind that have passed their checks, the fastest first: never none. If none
    /// has, they are tried now.
    fn shapes(
        &mut self,
        name: &str,
        is_wanted: impl Fn(GpuPath) -> bool,
    ) -> Result<Vec<Candidate>> {
        let wanted: Vec<_> =
            self.candidates.iter().filter(|path| is_wanted(path.gemm)).cloned().collect();
        let mut faults = Vec::new();
        if self.known.fastest_first(&wanted).is_empty() {
            for path in &wanted {
                let trial =
                    child::trial(self.gpu, path, self.args, Effort::QUICK, &self.unit.logger());
                faults.extend(trial.fault().map(|fault| format!("{path}: {fault}")));
                self.known.record(path, &trial);
                if let Err(error) = self.known.save(fingerprint::folder().as_deref()) {
                    tracing::warn!("{error}");
                }
            }
        }
        let passed = self.known.fastest_first(&wanted);
        if wanted.is_empty() {
            Err(Error::Device(format!(
                "{name} is not among the paths that the card and the flags allow"
            )))
        } else if passed.is_empty() {
            Err(Error::Device(format!("{name} has not passed its checks: {}", faults.join("; "))))
        } else {
            Ok(passed)
        }
    }

    /// Times something in a process of its own. A run that fails is recorded, and gives `None`.
    fn time(
        &mut self,
        path: &Candidate,
        workload: Workload,
        batch: Option<usize>,
    ) -> Result<Option<Timing>> {
        let args = MiningSettings { batch: batch.or(self.args.batch), ..self.args.clone() };
        let probe = Probe { workload, ms: self.time.as_millis() as u32 };
        let outcome = child::probe(self.gpu, path, &args, probe, &self.unit.logger());
        let timing = outcome.clone().ok();
        let duty = timing.as_ref().filter(|_| self.gpu.arch == "sm_90").and_then(|timing| {
            let cycles_per_s = f64::from(timing.multiprocessors) * timing.sm_clock_mhz? * 1e6;
            Some(timing.tops * 1e12 / (cycles_per_s * HOPPER_OPS_PER_CYCLE))
        });
        let row = Row {
            device: self.gpu.title(),
            path: path.to_string(),
            workload,
            timing: timing.clone(),
            duty,
            error: outcome.err().map(|error| error.to_string()),
        };
        (self.on_row)(&row)?;
        self.rows.push(row);
        Ok(timing)
    }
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
        let (timing, whole) = (timing.as_ref(), |value: f64| format!("{value:.0}"));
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
    args: &MiningSettings,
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
    let outcomes = side_by_side(&select::units(args)?, |unit| {
        let Unit::Gpu(gpu) = unit else {
            return Err(Error::Usage(
                "tune is for GPUs: add --backend gpu to see why none is used".into(),
            ));
        };
        let known = Fingerprint::load(fingerprint::folder().as_deref(), gpu, args);
        let candidates = gpu.candidates(args)?;
        let rows = Vec::new();
        let mut bench = Bench { unit, gpu, args, time, candidates, known, on_row: &on_row, rows };
        let verdict = study
            .run(&mut bench)
            .map_err(|error| Error::Device(format!("{}: {error}", gpu.title())));
        let text = verdict.clone().unwrap_or_else(|error| error.to_string());
        Ok((Report { device: gpu.title(), runs: bench.rows, verdict: text }, verdict.err()))
    });
    let (reports, failures): (Vec<_>, Vec<_>) =
        outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
    Ok(Outcome {
        lines: reports.iter().flat_map(table).collect(),
        json: json!({"devices": reports}),
        failure: failures.into_iter().flatten().next(),
    })
}
