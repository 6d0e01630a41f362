//! Starts one device's worker, and starts it again when it fails.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    DeviceState,
    board::{Board, Device},
    session::{End, Post, Session},
    verify::Verifier,
};
use crate::{
    engine::Candidate,
    error::Result,
    qualify::{choose, select::Unit},
    settings::MiningSettings,
    worker::{Orders, link::Link},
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
    pool_args: MiningSettings,
    /// The settings of this device's worker.
    args: MiningSettings,
    orders: Orders,
    /// The paths that have failed once since the worker last mined for a good while.
    suspects: Vec<Candidate>,
}

impl Supervisor {
    pub(super) fn new(device: usize, unit: Unit, program: &Path, args: &MiningSettings) -> Self {
        let gpu = unit.gpu().cloned();
        Self {
            device,
            program: program.into(),
            pool_args: args.clone(),
            args: gpu.as_ref().map_or_else(|| args.clone(), |gpu| gpu.settings(args)),
            orders: Orders { gpu, ..Orders::default() },
            suspects: Vec::new(),
            unit,
        }
    }

    /// Says in the device's status what is about to start.
    /// The counts go on from whatever mined there before.
    pub(super) fn introduce(&self, device: &mut Device) {
        let backend = match &self.unit {
            Unit::Cpu => "cpu",
            Unit::Gpu(gpu) => gpu.api_for(self.args.gemm()).name(),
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
        device.standing_warnings.clear();
        device.worker_warnings.clear();
    }

    /// Records and logs what is known to fall short before a worker has started.
    fn warn_at_start(&self, board: &Board, warnings: Vec<String>) {
        let label = board.lock().devices[self.device].label();
        for warning in &warnings {
            tracing::warn!("{label}: {warning}");
        }
        board.lock().devices[self.device].standing_warnings = warnings;
    }

    pub(super) fn connect(&self) -> Result<Link> {
        match &self.unit {
            Unit::Cpu => Link::cpu(&self.args),
            Unit::Gpu(_) => Link::own(&self.program, &self.args, &self.orders),
            Unit::Exec(words) => Link::spawn(words),
        }
    }

    /// Has the worker avoid a path, in one shape, on which it has failed twice. Once may be chance.
    /// Returns whether the next start has something new to try.
    fn blame(&mut self, path: Candidate) -> bool {
        let candidates = self.unit.gpu().and_then(|gpu| gpu.candidates(&self.args).ok());
        let has_choice = candidates.is_some_and(|candidates| candidates.len() > 1);
        if !has_choice || self.orders.avoid.contains(&path) {
            return false;
        }
        if self.suspects.contains(&path) {
            let title = self.unit.title();
            tracing::warn!("{title} will use another path if it can, as {path} failed twice");
            self.orders.avoid.push(path);
        } else {
            self.suspects.push(path);
        }
        true
    }

    /// Runs until the pool closes or the device is stopped.
    pub(super) fn run(mut self, first: Link, board: &Board, verifier: &Verifier) {
        let mut link = Ok(first);
        loop {
            self.supervise(link, board, verifier);
            let Some(unit) = board.lock().take_replacement(self.device) else { return };
            self = Self::new(self.device, unit, &self.program, &self.pool_args);
            self.introduce(&mut board.lock().devices[self.device]);
            link = self.connect();
        }
    }

    /// Keeps a worker running until the pool closes, or the device is stopped or replaced.
    fn supervise(&mut self, mut link: Result<Link>, board: &Board, verifier: &Verifier) {
        let device = self.device;
        // A path that the user has named is not slower than it should be.
        let shortfall = match self.unit.gpu() {
            Some(gpu) if choose::is_free(&self.args) => gpu.shortfall.clone(),
            _ => None,
        };
        let cards = board.lock().selected;
        // The worker opens its card only when its session starts, so it never mines without these.
        let limiter = self.unit.limit(&self.program, &self.pool_args, cards);
        self.warn_at_start(board, shortfall.into_iter().chain(limiter.warnings.clone()).collect());

        let mut back_off = BackOff::default();
        let mut retry_after = FIRST_RETRY;
        loop {
            let post =
                Post { device, board, verifier, args: &self.args, unit: &self.unit, retry_after };
            let mut worked = None;
            let mut path = None;
            let outcome = link.and_then(|link| {
                let mut session = Session::new(&post, link);
                let outcome = session.run();
                worked = session.working_since.map(|since| since.elapsed());
                path = session.path.take();
                outcome
            });
            match outcome {
                Ok(End::Over) => return,
                Ok(End::Retry) => {
                    tracing::info!("{} restarts, to try its faster paths again", self.unit.title());
                    board.lock().devices[device].enter(DeviceState::Idle);
                    back_off.has_worked = true;
                    retry_after = LONGEST_RETRY.min(2 * retry_after);
                }
                Err(error) => {
                    let is_healthy = worked >= Some(HEALTHY);
                    if is_healthy {
                        self.suspects.clear();
                    } else if let Some(path) = path
                        && self.blame(path)
                    {
                        back_off.failures = 0;
                    }
                    let Some(wait) = back_off.after(worked) else {
                        let tries = BackOff::TRIES;
                        let why =
                            format!("it failed {tries} times without finishing a job: {error}");
                        return board.stop(device, why);
                    };
                    let why = error.to_string();
                    let label = board.lock().devices[device].fail(DeviceState::Failed, &why);
                    if let Some(label) = label {
                        tracing::warn!(
                            "{label} failed, and restarts in {} s: {why}",
                            wait.as_secs()
                        );
                    }
                    board.sleep_unless(wait, |state| state.is_over(device));
                }
            }
            if board.lock().is_over(device) {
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
    fn one_that_has_worked_is_retried_for_ever_and_forgiven_after_a_healthy_run() {
        let mut back_off = BackOff::default();
        assert_eq!(
            waits(Some(Duration::from_secs(1)), &mut back_off),
            [1, 2, 4, 8, 16, 32, 60, 60, 60]
        );
        assert_eq!(waits(None, &mut back_off), [60; 9]);
        assert_eq!(back_off.after(Some(HEALTHY)), Some(Duration::from_secs(1)));
    }
}
