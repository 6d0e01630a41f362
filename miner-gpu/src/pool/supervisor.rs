//! Starts one device's worker, and starts it again when it fails.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    DeviceState,
    session::{End, Session, SessionContext},
    state::{Device, SharedState},
    verify::Verifier,
};
use crate::{
    engine::Candidate,
    error::Result,
    qualify::select::Unit,
    settings::MiningSettings,
    worker::{WorkerOptions, link::Link},
};

/// A worker that a passing fault keeps from a faster path is restarted after this long, and then
/// after twice as long each time, up to the limit. A restart costs some seconds of mining.
const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 3600);

/// A worker that mined this long before failing is restarted as if for the first time.
const HEALTHY: Duration = Duration::from_secs(60);

/// The wait before each restart: it doubles from one second to a minute.
#[derive(Default)]
struct BackOff {
    failures: u32,
    has_worked: bool,
}

impl BackOff {
    /// Starts after which a worker that has never finished a job is given up: two minutes' worth.
    const TRIES: u32 = 8;

    /// The wait after a worker that mined for `worked`, or `None` to give up.
    fn after(&mut self, worked: Option<Duration>) -> Option<Duration> {
        self.has_worked |= worked.is_some();
        self.failures = if worked >= Some(HEALTHY) { 1 } else { self.failures.saturating_add(1) };
        if !self.has_worked && self.failures >= Self::TRIES {
            return None;
        }
        let doublings = (self.failures - 1).min(6);
        Some(Duration::from_secs((1 << doublings).min(60)))
    }
}

pub(super) struct Supervisor {
    device: usize,
    unit: Unit,
    /// What runs a GPU's worker.
    program: PathBuf,
    pool_settings: MiningSettings,
    /// The settings of this device's worker.
    settings: MiningSettings,
    options: WorkerOptions,
    /// The paths that have failed once since the worker last mined for a good while.
    failed_once: Vec<Candidate>,
}

impl Supervisor {
    pub(super) fn new(
        device: usize,
        unit: Unit,
        program: &Path,
        settings: &MiningSettings,
    ) -> Self {
        let gpu = unit.gpu().cloned();
        Self {
            device,
            program: program.into(),
            pool_settings: settings.clone(),
            settings: gpu.as_ref().map_or_else(|| settings.clone(), |gpu| gpu.settings(settings)),
            options: WorkerOptions { gpu, ..WorkerOptions::default() },
            failed_once: Vec::new(),
            unit,
        }
    }

    /// Says in the device's status what is about to start.
    /// The counts go on from whatever mined there before.
    pub(super) fn show_starting(&self, device: &mut Device) {
        let backend = match &self.unit {
            Unit::Cpu => "cpu",
            Unit::Gpu(gpu) => gpu.api_for(self.settings.gemm()).name(),
            Unit::Exec(_) => "exec",
        };
        let name = match self.unit.gpu() {
            Some(gpu) => gpu.name.clone(),
            None => self.unit.title(),
        };
        device.enter(DeviceState::Starting);
        device.status.index = self.device;
        device.status.name = name;
        device.status.backend = backend.into();
        device.status.pci = self.unit.gpu().and_then(|gpu| gpu.pci.clone());
        device.status.path = None;
        device.lasting_warnings.clear();
        device.worker_warnings.clear();
    }

    /// Records and logs what is known to fall short before a worker has started.
    fn warn_at_start(&self, shared: &SharedState, warnings: Vec<String>) {
        let label = shared.lock().devices[self.device].label();
        for warning in &warnings {
            tracing::warn!("{label}: {warning}");
        }
        shared.lock().devices[self.device].lasting_warnings = warnings;
    }

    pub(super) fn connect(&self) -> Result<Link> {
        match &self.unit {
            Unit::Cpu => Link::cpu(&self.settings),
            Unit::Gpu(_) => Link::own(&self.program, &self.settings, &self.options),
            Unit::Exec(words) => Link::spawn(words),
        }
    }

