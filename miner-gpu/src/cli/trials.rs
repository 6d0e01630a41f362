//! The commands that try every path of every selected device: `calibrate` and `bringup`.

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{
    output::{Outcome, RowFile, or_dashes, rate},
    parallel::in_parallel,
};
use crate::{
    checks::trial::{Effort, Trial},
    error::{Error, Result},
    gpu::Gpu,
    qualify::{
        child,
        choose::{self, Purpose},
        fingerprint::{self, Fingerprint},
        select::{self, Unit},
    },
    settings::MiningSettings,
};

/// One path of one device.
#[derive(Serialize)]
struct Row {
    device: String,
    backend: String,
    arch: Option<String>,
    driver: Option<String>,
    path: String,
    /// Whether it may mine.
    ok: bool,
    fault: Option<String>,
    #[serde(flatten)]
    trial: Trial,
}

impl Row {
    fn new(unit: &Unit, backend: &str, path: String, trial: Trial) -> Self {
        let fault = trial.fault();
        Self {
            device: unit.title(),
            backend: backend.into(),
            arch: unit.gpu().map(|gpu| gpu.arch.clone()),
            driver: unit.gpu().map(|gpu| gpu.driver.clone()),
            path,
            ok: fault.is_none(),
            fault,
            trial,
        }
    }
}

/// Every path of one device.
#[derive(Serialize)]
struct Report {
    device: String,
    paths: Vec<Row>,
    /// The path that `auto` takes.
    choice: Option<String>,
    fingerprint: Option<String>,
}

/// Tries the CPU or an outside worker, each of which has one path.
fn try_only_path(
    unit: &Unit,
    settings: &MiningSettings,
    effort: Effort,
    on_row: &impl Fn(&Row) -> Result<()>,
) -> Result<Report> {
    let progress = unit.logger();
    let row = match unit.open(settings, Purpose::Checking, &progress) {
        Ok(mut engine) => {
            let info = engine.info();
            let trial = Trial::run(engine.as_mut(), effort, &progress, &|_| ());
            Row::new(unit, &info.backend, info.path.unwrap_or(info.implementation), trial)
        }
        Err(error) => Row::new(unit, "exec", "-".into(), Trial::failed(&error)),
    };
    on_row(&row)?;
    let choice = if row.ok { Some(row.path.clone()) } else { None };
    Ok(Report { device: unit.title(), paths: vec![row], choice, fingerprint: None })
}

/// Tries each path of a GPU that the flags allow, and saves the results as its fingerprint.
fn try_gpu(
    unit: &Unit,
    gpu: &Gpu,
    settings: &MiningSettings,
    effort: Effort,
    on_row: &impl Fn(&Row) -> Result<()>,
) -> Result<Report> {
    let progress = unit.logger();
    let cache = fingerprint::folder();
    let candidates = gpu.candidates(settings)?;
    let mut known = Fingerprint::load(cache.as_deref(), gpu, settings);
    let mut paths = Vec::new();
    for candidate in &candidates {
        let trial = child::trial(gpu, candidate, settings, effort, &progress);
        known.record(candidate, &trial);
        // A run that is cut short keeps what it has learned. A failure is reported at the end.
        let _ = known.save(cache.as_deref());
        let wants_memory = trial.wants_memory;
        let backend = gpu.api_for(candidate.gemm).name();
        let row = Row::new(unit, backend, candidate.to_string(), trial);
        on_row(&row)?;
        paths.push(row);
        if wants_memory {
            break;
        }
    }
    let choice = choose::best(&known, &candidates, settings);
    if settings.allows_any_path() {
        known.choice = choice.clone();
    }
    let fingerprint = match known.save(cache.as_deref()) {
        Ok(file) => Some(file.display().to_string()),
        Err(error) => {
            tracing::warn!("{error}");
            None
        }
    };
    let choice = choice.map(|choice| choice.to_string());
    Ok(Report { device: unit.title(), paths, choice, fingerprint })
}

fn table(report: &Report) -> Vec<String> {
    let line = |cells: [&str; 6], note: &str| {
        let [path, selftest, stress, mean, sigma, power] = cells;
        format!("  {path:<31} {selftest:>8} {stress:>10} {mean:>11} {sigma:>8} {power:>6}  {note}")
            .trim_end()
            .to_owned()
    };
    let mut lines = vec![
        report.device.clone(),
        line(["path", "selftest", "mismatches", "attempts/s", "σ", "watts"], ""),
    ];
    for Row { path, trial, fault, .. } in &report.paths {
        let cells = [
            Some(path.clone()),
            trial
                .selftest
                .as_ref()
                .map(|selftest| format!("{}/{}", selftest.passed, selftest.total)),
            trial.stress.as_ref().map(|stress| stress.mismatches.to_string()),
            trial.speed.as_ref().map(|speed| rate(speed.mean)),
            trial.speed.as_ref().map(|speed| rate(speed.sigma)),
            trial.bench.as_ref().and_then(|bench| bench.power_w).map(|watts| format!("{watts:.0}")),
        ];
        let chosen = if report.choice.as_ref() == Some(path) { "chosen" } else { "" };
        lines.push(line(or_dashes(&cells), fault.as_deref().unwrap_or(chosen)));
    }
    lines
}

/// A path that fails is a result. Only a device on which none passes is a failure.
fn try_all(
    settings: &MiningSettings,
    effort: Effort,
    on_row: impl Fn(&Row) -> Result<()> + Sync,
) -> Result<Outcome> {
    let reports = in_parallel(&select::units(settings)?, |unit| match unit.gpu() {
        Some(gpu) => try_gpu(unit, gpu, settings, effort, &on_row),
        None => try_only_path(unit, settings, effort, &on_row),
    });
    let reports = reports.into_iter().collect::<Result<Vec<_>>>()?;
    let without_path = reports.iter().find(|report| report.choice.is_none());
    let rows = || reports.iter().flat_map(|report| &report.paths);
    let passed = rows().filter(|row| row.ok).count();
    let failed = rows().count() - passed;
    let lines = reports.iter().flat_map(table).collect();
    let json = json!({"passed": passed, "failed": failed, "devices": reports});
    let failure =
        without_path.map(|report| Error::Device(format!("no path works on {}", report.device)));
    Ok(Outcome::new(json, lines).failing(failure))
}

pub(super) fn calibrate(settings: &MiningSettings) -> Result<Outcome> {
    try_all(settings, Effort::CALIBRATE, |_| Ok(()))
}

pub(super) fn bringup(settings: &MiningSettings, out: &Path) -> Result<Outcome> {
    let file = RowFile::create(out)?;
    try_all(settings, Effort::BRINGUP, |row| file.write(row))
}
