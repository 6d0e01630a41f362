//! Runs every check and measurement on one path, and keeps the results. A path mines only if it
//! has passed selftest and stress.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use zpu_pow::{Profile, vectors::Vectors};

use super::{
    bench::{self, Bench, Jobs},
    selftest::{self, Selftest},
};
use crate::{
    engine::{
        Engine, EpochId, Progress, Stage, Status, random_hash, sizer::JobTimes, stress::Stress,
    },
    error::{Error, Result},
};

/// How long to measure for.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Effort {
    /// Timed runs, each on the weights of a new seed.
    pub runs: u8,
    pub run_ms: u16,
    /// Zero for no benchmark.
    pub bench_ms: u16,
}

impl Effort {
    pub(crate) const QUICK: Self = Self { runs: 3, run_ms: 150, bench_ms: 0 };
    pub(crate) const CALIBRATE: Self = Self { runs: 10, run_ms: 300, bench_ms: 0 };
    pub(crate) const BRINGUP: Self = Self { bench_ms: 3000, ..Self::CALIBRATE };
}

/// Attempts a second on the production profile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Speed {
    pub mean: f64,
    pub sigma: f64,
    pub runs: u8,
    pub stages: Vec<Stage>,
}

/// The results so far.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub selftest: Option<Selftest>,
    pub stress: Option<Stress>,
    pub speed: Option<Speed>,
    pub bench: Option<Bench>,
    /// What ended it early.
    pub error: Option<String>,
    /// Whether that was a wrong result.
    pub inexact: bool,
    /// Whether it ended while waiting for memory.
    #[serde(skip)]
    pub wants_memory: bool,
    /// Whether it ended by hanging.
    #[serde(skip)]
    pub hung: bool,
}

impl Trial {
    /// Why the path must not mine.
    pub(crate) fn fault(&self) -> Option<String> {
        if let Some(selftest) = &self.selftest
            && let Some(failure) = selftest.failures.first()
        {
            return Some(format!("selftest failed: {failure}"));
        }
        if let Some(Stress { mismatches, compared, first_mismatch: Some(first) }) = &self.stress {
            return Some(format!(
                "stress found {mismatches} of {compared} values wrong; the first: {first}"
            ));
        }
        self.error.clone()
    }

    /// Whether the path computed something wrong, which trying it again will not change.
    pub(crate) fn is_inexact(&self) -> bool {
        self.inexact
            || self.selftest.as_ref().is_some_and(|selftest| !selftest.failures.is_empty())
            || self.stress.as_ref().is_some_and(|stress| stress.mismatches > 0)
    }

    /// A trial that ended with this error before it had any results.
    pub(crate) fn failed(error: &Error) -> Self {
        let inexact = matches!(error, Error::Inexact(_));
        Self { error: Some(error.to_string()), inexact, ..Self::default() }
    }

    /// Runs selftest and stress. `report` sees each result as it comes.
    fn check(
        &mut self,
        engine: &mut dyn Engine,
        progress: Progress,
        report: &dyn Fn(&Self),
    ) -> Result<()> {
        let path = engine.info().path.unwrap_or_default();
        let testing = || progress(Status::note(format!("selftest of {path}")));
        self.selftest = Some(selftest::run(engine, &Vectors::embedded(), &testing)?);
        report(self);
        let stressing = || progress(Status::note(format!("stress of {path}")));
        stressing();
        self.stress = Some(engine.stress(&stressing)?);
        report(self);
        Ok(())
    }

    /// Runs everything. A failed check does not stop it, since the rest is worth recording.
    pub(crate) fn run(
        engine: &mut dyn Engine,
        effort: Effort,
        progress: Progress,
        report: &dyn Fn(&Self),
    ) -> Self {
        let mut trial = Self::default();
        if let Err(error) = trial.check_and_time(engine, effort, progress, report) {
            let failed = Self::failed(&error);
            trial.error = failed.error;
            trial.inexact = failed.inexact;
        }
        trial
    }

    fn check_and_time(
        &mut self,
        engine: &mut dyn Engine,
        effort: Effort,
        progress: Progress,
        report: &dyn Fn(&Self),
    ) -> Result<()> {
        let path = engine.info().path.unwrap_or_default();
        let timing = || progress(Status::note(format!("timing {path}")));
        self.check(engine, progress, report)?;
        self.speed = Some(speed(engine, effort, &timing)?);
        if effort.bench_ms > 0 {
            report(self);
            let time = Duration::from_millis(effort.bench_ms.into());
            self.bench = Some(bench::run(engine, Profile::V01, time, JobTimes::exactly(time / 6))?);
        }
        Ok(())
    }
}

/// Runs selftest and stress, and fails unless the engine may mine.
pub(crate) fn qualify(engine: &mut dyn Engine, progress: Progress) -> Result<()> {
    let mut trial = Trial::default();
    trial.check(engine, progress, &|_| ())?;
    match trial.fault() {
        Some(fault) => Err(Error::Inexact(fault)),
        None => Ok(()),
    }
}

/// Times several runs, each on the weights of a new seed. `on_run` is called between long steps.
fn speed(engine: &mut dyn Engine, effort: Effort, on_run: &dyn Fn()) -> Result<Speed> {
    let mut size = None;
    let mut rates = Vec::new();
    let mut epoch = EpochId::new(Profile::V01, random_hash());
    let runs = effort.runs.max(2);
    let run_time = Duration::from_millis(effort.run_ms.into());
    for _ in 0..runs {
        on_run();
        epoch = EpochId::new(Profile::V01, random_hash());
        let mut jobs = Jobs::new(engine, epoch);
        // The first job on a seed waits for its weights.
        jobs.run(1)?;
        let size = match size {
            Some(size) => size,
            None => *size.insert(jobs.warm_up(JobTimes::exactly(run_time))?.size()),
        };
        on_run();
        let run = jobs.run(size)?;
        rates.push(run.attempts as f64 / run.seconds);
        jobs.confirm()?;
    }
    let mean = rates.iter().sum::<f64>() / f64::from(runs);
    let variance =
        rates.iter().map(|rate| (rate - mean).powi(2)).sum::<f64>() / f64::from(runs - 1);
    Ok(Speed { mean, sigma: variance.sqrt(), runs, stages: engine.stages(epoch)? })
}
