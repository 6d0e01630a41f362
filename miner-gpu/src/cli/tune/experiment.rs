//! Times workloads on one card for `zpu-miner tune`, and records a row for each run.

use std::time::Duration;

use serde::Serialize;

use crate::{
    checks::trial::Effort,
    engine::Candidate,
    error::{Error, Result},
    gpu::{Gpu, Probe, Timing, Workload},
    qualify::{
        child,
        fingerprint::{self, Fingerprint},
        select::Unit,
    },
    settings::{GpuPath, MiningSettings},
};

/// The 8-bit operations that one of Hopper's multiprocessors can do in a cycle.
const HOPPER_OPS_PER_CYCLE: f64 = 8192.0;

/// One timed run.
#[derive(Serialize)]
pub(super) struct Row {
    pub device: String,
    pub path: String,
    pub workload: Workload,
    #[serde(flatten)]
    pub timing: Option<Timing>,
    /// The share of cycles in which the tensor cores worked, where their peak is known.
    pub duty: Option<f64>,
    pub error: Option<String>,
}

/// One card under study.
pub(super) struct Experiment<'a> {
    unit: &'a Unit,
    pub gpu: &'a Gpu,
    settings: &'a MiningSettings,
    /// How long each run lasts.
    time: Duration,
    /// The paths that the flags allow.
    candidates: Vec<Candidate>,
    known: Fingerprint,
    on_row: &'a dyn Fn(&Row) -> Result<()>,
    pub rows: Vec<Row>,
}

impl<'a> Experiment<'a> {
    /// `on_row` is called as each run ends. Fails if the unit is not a GPU.
    pub(super) fn new(
        unit: &'a Unit,
        settings: &'a MiningSettings,
        time: Duration,
        on_row: &'a dyn Fn(&Row) -> Result<()>,
    ) -> Result<Self> {
        let Some(gpu) = unit.gpu() else {
            return Err(Error::Usage(
                "tune is for GPUs: add --backend gpu to see why none is used".into(),
            ));
        };
        let known = Fingerprint::load(fingerprint::folder().as_deref(), gpu, settings);
        let candidates = gpu.candidates(settings)?;
        Ok(Self { unit, gpu, settings, time, candidates, known, on_row, rows: Vec::new() })
    }

    /// The wanted paths that have passed their checks, the fastest first. If none has passed, they
    /// are tried now. It fails, calling them `name`, rather than return none.
    pub(super) fn shapes(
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
                    child::trial(self.gpu, path, self.settings, Effort::QUICK, &self.unit.logger());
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

    /// The share of cycles in which the tensor cores worked. Their peak is known only for Hopper.
    fn duty(&self, timing: &Timing) -> Option<f64> {
        if self.gpu.arch != "sm_90" {
            return None;
        }
        let cycles_per_s = f64::from(timing.multiprocessors) * timing.sm_clock_mhz? * 1e6;
        Some(timing.tops * 1e12 / (cycles_per_s * HOPPER_OPS_PER_CYCLE))
    }

    /// Times something in a process of its own. A run that fails is recorded, and gives `None`.
    pub(super) fn time(
        &mut self,
        path: &Candidate,
        workload: Workload,
        batch: Option<usize>,
    ) -> Result<Option<Timing>> {
        let settings =
            MiningSettings { batch: batch.or(self.settings.batch), ..self.settings.clone() };
        let probe = Probe { workload, ms: self.time.as_millis() as u32 };
        let outcome = child::probe(self.gpu, path, &settings, probe, &self.unit.logger());
        let timing = outcome.clone().ok();
        let duty = timing.as_ref().and_then(|timing| self.duty(timing));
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
