//! Keeps one running worker supplied with jobs, and reads what it sends back.

use std::time::{Duration, Instant};

use super::{
    DeviceState,
    card_pause::CardPause,
    pace::Pace,
    pending::{Pending, PendingQueue},
    reporter::{FinishedJob, Reporter},
    state::{Assignment, Device, SharedState},
    throttle,
    verify::{Claim, Verifier},
};
use crate::{
    engine::{
        CANCEL, Candidate, Decimal, EpochId, Hex, Info, Job, LABEL, Label, PREPARE, Sensors,
        Status, Winner,
    },
    error::{Error, Result},
    qualify::select::Unit,
    settings::MiningSettings,
    worker::{
        link::{Link, accept_info, hung, out_of_turn},
        protocol::{Done, Reply, Request},
    },
};

/// How long to sleep when nothing is due. Every change of work wakes the session anyway.
const IDLE_WAIT: Duration = Duration::from_secs(5);

/// A worker reports its sensors with each job, so a paused card tries one nonce this often.
const PAUSED_INTERVAL: Duration = Duration::from_secs(1);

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
    Over,
    /// A new worker may get a faster path.
    Retry,
}

impl SessionContext<'_> {
    /// The CPU back end cannot be restarted if it is slow, and is itself what spot checks use.
    fn in_process(&self) -> bool {
        matches!(self.unit, Unit::Cpu)
    }
}

