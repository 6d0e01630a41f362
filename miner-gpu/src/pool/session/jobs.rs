//! Decides when a session's worker gets a job or a spot check, and sends it.

use std::time::{Duration, Instant};

use super::Session;
use crate::{
    engine::{CANCEL, Decimal, Hex, Job, LABEL, Label, PREPARE},
    error::Result,
    pool::{
        DeviceState, Work,
        pace::Pace,
        pending::{Pending, PendingJob},
        state::{Assignment, Device},
        throttle,
    },
    worker::protocol::Request,
};

/// How long to sleep when nothing is due. Every change of work wakes the session anyway.
const IDLE_WAIT: Duration = Duration::from_secs(5);

/// A worker reports its sensors with each job, so a paused card tries one nonce this often.
const PAUSED_INTERVAL: Duration = Duration::from_secs(1);

/// Cancelled jobs and spot checks hold new jobs back only once the unanswered requests are this
/// many times the jobs that a worker should have open.
const REQUESTS_PER_OPEN_JOB: usize = 4;

impl Session<'_> {
    /// Cancels stale jobs and hands out new ones. Returns how soon to be called again.
    pub(super) fn supply(&mut self) -> Result<Duration> {
        if self.info.is_none() {
            return Ok(IDLE_WAIT);
        }
        let mut state = self.context.shared.lock();
        let hold = state.hold_until.and_then(|until| until.checked_duration_since(Instant::now()));
        let assignment = state.assignment();
        self.show_activity(&mut state.devices[self.context.device], assignment.as_ref());
        drop(state);

        let Some(assignment) = assignment else {
            self.cancel_jobs(|_| true)?;
            return Ok(IDLE_WAIT);
        };
        self.cancel_jobs(|job| job.assignment.tip_number != assignment.tip_number)?;
        if let Some(hold) = hold {
            return Ok(hold);
        }
        if self.is_paused() {
            return self.poll_sensors(&assignment);
        }
        let wait = self.fill_queue(&assignment)?;
        self.prepare_next_epoch(&assignment.work)?;
        Ok(wait)
    }

    /// Gives a paused card a job of one nonce, if one is due. Returns how long to wait.
    fn poll_sensors(&mut self, assignment: &Assignment) -> Result<Duration> {
        let wait = PAUSED_INTERVAL.saturating_sub(self.pending.since().elapsed());
        if !wait.is_zero() {
            return Ok(wait);
        }
        if self.pending.is_empty() {
            self.send_job(assignment, 1)?;
        }
        Ok(IDLE_WAIT)
    }

    /// Starts jobs until the worker has enough, or `--max-rate` holds the next one back. Returns
    /// how long to wait.
    fn fill_queue(&mut self, assignment: &Assignment) -> Result<Duration> {
        // A second job waits in the worker's pipe so that it never idles, but only if it can be
        // cancelled.
        let wanted: usize = if self.offers(CANCEL) { 2 } else { 1 };
        let missing = wanted.saturating_sub(self.pending.open_jobs());
        let room = (REQUESTS_PER_OPEN_JOB * wanted).saturating_sub(self.pending.len());
        for _ in 0..missing.min(room) {
            if let Some(wait) = self.throttled_for() {
                return Ok(wait.min(IDLE_WAIT));
            }
            self.start_job(assignment)?;
        }
        Ok(IDLE_WAIT)
    }

    /// Asks the worker, once for each epoch, to get the next epoch's weights ready.
    fn prepare_next_epoch(&mut self, work: &Work) -> Result<()> {
        if let Some(next) = work.next_epoch()
            && self.prepared != Some(next)
            && self.offers(PREPARE)
        {
            self.prepared = Some(next);
            self.link.send(Request::Prepare(next))?;
        }
        Ok(())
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

    /// Sends a job of the size that suits the worker, and after it a spot check if one is due.
    fn start_job(&mut self, assignment: &Assignment) -> Result<()> {
        let work = &assignment.work;
        let settings = self.context.settings;
        if self.pace.as_ref().is_some_and(|pace| pace.profile != work.profile.id) {
            self.pace = None;
        }
        let pace = self.pace.get_or_insert_with(|| {
            let info = self.info.clone().unwrap_or_default();
            Pace::new(work.profile.id, settings.job_time(), &info)
        });
        let is_check_due = pace.take_spot_check();
        let mut count = pace.next_size();
        if let Some(throttle) = &self.context.shared.lock().throttle {
            let job_time = pace.shortest_job().max(throttle::SLICE);
            count = count.min(throttle.attempts_in(job_time));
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

    /// Sends a job of `count` nonces, and returns the first of them.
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
        let pending = PendingJob {
            assignment: assignment.clone(),
            first_nonce: first,
            nonce_count: count,
            target,
            is_cancelled: false,
            has_won: false,
        };
        self.ask(Request::Job(job), Pending::Job(pending))?;
        Ok(first)
    }
}
