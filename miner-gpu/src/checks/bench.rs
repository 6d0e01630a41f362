//! Times an engine on jobs like a pool's, and confirms some of what it computed meanwhile.

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use zpu_pow::{Attempt, Profile};

use crate::{
    engine::{Engine, EpochId, Job, Winner, random_hash, sizer::Sizer},
    error::{Error, Result},
};

/// Winners that each job's target is set to let through, as samples of the timed work.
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

    /// Runs the next `count` nonces. Returns the attempts made and the seconds taken.
    pub(crate) fn run(&mut self, count: u64) -> Result<(u64, f64)> {
        self.job.nonce_start.0 += self.job.nonce_count.0;
        self.job.nonce_count.0 = count;
        let share = (u64::MAX / count).saturating_mul(SAMPLES_PER_JOB);
        self.job.target.0[..8].copy_from_slice(&share.to_be_bytes());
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
        Ok((attempts, began.elapsed().as_secs_f64()))
    }

    /// Runs ever larger jobs until one lasts about `job_time`, or up to `longest` where each has a
    /// long fixed time. Returns what sized them.
    pub(crate) fn warm_up(&mut self, job_time: Duration, longest: Duration) -> Result<Sizer> {
        let mut sizer = Sizer::new(job_time, longest, self.engine.info().batch);
        // Eightfold steps reach any device's size in fewer rounds than this.
        for _ in 0..16 {
            let (attempts, seconds) = self.run(sizer.size())?;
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
        let truth = self.job.epoch.on_cpu().digests(&attempts);
        match self
            .samples
            .iter()
            .zip(truth)
            .filter(|(sample, truth)| sample.digest != *truth)
            .count()
        {
            0 if attempts.is_empty() => {
                Err(Error::Inexact("no winner was found, though some were certain".into()))
            }
            0 => Ok(attempts.len()),
            wrong => Err(Error::Inexact(format!(
                "{wrong} of {} sample digests differ from the CPU's",
                attempts.len()
            ))),
        }
    }
}

/// Measures for `time`, in jobs that last `job_time` or, if they must, up to `longest`.
pub(crate) fn run(
    engine: &mut dyn Engine,
    profile: Profile,
    time: Duration,
    (job_time, longest): (Duration, Duration),
) -> Result<Bench> {
    let mut jobs = Jobs::new(engine, EpochId::new(profile, random_hash()));
    let weights_s = jobs.run(1)?.1;
    let mut launches = (0..5).map(|_| Ok(jobs.run(1)?.1)).collect::<Result<Vec<f64>>>()?;
    launches.sort_by(f64::total_cmp);
    let mut sizer = jobs.warm_up(job_time.min(time), longest.min(time))?;

    let began = Instant::now();
    let mut attempts = 0;
    let mut watts = Vec::new();
    while attempts == 0 || began.elapsed() < time {
        let (done, seconds) = jobs.run(sizer.size())?;
        sizer.record(done, seconds);
        attempts += done;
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
        power_w: (!watts.is_empty()).then(|| watts.iter().sum::<f64>() / watts.len() as f64),
    })
}
