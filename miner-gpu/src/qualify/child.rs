//! Runs a trial or a timing of one GPU path in a process of its own, since a driver that hangs or
//! faults takes its whole process with it.

use std::time::{Duration, Instant};

use crate::{
    checks::trial::{Effort, Trial},
    engine::{Candidate, Progress, Status},
    error::{Error, Result},
    gpu::{Gpu, Probe, Timing},
    settings::MiningSettings,
    worker::{
        self, WorkerOptions,
        link::{Link, hung, out_of_turn},
        protocol::{Reply, Request},
    },
};

/// A worker on one path, and the latest status that it sent.
struct Child<'a> {
    gpu: &'a Gpu,
    candidate: &'a Candidate,
    settings: MiningSettings,
    status: Status,
}

impl<'a> Child<'a> {
    fn new(gpu: &'a Gpu, candidate: &'a Candidate, settings: &MiningSettings) -> Self {
        let settings = MiningSettings { gpu_samples: None, ..gpu.settings(settings) };
        Self { gpu, candidate, settings, status: Status::note(format!("trying {candidate}")) }
    }

    /// Starts the worker, sends the request, and passes each reply to `on_reply` until that returns
    /// an answer.
    fn ask<T>(
        &mut self,
        request: Request,
        progress: Progress,
        mut on_reply: impl FnMut(Reply) -> Result<Option<T>>,
    ) -> Result<T> {
        let gpu = Some(self.gpu.clone());
        let path = Some(self.candidate.clone());
        let options = WorkerOptions { gpu, path, ..WorkerOptions::default() };
        let mut link = Link::to_own_worker(&worker::own_program()?, &self.settings, &options)?;
        link.send(request)?;
        let mut heard = Instant::now();
        loop {
            // This process may itself be a pool's worker. Repeating the status shows that pool
            // that this process has not hung, even if its child has.
            progress(Status { path: None, is_warning: false, ..self.status.clone() });
            match link.receive(self.settings.reply_timeout() / 8)? {
                None if heard.elapsed() < self.timeout() => continue,
                None => return Err(hung(self.timeout())),
                Some(Reply::Status(status)) => self.status = status,
                Some(reply) => {
                    if let Some(answer) = on_reply(reply)? {
                        return Ok(answer);
                    }
                }
            }
            heard = Instant::now();
        }
    }

    /// How long it may be silent in its current step.
    fn timeout(&self) -> Duration {
        if self.status.is_starting {
            self.settings.driver_start_timeout()
        } else {
            self.settings.reply_timeout()
        }
    }

    /// An error, with what the worker was doing.
    fn explain(&self, error: &Error) -> String {
        format!("{error} (its last step: {})", self.status.message)
    }
}

/// Runs a trial, and keeps what it had found if it hangs or crashes.
pub(crate) fn trial(
    gpu: &Gpu,
    candidate: &Candidate,
    settings: &MiningSettings,
    effort: Effort,
    progress: Progress,
) -> Trial {
    let mut child = Child::new(gpu, candidate, settings);
    let mut so_far = Trial::default();
    let outcome = child.ask(Request::Trial(effort), progress, |reply| match reply {
        Reply::Trial { results, finished } => {
            so_far = *results;
            if finished { Ok(Some(())) } else { Ok(None) }
        }
        other => Err(out_of_turn(&other)),
    });
    let Err(error) = outcome else { return so_far };
    Trial {
        error: Some(child.explain(&error)),
        wants_memory: child.status.wants_memory,
        hung: error == hung(child.timeout()),
        ..so_far
    }
}

/// Times part of a path.
pub(crate) fn probe(
    gpu: &Gpu,
    candidate: &Candidate,
    settings: &MiningSettings,
    probe: Probe,
    progress: Progress,
) -> Result<Timing> {
    let mut child = Child::new(gpu, candidate, settings);
    let outcome = child.ask(Request::Probe(probe), progress, |reply| match reply {
        Reply::Timing(timing) => Ok(Some(timing)),
        other => Err(out_of_turn(&other)),
    });
    outcome.map_err(|error| Error::Worker(child.explain(&error)))
}