pub(super) struct Session<'a> {
    context: &'a SessionContext<'a>,
    link: Link,
    info: Option<Info>,
    pending: PendingQueue,
    reporter: Reporter<'a>,
    /// Whether its last status was that it is starting a driver or a library.
    is_starting_driver: bool,
    /// `None` until the first job.
    pace: Option<Pace>,
    prepared: Option<EpochId>,
    card_pause: CardPause,
    /// What the worker has warned of while it got ready.
    warnings: Vec<Status>,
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
        while !self.context.shared.lock().is_over(self.context.device) {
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
        Ok(End::Over)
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

    /// Cancels stale jobs and hands out new ones. Returns how soon to be called again.
    fn supply(&mut self) -> Result<Duration> {
        if self.info.is_none() {
            return Ok(IDLE_WAIT);
        }
        let mut state = self.context.shared.lock();
        let hold = state.hold_until.and_then(|until| until.checked_duration_since(Instant::now()));
        let assignment = state.assignment();
        self.show_activity(&mut state.devices[self.context.device], assignment.as_ref());
        drop(state);

        self.cancel_all_but(assignment.as_ref().map(|assignment| assignment.tip))?;
        let Some(assignment) = assignment else { return Ok(IDLE_WAIT) };
        if let Some(hold) = hold {
            return Ok(hold);
        }
        if self.is_paused() {
            let wait = PAUSED_INTERVAL.saturating_sub(self.pending.since().elapsed());
            if wait.is_zero() && self.pending.is_empty() {
                self.send_job(&assignment, 1)?;
            }
            return Ok(if wait.is_zero() { IDLE_WAIT } else { wait });
        }
        // A second job waits in the worker's pipe so that it never idles, but only if it can be
        // taken back.
        let depth: usize = if self.offers(CANCEL) { 2 } else { 1 };
        // Cancelled jobs count only once they pile up, so new work does not wait for them.
        let room = (4 * depth).saturating_sub(self.pending.len());
        let mut wait = IDLE_WAIT;
        for _ in (self.pending.open_jobs()..depth).take(room) {
            if let Some(throttled) = self.throttled_for() {
                wait = throttled.min(IDLE_WAIT);
                break;
            }
            self.start_job(&assignment)?;
        }
        if let Some(next) = assignment.work.next_epoch()
            && self.prepared != Some(next)
            && self.offers(PREPARE)
        {
            self.prepared = Some(next);
            self.link.send(Request::Prepare(next))?;
        }
        Ok(wait)
    }

    /// Shows the device as idle once it has no work left, and as mining once it has some.
    fn show_activity(&self, device: &mut Device, assignment: Option<&Assignment>) {
        if assignment.is_none() {
            if self.pending.is_empty() {
                device.enter(DeviceState::Idle);
            }
            return;
        }
        // A restarted worker counts as failed until it has finished a job.
        let is_waiting = matches!(device.status.state, DeviceState::Starting | DeviceState::Idle);
        if is_waiting && !self.is_paused() {
            device.enter(DeviceState::Mining);
        }
    }

    /// How long `--max-rate` holds the next job back, if it does.
    fn throttled_for(&self) -> Option<Duration> {
        self.context.shared.lock().throttle.as_ref()?.wait(Instant::now())
    }

    fn cancel_all_but(&mut self, tip: Option<u64>) -> Result<()> {
        if self.offers(CANCEL) && self.pending.cancel_all_but(tip) {
            self.link.send(Request::Cancel)?;
        }
        Ok(())
    }

    fn start_job(&mut self, assignment: &Assignment) -> Result<()> {
        let work = &assignment.work;
        let settings = self.context.settings;
        if self.pace.as_ref().is_some_and(|pace| pace.profile != work.profile.id) {
            self.pace = None;
        }
        let fresh = || {
            Pace::new(work.profile.id, settings.job_time(), &self.info.clone().unwrap_or_default())
        };
        let pace = self.pace.get_or_insert_with(fresh);
        let is_check_due = pace.take_spot_check();
        let mut count = pace.next_size();
        if let Some(throttle) = &self.context.shared.lock().throttle {
            count = count.min(throttle.attempts_in(pace.shortest_job().max(throttle::SLICE)));
        }
        let first = self.send_job(assignment, count)?;
        if !is_check_due || self.context.in_process() || settings.spot_check() == 0 {
            return Ok(());
        }
        let nonces: Vec<u64> =
            (0..settings.spot_check()).map(|_| fastrand::u64(first..first + count)).collect();
        let request = Request::Digest {
            epoch: work.epoch(),
            challenge: Hex(work.challenge),
            nonces: nonces.iter().copied().map(Decimal).collect(),
        };
        self.ask(request, Pending::SpotCheck { assignment: assignment.clone(), nonces })
    }

    /// Gives the job's first nonce.
    fn send_job(&mut self, assignment: &Assignment, count: u64) -> Result<u64> {
        let work = &assignment.work;
        let shares = assignment.shares.as_deref();
        let first = {
            let mut state = self.context.shared.lock();
            state.first_job.get_or_insert_with(Instant::now);
            if let Some(throttle) = &mut state.throttle {
                throttle.charge(count, Instant::now());
            }
            state.take_nonces(count, shares.map(|shares| shares.prefix))
        };
        let target = shares.map_or(work.target, |shares| shares.target_for(work, count));
        let label = Label { height: Decimal(work.height), work_id: Decimal(work.id) };
        let job = Job {
            epoch: work.epoch(),
            challenge: Hex(work.challenge),
            target: Hex(target),
            nonce_start: Decimal(first),
            nonce_count: Decimal(count),
            // A share must not end a job, whose next digest might win a block.
            stop_on_found: target == work.target,
            label: if self.offers(LABEL) { Some(label) } else { None },
        };
        let assignment = assignment.clone();
        let pending =
            Pending::Job { assignment, first, count, target, cancelled: false, won: false };
        self.ask(Request::Job(job), pending)?;
        Ok(first)
    }

    fn handle(&mut self, reply: Reply) -> Result<()> {
        let device = self.context.device;
        match (self.pending.oldest(), reply) {
            (waiting, Reply::Status(status)) => {
                // A status shows that a worker has not hung only while one of our own gets ready.
                if matches!(waiting, Some(Pending::Info)) && self.context.unit.gpu().is_some() {
                    self.note(status);
                }
                return Ok(());
            }
            (Some(Pending::Info), reply) => self.on_ready(accept_info(reply)?),
            (
                Some(Pending::Job { assignment, first, count, target, won, .. }),
                Reply::Found { nonce, digest },
            ) => {
                if nonce.0.wrapping_sub(*first) >= *count {
                    return Err(Error::Worker(format!(
                        "the worker reported nonce {}, which is outside its job",
                        nonce.0
                    )));
                }
                *won |= digest.0 < assignment.work.target;
                let winner = Winner { nonce: nonce.0, digest: digest.0 };
                self.context.verifier.claim(device, assignment.clone(), winner, target);
                return Ok(());
            }
            (
                Some(&mut Pending::Job { ref assignment, count, cancelled, won, .. }),
                Reply::Done(done),
            ) => {
                if done.attempts.0 == 0 && !cancelled && !won {
                    return Err(Error::Worker("the worker ended a job without an attempt".into()));
                }
                let tips = if won { 0 } else { self.context.shared.lock().tip - assignment.tip };
                let is_first_job = self.working_since.is_none();
                if is_first_job
                    && self.context.settings.temp_stop.is_some()
                    && done.sensors.temperature_c.is_none()
                {
                    self.reporter.no_temperature();
                }
                self.finish(count, done, tips);
                self.pause_or_resume(&done.sensors)?;
            }
            (Some(Pending::SpotCheck { assignment, nonces }), Reply::Digests { digests })
                if digests.len() == nonces.len() =>
            {
                let results =
                    nonces.iter().zip(digests).map(|(&nonce, digest)| (nonce, digest.0)).collect();
                self.context.verifier.spot_check(Claim {
                    device,
                    assignment: assignment.clone(),
                    results,
                    is_share: false,
                });
                if let Some(pace) = &mut self.pace {
                    pace.record_spot_check(self.pending.since().elapsed());
                }
            }
            (_, reply) => return Err(out_of_turn(&reply)),
        }
        self.pending.pop();
        Ok(())
    }

    /// Takes a status from a worker that is getting ready.
    fn note(&mut self, status: Status) {
        self.pending.restart_clock();
        self.is_starting_driver = status.is_starting;
        if status.path.is_some() {
            self.path.clone_from(&status.path);
        }
        if status.is_warning {
            self.warnings.push(status);
        } else {
            self.reporter.step(&status.message);
        }
    }

    /// Takes the reply that shows a worker to be ready for jobs.
    fn on_ready(&mut self, info: Info) {
        self.reporter.ready(self.context.unit, &info, &self.warnings);
        if self.warnings.iter().any(|warning| warning.may_pass) {
            self.retry_at = Some(Instant::now() + self.context.retry_after);
        }
        self.is_starting_driver = false;
        self.info = Some(info);
    }

    /// Counts a finished job of `planned` attempts, during which others found `tips` blocks.
    fn finish(&mut self, planned: u64, done: Done, tips: u64) {
        let attempts = done.attempts.0.min(planned);
        let now = Instant::now();
        // Replies can be read in a bunch, which makes our own clock run short.
        let seconds = (now - self.pending.since()).as_secs_f64().max(done.elapsed_s);
        let is_paused = self.is_paused();
        if !is_paused && let Some(pace) = &mut self.pace {
            pace.record(attempts, seconds, tips);
            if let Some(notice) = pace.take_notice() {
                self.reporter.warn(&notice);
            }
        }
        self.working_since.get_or_insert(now);
        self.reporter.finished(&FinishedJob {
            planned,
            attempts,
            began: self.pending.since(),
            ended: now,
            sensors: done.sensors,
            is_paused,
        });
    }

    /// Pauses or resumes the card by its sensors.
    fn pause_or_resume(&mut self, sensors: &Sensors) -> Result<()> {
        let before = self.card_pause.reason();
        self.card_pause.read(sensors, Instant::now());
        let after = self.card_pause.reason();
        if after == before {
            return Ok(());
        }
        if let Some(reason) = after {
            self.reporter.paused(reason, sensors);
            self.cancel_all_but(None)?;
        } else if let Some(former_reason) = before {
            self.reporter.resumed(former_reason, sensors);
        }
        Ok(())
    }
}
