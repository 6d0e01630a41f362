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
    args::{Gemm, MiningArgs},
    error::Result,
    select::Unit,
    worker::{self, link::Link},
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
    args: MiningArgs,
    /// The path that failed last, unless it had mined for a good while.
    suspect: Option<Gemm>,
}

impl Supervisor {
    pub(super) fn new(device: usize, unit: Unit, program: &Path, args: &MiningArgs) -> Self {
        let args = if let Unit::Gpu(gpu) = &unit { args.for_gpu(gpu) } else { args.clone() };
        Self { device, unit, program: program.into(), args, suspect: None }
    }

    pub(super) fn first_status(&self) -> DeviceStatus {
        let (backend, name) = match &self.unit {
            Unit::Cpu => ("cpu", self.unit.title()),
            Unit::Gpu(gpu) if self.args.gemm() == Gemm::Wgpu => ("wgpu", gpu.name.clone()),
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
            Unit::Gpu(_) => Link::spawn(&worker::command(&self.program, &self.args)),
            Unit::Exec(words) => Link::spawn(words),
        }
    }

    /// Has `auto` avoid a path on which the worker has failed twice running. Once may be chance.
    fn blame(&mut self, gemm: Option<Gemm>, worked: Option<Duration>) {
        let before = std::mem::replace(&mut self.suspect, gemm.filter(|_| worked < Some(HEALTHY)));
        if let Some(gemm) = self.suspect.filter(|&gemm| Some(gemm) == before)
            && self.args.gemm() == Gemm::Auto
            && !self.args.avoid_gemm.contains(&gemm)
        {
            tracing::warn!(
                "{} will use another path if it can, as {gemm} failed twice",
                self.unit.title()
            );
            self.args.avoid_gemm.push(gemm);
        }
    }

    /// Runs until the pool closes or the device is stopped.
    pub(super) fn run(mut self, first: Link, board: &Board, verifier: &Verifier) {
        let device = self.device;
        let (mut link, mut back_off) = (Ok(first), BackOff::default());
        loop {
            let post = Post { device, board, verifier, args: &self.args, unit: &self.unit };
            let (mut worked, mut gemm) = (None, None);
            let outcome = link.and_then(|link| {
                let mut session = Session::new(&post, link);
                let outcome = session.run();
                worked = session.working_since.map(|since| since.elapsed());
                gemm = session.gemm;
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
            self.blame(gemm, worked);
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
