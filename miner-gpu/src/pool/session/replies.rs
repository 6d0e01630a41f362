//! Matches each reply of a session's worker with the request that it answers, and acts on it.

use std::time::Instant;

use super::Session;
use crate::{
    engine::{Info, Sensors, Status, Winner},
    error::{Error, Result},
    pool::{
        pending::Pending,
        reporter::FinishedJob,
        verify::{Claim, ClaimedDigest},
    },
    worker::{
        link::{accept_info, out_of_turn},
        protocol::{Done, Reply},
    },
};

impl Session<'_> {
    /// Fails if the reply breaks the protocol.
    pub(super) fn handle(&mut self, reply: Reply) -> Result<()> {
        let context = self.context;
        match (self.pending.oldest(), reply) {
            (oldest, Reply::Status(status)) => {
                // A status counts as a sign of life only while one of our own workers gets ready.
                if matches!(oldest, Some(Pending::Info)) && context.unit.gpu().is_some() {
                    self.on_status(status);
                }
            }
            (Some(Pending::Info), reply) => {
                self.on_ready(accept_info(reply)?);
                self.pending.pop();
            }
            (Some(Pending::Job(job)), Reply::Found { nonce, digest }) => {
                let winner = Winner { nonce: nonce.0, digest: digest.0 };
                if !job.covers(winner.nonce) {
                    return Err(Error::Worker(format!(
                        "the worker reported nonce {}, which is outside its job",
                        winner.nonce
                    )));
                }
                if winner.digest < job.assignment.work.target {
                    job.has_won = true;
                }
                context.verifier.claim(context.device, job.assignment.clone(), winner, &job.target);
            }
            (Some(Pending::Job(job)), Reply::Done(done)) => {
                if done.attempts.0 == 0 && !job.is_cancelled && !job.has_won {
                    return Err(Error::Worker("the worker ended a job without an attempt".into()));
                }
                let planned = job.nonce_count;
                // Only the blocks of others count, and a job that won has moved the tip itself.
                let new_tips = if job.has_won {
                    0
                } else {
                    context.shared.lock().tip_number - job.assignment.tip_number
                };
                self.warn_if_no_temperature(&done.sensors);
                self.finish(planned, done, new_tips);
                self.pause_or_resume(&done.sensors)?;
                self.pending.pop();
            }
            (Some(Pending::SpotCheck { assignment, nonces }), Reply::Digests { digests })
                if digests.len() == nonces.len() =>
            {
                let mut claimed = Vec::new();
                for (&nonce, digest) in nonces.iter().zip(digests) {
                    claimed.push(ClaimedDigest { nonce, digest: digest.0 });
                }
                context.verifier.spot_check(Claim {
                    device: context.device,
                    assignment: assignment.clone(),
                    digests: claimed,
                    is_share: false,
                });
                if let Some(pace) = &mut self.pace {
                    pace.record_spot_check(self.pending.since().elapsed());
                }
                self.pending.pop();
            }
            (_, reply) => return Err(out_of_turn(&reply)),
        }
        Ok(())
    }

    /// Takes a status from a worker that is getting ready.
    fn on_status(&mut self, status: Status) {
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

    /// Warns after the worker's first job if `--temp-stop` has no reading to go by.
    fn warn_if_no_temperature(&self, sensors: &Sensors) {
        let is_first_job = self.working_since.is_none();
        let is_needed = self.context.settings.temp_stop.is_some();
        if is_first_job && is_needed && sensors.temperature_c.is_none() {
            self.reporter.no_temperature();
        }
    }

    /// Counts a finished job of `planned` attempts, during which others found `new_tips` blocks.
    fn finish(&mut self, planned: u64, done: Done, new_tips: u64) {
        let attempts = done.attempts.0.min(planned);
        let now = Instant::now();
        // When several replies are read at once, our own clock shows less than the job took. So the
        // worker's figure counts if it is longer.
        let seconds = (now - self.pending.since()).as_secs_f64().max(done.elapsed_s);
        let is_paused = self.is_paused();
        if !is_paused && let Some(pace) = &mut self.pace {
            pace.record(attempts, seconds, new_tips);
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
            self.cancel_jobs(|_| true)?;
        } else if let Some(former_reason) = before {
            self.reporter.resumed(former_reason, sensors);
        }
        Ok(())
    }
}