    /// Has the worker avoid a path, in one shape, on which it has failed twice. Once may be chance.
    /// Returns whether the next start has something new to try.
    fn count_failure(&mut self, path: Candidate) -> bool {
        let candidates = self.unit.gpu().and_then(|gpu| gpu.candidates(&self.settings).ok());
        let has_choice = candidates.is_some_and(|candidates| candidates.len() > 1);
        if !has_choice || self.options.avoid.contains(&path) {
            return false;
        }
        if self.failed_once.contains(&path) {
            let title = self.unit.title();
            tracing::warn!("{title} will use another path if it can, as {path} failed twice");
            self.options.avoid.push(path);
        } else {
            self.failed_once.push(path);
        }
        true
    }

    /// Runs until the pool closes or the device is stopped.
    pub(super) fn run(mut self, first: Link, shared: &SharedState, verifier: &Verifier) {
        let mut link = Ok(first);
        loop {
            self.supervise(link, shared, verifier);
            let Some(unit) = shared.lock().take_replacement(self.device) else { return };
            self = Self::new(self.device, unit, &self.program, &self.pool_settings);
            self.show_starting(&mut shared.lock().devices[self.device]);
            link = self.connect();
        }
    }

    /// Keeps a worker running until the pool closes, or the device is stopped or replaced.
    fn supervise(&mut self, mut link: Result<Link>, shared: &SharedState, verifier: &Verifier) {
        let device = self.device;
        // A path that the user has named is not slower than it should be.
        let shortfall = match self.unit.gpu() {
            Some(gpu) if self.settings.allows_any_path() => gpu.shortfall.clone(),
            _ => None,
        };
        let cards = shared.lock().selected;
        // The worker opens its card only when its session starts, so it never mines without these.
        let limiter = self.unit.limit(&self.program, &self.pool_settings, cards);
        self.warn_at_start(shared, shortfall.into_iter().chain(limiter.warnings.clone()).collect());

        let mut back_off = BackOff::default();
        let mut retry_after = FIRST_RETRY;
        loop {
            let context = SessionContext {
                device,
                shared,
                verifier,
                settings: &self.settings,
                unit: &self.unit,
                retry_after,
            };
            let mut worked = None;
            let mut path = None;
            let outcome = link.and_then(|link| {
                let mut session = Session::new(&context, link);
                let outcome = session.run();
                worked = session.working_since.map(|since| since.elapsed());
                path = session.path.take();
                outcome
            });
            match outcome {
                Ok(End::Over) => return,
                Ok(End::Retry) => {
                    tracing::info!("{} restarts, to try its faster paths again", self.unit.title());
                    shared.lock().devices[device].enter(DeviceState::Idle);
                    back_off.has_worked = true;
                    retry_after = LONGEST_RETRY.min(2 * retry_after);
                }
                Err(error) => {
                    let is_healthy = worked >= Some(HEALTHY);
                    if is_healthy {
                        self.failed_once.clear();
                    } else if let Some(path) = path
                        && self.count_failure(path)
                    {
                        back_off.failures = 0;
                    }
                    let Some(wait) = back_off.after(worked) else {
                        let tries = BackOff::TRIES;
                        let why =
                            format!("it failed {tries} times without finishing a job: {error}");
                        return shared.stop(device, why);
                    };
                    let why = error.to_string();
                    let label = shared.lock().devices[device].fail(DeviceState::Failed, &why);
                    if let Some(label) = label {
                        tracing::warn!(
                            "{label} failed, and restarts in {} s: {why}",
                            wait.as_secs()
                        );
                    }
                    shared.sleep_unless(wait, |state| state.is_over(device));
                }
            }
            if shared.lock().is_over(device) {
                return;
            }
            link = self.connect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(worked: Option<Duration>, back_off: &mut BackOff) -> Vec<u64> {
        (0..9).map_while(|_| back_off.after(worked)).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn a_worker_that_never_worked_is_given_up() {
        assert_eq!(waits(None, &mut BackOff::default()), [1, 2, 4, 8, 16, 32, 60]);
    }

    #[test]
    fn one_that_has_worked_is_retried_for_ever_and_waits_little_after_a_healthy_run() {
        let mut back_off = BackOff::default();
        assert_eq!(
            waits(Some(Duration::from_secs(1)), &mut back_off),
            [1, 2, 4, 8, 16, 32, 60, 60, 60]
        );
        assert_eq!(waits(None, &mut back_off), [60; 9]);
        assert_eq!(back_off.after(Some(HEALTHY)), Some(Duration::from_secs(1)));
    }
}
