//! Starts one device's worker, and starts it again when it fails.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    DeviceState,
    back_off::{BackOff, HEALTHY},
    session::{End, Session, SessionContext},
    state::{Device, SharedState},
    verify::Verifier,
};
use crate::{
    engine::Candidate,
    error::{Error, Result},
    qualify::select::Unit,
    settings::MiningSettings,
    worker::{WorkerOptions, link::Link},
};

/// When a temporary fault keeps a worker from a faster path, the worker is restarted after this
/// long. The wait then doubles up to the limit, because a restart costs some seconds of mining.
const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 3600);

/// How a worker's session ended, and what the worker had done by then.
struct SessionOutcome {
    end: Result<End>,
    /// The time since it finished its first job, if it finished one.
    mined_for: Option<Duration>,
    /// The GPU path that it said it used.
    path: Option<Candidate>,
}

/// Runs a session on a worker, unless the worker could not be started. The worker ends with it.
fn run_session(context: &SessionContext, link: Result<Link>) -> SessionOutcome {
    let mut session = match link {
        Ok(link) => Session::new(context, link),
        Err(error) => return SessionOutcome { end: Err(error), mined_for: None, path: None },
    };
    let end = session.run();
    let mined_for = session.working_since.map(|since| since.elapsed());
    SessionOutcome { end, mined_for, path: session.path.take() }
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

    /// Says in the device's status what is about to start. The counts of any earlier worker stay.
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

    /// Records and logs the warnings that are known before a worker has started.
    fn warn_at_start(&self, shared: &SharedState, warnings: Vec<String>) {
        let label = shared.lock().devices[self.device].label();
        for warning in &warnings {
            tracing::warn!("{label}: {warning}");
        }
        shared.lock().devices[self.device].lasting_warnings = warnings;
    }

    pub(super) fn connect(&self) -> Result<Link> {
        match &self.unit {
            Unit::Cpu => Link::to_cpu_thread(&self.settings),
            Unit::Gpu(_) => Link::to_own_worker(&self.program, &self.settings, &self.options),
            Unit::Exec(words) => Link::to_outside_worker(words),
        }
    }

    /// Counts a failure on a path. One may be chance, but after two the worker avoids that path in
    /// that shape. Returns whether the failure was counted, which it is not if the card has no
    /// other path or avoids this one already.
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
        // A user who has chosen the path is not warned that the card lacks a faster one.
        let shortfall = match self.unit.gpu() {
            Some(gpu) if self.settings.allows_any_path() => gpu.shortfall.clone(),
            _ => None,
        };
        let cards = shared.lock().selected;
        // The worker opens its card only when its session starts, so the limits are in force first.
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
            let SessionOutcome { end, mined_for, path } = run_session(&context, link);
            match end {
                Ok(End::Final) => return,
                Ok(End::Retry) => {
                    tracing::info!("{} restarts, to try its faster paths again", self.unit.title());
                    shared.lock().devices[device].enter(DeviceState::Idle);
                    back_off.has_worked = true;
                    retry_after = LONGEST_RETRY.min(2 * retry_after);
                }
                Err(error) => {
                    if mined_for.is_some_and(|time| time >= HEALTHY) {
                        self.failed_once.clear();
                    } else if let Some(path) = path
                        && self.count_failure(path)
                    {
                        // The path may be to blame, so the card gets all of its tries again.
                        back_off.failures = 0;
                    }
                    let Some(wait) = back_off.after(mined_for) else {
                        let tries = BackOff::TRIES;
                        let why =
                            format!("it failed {tries} times without finishing a job: {error}");
                        return shared.stop(device, why);
                    };
                    self.wait_to_restart(shared, &error, wait);
                }
            }
            if shared.lock().should_end(device) {
                return;
            }
            link = self.connect();
        }
    }

    /// Shows that the worker has failed, and sleeps for `wait` or until the device must end.
    fn wait_to_restart(&self, shared: &SharedState, error: &Error, wait: Duration) {
        let why = error.to_string();
        let label = shared.lock().devices[self.device].fail(DeviceState::Failed, &why);
        if let Some(label) = label {
            tracing::warn!("{label} failed, and restarts in {} s: {why}", wait.as_secs());
        }
        shared.sleep_unless(wait, |state| state.should_end(self.device));
    }
}
