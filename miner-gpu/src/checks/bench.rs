//! Times an engine on jobs like a pool's, and confirms some of what it computed meanwhile.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use zpu_pow::{Attempt, Profile};

use crate::{
    engine::{
        Engine, EpochId, Job, Winner, random_hash,
        sizer::{JobSizer, JobTimes},
    },
    error::{Error, Result},
    statistics::mean,
};

/// Each job's target is set so that about this many attempts win. They are samples of the timed
/// work, for the CPU to confirm.
const SAMPLES_PER_JOB: u64 = 4;

/// The most samples that are recomputed.
const SAMPLES: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bench {
    pub attempts_per_s: f64,
    pub tera_macs_per_s: f64,
    /// What a job costs however small it is: the median time of a job of one nonce.
    pub launch_overhead_s: f64,
    /// The first job's time, most of which goes on the epoch's weights.
    pub weights_s: f64,
    pub attempts: u64,
    pub elapsed_s: f64,
    /// Digests that the CPU confirmed.
    pub samples_checked: usize,
    /// The mean over the timed jobs, where the device reports it.
    pub power_w: Option<f64>,
}

/// What one timed job did.
pub(crate) struct Run {
    pub attempts: u64,
    pub seconds: f64,
}

/// Jobs on random data, one after another.
pub(crate) struct Jobs<'a> {
    engine: &'a mut dyn Engine,
    job: Job,
    samples: Vec<Winner>,
}

impl<'a> Jobs<'a> {
    pub(crate) fn new(engine: &'a mut dyn Engine, epoch: EpochId) -> Self {
        Self { engine, job: Job::for_trial(epoch, [0; 32]), samples: Vec::new() }
    }

    /// Runs the next `count` nonces.
    pub(crate) fn run(&mut self, count: u64) -> Result<Run> {
        self.job.nonce_start.0 += self.job.nonce_count.0;
        self.job.nonce_count.0 = count;
        let top_bits = (u64::MAX / count).saturating_mul(SAMPLES_PER_JOB);
        self.job.target.0[..8].copy_from_slice(&top_bits.to_be_bytes());
        let began = Instant::now();
        let mut attempts = 0;
        self.engine.search(&self.job, &mut |count, winners| {
            attempts += count;
            self.samples.extend(winners);
            ControlFlow::Continue(())
        })?;
        if attempts == 0 {
            return Err(Error::Worker("the worker ended a job without an attempt".into()));
        }
        Ok(Run { attempts, seconds: began.elapsed().as_secs_f64() })
    }

    /// Runs ever larger jobs until one lasts about as long as is wanted, or longer where each has a
    /// long fixed time. Returns the sizer, which has learned from them.
    pub(crate) fn warm_up(&mut self, job_times: JobTimes) -> Result<JobSizer> {
        let mut sizer = JobSizer::new(job_times, self.engine.info().batch);
        // Eightfold steps reach any device's size in fewer rounds than this.
        for _ in 0..16 {
            let Run { attempts, seconds } = self.run(sizer.size())?;
            if sizer.record(attempts, seconds) {
                break;
            }
        }
        Ok(sizer)
    }

    /// Recomputes a random choice of the winners on the CPU, and returns how many.
    pub(crate) fn confirm(mut self) -> Result<usize> {
        fastrand::shuffle(&mut self.samples);
        self.samples.truncate(SAMPLES);
        let challenge = self.job.challenge.0;
        let attempts: Vec<_> =
            self.samples.iter().map(|sample| Attempt { challenge, nonce: sample.nonce }).collect();
        let expected = self.job.epoch.on_cpu().digests(&attempts);
        if attempts.is_empty() {
            return Err(Error::Inexact("no winner was found, though some were certain".into()));
        }
        let pairs = self.samples.iter().zip(expected);
        let wrong = pairs.filter(|(sample, expected)| sample.digest != *expected).count();
        if wrong > 0 {
            return Err(Error::Inexact(format!(
                "{wrong} of {} sample digests differ from the CPU's",
                attempts.len()
            )));
        }
        Ok(attempts.len())
    }
}

/// Measures for `time`, in jobs that last no longer than that.
pub(crate) fn run(
    engine: &mut dyn Engine,
    profile: Profile,
    time: Duration,
    job_times: JobTimes,
) -> Result<Bench> {
    let mut jobs = Jobs::new(engine, EpochId::new(profile, random_hash()));
    let weights_s = jobs.run(1)?.seconds;
    let mut launches = Vec::new();
    for _ in 0..5 {
        launches.push(jobs.run(1)?.seconds);
    }
    launches.sort_by(f64::total_cmp);
    let mut sizer = jobs.warm_up(JobTimes {
        wanted: job_times.wanted.min(time),
        longest: job_times.longest.min(time),
    })?;

    let began = Instant::now();
    let mut attempts = 0;
    let mut watts = Vec::new();
    while attempts == 0 || began.elapsed() < time {
        let run = jobs.run(sizer.size())?;
        sizer.record(run.attempts, run.seconds);
        attempts += run.attempts;
        watts.extend(jobs.engine.sensors().power_w);
    }
    let elapsed_s = began.elapsed().as_secs_f64();
    let attempts_per_s = attempts as f64 / elapsed_s;
    Ok(Bench {
        attempts_per_s,
        tera_macs_per_s: attempts_per_s * profile.macs_per_attempt() as f64 / 1e12,
        launch_overhead_s: launches[launches.len() / 2],
        weights_s,
        attempts,
        elapsed_s,
        samples_checked: jobs.confirm()?,
        power_w: mean(&watts),
    })
}
