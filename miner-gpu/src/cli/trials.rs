//! The commands that try every path of every selected device: `calibrate` and `bringup`.

use std::{fs::File, path::Path};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::{
    measure::side_by_side,
    output::{Outcome, rate},
};
use crate::{
    checks::trial::{Effort, Trial},
    error::{Error, Result},
    line,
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

#[derive(Serialize)]
struct Report {
    device: String,
    paths: Vec<Row>,
    /// The path that `auto` takes.
    choice: Option<String>,
    fingerprint: Option<String>,
}

fn try_unit(
    unit: &Unit,
    settings: &MiningSettings,
    effort: Effort,
    on_row: &(impl Fn(&Row) -> Result<()> + Sync),
) -> Result<Report> {
    let device = unit.title();
    let progress = unit.logger();
    let row = |backend: &str, path: String, trial: Trial| -> Result<Row> {
        let arch = unit.gpu().map(|gpu| gpu.arch.clone());
        let driver = unit.gpu().map(|gpu| gpu.driver.clone());
        let device = device.clone();
        let fault = trial.fault();
        let row = Row {
            device,
            backend: backend.into(),
            arch,
            driver,
            path,
            ok: fault.is_none(),
            fault,
            trial,
        };
        on_row(&row)?;
        Ok(row)
    };
    let Unit::Gpu(gpu) = unit else {
        let row = match unit.open(settings, Purpose::Checking, &progress) {
            Ok(mut engine) => {
                let info = engine.info();
                let trial = Trial::run(engine.as_mut(), effort, &progress, &|_| ());
                row(&info.backend, info.path.unwrap_or(info.implementation), trial)
            }
            Err(error) => row("exec", "-".into(), Trial::failed(&error)),
        }?;
        let choice = if row.ok { Some(row.path.clone()) } else { None };
        return Ok(Report { device, paths: vec![row], choice, fingerprint: None });
    };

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
        paths.push(row(backend, candidate.to_string(), trial)?);
        if wants_memory {
            break;
        }
    }
    let choice = choose::best(&known, &candidates, settings);
    if settings.allows_any_path() {
        known.choice = choice.clone();
    }
    let file = known.save(cache.as_deref()).inspect_err(|error| tracing::warn!("{error}")).ok();
    let fingerprint = file.map(|file| file.display().to_string());
    Ok(Report { device, paths, choice: choice.map(|choice| choice.to_string()), fingerprint })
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
        lines.push(line(
            cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")),
            fault.as_deref().unwrap_or(chosen),
        ));
    }
    lines
}

/// A path that fails is a result. Only a device on which none passes is a failure.
fn try_all(
    settings: &MiningSettings,
    effort: Effort,
    on_row: impl Fn(&Row) -> Result<()> + Sync,
) -> Result<Outcome> {
    let reports =
        side_by_side(&select::units(settings)?, |unit| try_unit(unit, settings, effort, &on_row));
    let reports = reports.into_iter().collect::<Result<Vec<_>>>()?;
    let without_path = reports.iter().find(|report| report.choice.is_none());
    let count =
        |ok| reports.iter().flat_map(|report| &report.paths).filter(|row| row.ok == ok).count();
    let lines = reports.iter().flat_map(table).collect();
    let json = json!({"passed": count(true), "failed": count(false), "devices": reports});
    let failure =
        without_path.map(|report| Error::Device(format!("no path works on {}", report.device)));
    Ok(Outcome::new(json, lines).failing(failure))
}

pub(super) fn calibrate(settings: &MiningSettings) -> Result<Outcome> {
    try_all(settings, Effort::CALIBRATE, |_| Ok(()))
}

pub(super) fn bringup(settings: &MiningSettings, out: &Path) -> Result<Outcome> {
    let action = format!("write {}", out.display());
    let file = Mutex::new(File::create(out).map_err(Error::system(&action))?);
    try_all(settings, Effort::BRINGUP, |row| {
        line::write(&mut *file.lock(), row).map_err(Error::system(&action))
    })
}
