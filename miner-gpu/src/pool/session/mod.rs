//! A session is the life of one worker, from its start until it fails or must end. `jobs` keeps the
//! worker supplied, and `replies` reads what it sends back.

mod jobs;
mod replies;

use std::time::{Duration, Instant};

use super::{
    card_pause::CardPause,
    pace::Pace,
    pending::{Pending, PendingJob, PendingQueue},
    reporter::Reporter,
    state::SharedState,
    verify::Verifier,
};
use crate::{
    engine::{CANCEL, Candidate, EpochId, Info, Status},
    error::Result,
    qualify::select::Unit,
    settings::MiningSettings,
    worker::{
        link::{Link, hung},
        protocol::Request,
    },
};

/// What stays the same when a worker is restarted.
pub(super) struct SessionContext<'a> {
    pub device: usize,
    pub shared: &'a SharedState,
    pub verifier: &'a Verifier,
    pub settings: &'a MiningSettings,
    pub unit: &'a Unit,
    /// How long a worker mines on a slower path before it is restarted, if that may help.
    pub retry_after: Duration,
}

/// Why a session has ended without a failure.
pub(super) enum End {
    /// The pool is closing, or the device is stopped or replaced.
    Final,
    /// A new worker may get a faster path.
    Retry,
}

impl SessionContext<'_> {
    /// Whether the worker is the CPU back end. It has no timeout, because a thread cannot be
    /// killed, and no spot checks, because they would run the same code.
    fn in_process(&self) -> bool {
        matches!(self.unit, Unit::Cpu)
    }
}

pub(super) struct Session<'a> {
    context: &'a SessionContext<'a>,
    link: Link,
    /// `None` until the worker is ready for jobs.
    info: Option<Info>,
    pending: PendingQueue,
    reporter: Reporter<'a>,
    /// Whether its last status was that it is starting a driver or a library.
    is_starting_driver: bool,
    /// `None` until the first job.
    pace: Option<Pace>,
    /// The latest epoch that the worker was asked to prepare.
    prepared: Option<EpochId>,
    card_pause: CardPause,
    /// What the worker has warned of while it got ready.
    warnings: Vec<Status>,
    /// When to restart the worker, so that it tries its faster paths again.
    retry_at: Option<Instant>,
    /// When the worker first finished a job.
    pub working_since: Option<Instant>,
    /// The path that a GPU's worker has said it uses.
    pub path: Option<Candidate>,
}

impl<'a> Session<'a> {
    pub(super) fn new(context: &'a SessionContext<'a>, link: Link) -> Self {
        context.shared.lock().devices[context.device].waker = Some(link.waker());
        Self {
            context,
            link,
            info: None,
            pending: PendingQueue::new(),
            reporter: Reporter::new(context.shared, context.device),
            is_starting_driver: false,
            pace: None,
            prepared: None,
            card_pause: CardPause::new(context.settings),
            warnings: Vec::new(),
            retry_at: None,
            working_since: None,
            path: None,
        }
    }

    /// Runs until the device is to stop, or the worker fails.
    pub(super) fn run(&mut self) -> Result<End> {
        self.ask(Request::Info, Pending::Info)?;
        while !self.context.shared.lock().should_end(self.context.device) {
            if self.retry_at.is_some_and(|due| due <= Instant::now()) {
                return Ok(End::Retry);
            }
            let mut wait = self.supply()?;
            if !self.pending.is_empty() && !self.context.in_process() {
                let timeout = self.timeout();
                let left = timeout
                    .checked_sub(self.pending.since().elapsed())
                    .ok_or_else(|| hung(timeout))?;
                wait = wait.min(left);
            }
            if let Some(reply) = self.link.receive(wait)? {
                self.handle(reply)?;
            }
        }
        Ok(End::Final)
    }

    /// How long the worker may take over the oldest pending request.
    fn timeout(&self) -> Duration {
        let settings = self.context.settings;
        match &self.pace {
            Some(pace) => settings.reply_timeout_for(pace.job_time()),
            None if self.is_starting_driver => settings.driver_start_timeout(),
            None => settings.reply_timeout(),
        }
    }

    /// Sends a request that the worker must answer.
    fn ask(&mut self, request: Request, pending: Pending) -> Result<()> {
        self.pending.push(pending);
        self.link.send(request)
    }

    fn offers(&self, extension: &str) -> bool {
        self.info.as_ref().is_some_and(|info| info.offers(extension))
    }

    fn is_paused(&self) -> bool {
        self.card_pause.reason().is_some()
    }

    /// Cancels the jobs that `is_unwanted` picks, if the worker can cancel.
    fn cancel_jobs(&mut self, is_unwanted: impl Fn(&PendingJob) -> bool) -> Result<()> {
        if self.offers(CANCEL) && self.pending.cancel(is_unwanted) {
            self.link.send(Request::Cancel)?;
        }
        Ok(())
    }
}
