//! Starts one device's worker, and starts it again when it fails.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    DeviceState, DeviceStatus,
    board::Board,
    session::{Post, Session},
    verify::Verifier,
};
use crate::{
    engine::Candidate,
    error::Result,
    qualify::select::Unit,
    settings::{GpuPath, MiningSettings},
    worker::{Orders, link::Link},
};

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
        let wait = Duration::from_secs((1 << (self.failures - 1).min(6)).min(60));
        (self.has_worked || self.failures < Self::TRIES).then_some(wait)
    }
}

pub(super) struct Supervisor {
    device: usize,
    unit: Unit,
    /// What runs a GPU's worker.
    program: PathBuf,
    args: MiningSettings,
    orders: Orders,
    /// The path that failed last, unless it had mined for a good while.
    suspect: Option<Candidate>,
}

impl Supervisor {
    pub(super) fn new(device: usize, unit: Unit, program: &Path, args: &MiningSettings) -> Self {
        let gpu = if let Unit::Gpu(gpu) = &unit { Some(gpu.clone()) } else { None };
        let args = gpu.as_ref().map_or_else(|| args.clone(), |gpu| gpu.settings(args));
        let orders = Orders { gpu, ..Orders::default() };
        Self { device, unit, program: program.into(), args, orders, suspect: None }
    }

    pub(super) fn first_status(&self) -> DeviceStatus {
        let (backend, name) = match &self.unit {
            Unit::Cpu => ("cpu", self.unit.title()),
            Unit::Gpu(gpu) if self.args.gemm() == GpuPath::Wgpu => ("wgpu", gpu.name.clone()),
            Unit::Gpu(gpu) => (gpu.api.name(), gpu.name.clone()),
            Unit::Exec(_) => ("exec", self.unit.title()),
        };
        DeviceStatus {
            index: self.device,
            name,
            backend: backend.into(),
            ..DeviceStatus::default()
        }
    }

    pub(super) fn connect(&self) -> Result<Link> {
        match &self.unit {
            Unit::Cpu => Link::cpu(&self.args),
            Unit::Gpu(_) => Link::own(&self.program, &self.args, &self.orders),
            Unit::Exec(words) => Link::spawn(words),
        }
    }

    /// Has the worker avoid a path, in one shape, on which it has failed twice running. Once may
    /// be chance. Returns whether that gives it something new to try.
    fn blame(&mut self, path: Option<Candidate>, worked: Option<Duration>) -> bool {
        let before = std::mem::replace(&mut self.suspect, path.filter(|_| worked < Some(HEALTHY)));
        let candidates = self.orders.gpu.as_ref().and_then(|gpu| gpu.candidates(&self.args).ok());
        let has_choice = candidates.is_some_and(|candidates| candidates.len() > 1);
        let is_new = |path: &Candidate| has_choice && !self.orders.avoid.contains(path);
        let Some(path) = before.filter(|path| self.suspect.as_ref() == Some(path) && is_new(path))
        else {
            return false;
        };
        tracing::warn!(
            "{} will use another path if it can, as {path} failed twice",
            self.unit.title()
        );
        self.orders.avoid.push(path);
        true
    }

    /// Runs until the pool closes or the device is stopped.
    pub(super) fn run(mut self, first: Link, board: &Board, verifier: &Verifier) {
        let device = self.device;
        let (mut link, mut back_off) = (Ok(first), BackOff::default());
        loop {
            let post = Post { device, board, verifier, args: &self.args, unit: &self.unit };
            let (mut worked, mut path) = (None, None);
            let outcome = link.and_then(|link| {
                let mut session = Session::new(&post, link);
                let outcome = session.run();
                worked = session.working_since.map(|since| since.elapsed());
                path = session.path.take();
                outcome
            });
            let Err(error) = outcome else { return };
            let Some(wait) = back_off.after(worked) else {
                return board.stop(
                    device,
                    format!("it failed {} times without finishing a job: {error}", BackOff::TRIES),
                );
            };
            let label = board.lock().devices[device].fail(DeviceState::Failed, &error.to_string());
            if let Some(label) = label {
                tracing::warn!("{label} failed, and restarts in {} s: {error}", wait.as_secs());
            }
            if self.blame(path, worked) {
                back_off.failures = 0;
            }
            board.rest(device, wait);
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
