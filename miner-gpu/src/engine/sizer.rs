//! Chooses how many attempts go into a job.
//!
//! A job costs a fixed time, plus a time for each attempt. Jobs of one attempt measure the fixed
//! time, and the latest larger job measures the time for each attempt. The two are kept apart,
//! because a single rate would make a worker with a long fixed time look slow. Its jobs would then
//! shrink until the fixed time was all that they held.

use std::{collections::VecDeque, time::Duration};

/// The share of a job that its fixed time may take. Spot checks get 1% more.
const FIXED_SHARE: f64 = 0.04;

/// The fixed time comes from the median of this many jobs of one attempt.
const SINGLES_KEPT: usize = 5;

/// One job in this many has a single attempt. The first two jobs have one too, and there are two
/// because the first also waits for the weights.
const SINGLE_INTERVAL: u32 = 32;

/// A job is at most this many times as large as one that has finished, so that one wrong timing
/// does little harm.
const MAX_GROWTH: u64 = 8;

/// The largest job, which is an hour at 19 million attempts a second.
const MAX_SIZE: u64 = 1 << 36;

/// How long jobs are to last.
#[derive(Clone, Copy)]
pub(crate) struct JobTimes {
    pub wanted: Duration,
    /// The most that a worker's fixed time may stretch a job to.
    pub longest: Duration,
}

impl JobTimes {
    /// For jobs that must not be stretched at all.
    pub(crate) fn exactly(time: Duration) -> Self {
        Self { wanted: time, longest: time }
    }
}

/// A finished job of more than one attempt.
#[derive(Clone, Copy)]
struct TimedJob {
    attempts: u64,
    seconds: f64,
}

/// What a job costs, in seconds.
struct Costs {
    fixed: f64,
    per_attempt: f64,
}

pub(crate) struct JobSizer {
    times: JobTimes,
    /// The worker's batch size. A job that is large enough is a whole number of batches.
    batch: u64,
    size: u64,
    /// The seconds that the latest jobs of one attempt took, newest first.
    single_seconds: VecDeque<f64>,
    jobs_since_single: u32,
    latest: Option<TimedJob>,
}

impl JobSizer {
    pub(crate) fn new(times: JobTimes, batch: Option<u32>) -> Self {
        Self {
            times,
            batch: batch.map_or(1, |batch| batch.max(1).into()),
            size: 1,
            single_seconds: VecDeque::new(),
            jobs_since_single: 0,
            latest: None,
        }
    }

    pub(crate) fn set_longest(&mut self, longest: Duration) {
        self.times.longest = longest;
    }

    /// The size of an ordinary job.
    pub(crate) fn size(&self) -> u64 {
        if self.size < self.batch { self.size } else { self.size - self.size % self.batch }
    }

    /// The size of the next job, which now and then is one attempt.
    pub(crate) fn next_size(&mut self) -> u64 {
        self.jobs_since_single = (self.jobs_since_single + 1) % SINGLE_INTERVAL;
        if self.jobs_since_single == 0 { 1 } else { self.size() }
    }

    /// `None` until a job of one attempt and a larger one have both been timed.
    fn costs(&self) -> Option<Costs> {
        let latest = self.latest?;
        let mut singles = Vec::from(self.single_seconds.clone());
        if singles.is_empty() {
            return None;
        }
        singles.sort_by(f64::total_cmp);
        let single = singles[(singles.len() - 1) / 2];
        let further_attempts = (latest.attempts - 1) as f64;
        let per_attempt = ((latest.seconds - single) / further_attempts).clamp(0.0, single);
        Some(Costs { fixed: single - per_attempt, per_attempt })
    }

    /// The time that a job takes however small it is.
    pub(crate) fn fixed_time(&self) -> Duration {
        Duration::from_secs_f64(self.costs().map_or(0.0, |costs| costs.fixed))
    }

    /// How long jobs are meant to last.
    pub(crate) fn job_time(&self) -> Duration {
        self.shortest_job().max(self.times.wanted)
    }

    /// How long a job must last for its fixed time not to matter.
    pub(crate) fn shortest_job(&self) -> Duration {
        self.fixed_time().div_f64(FIXED_SHARE).min(self.times.longest)
    }

    /// Learns from a job, which may have been cut short. Returns whether jobs have stopped growing.
    pub(crate) fn record(&mut self, attempts: u64, seconds: f64) -> bool {
        // A worker's own clock may say anything.
        let seconds = seconds.clamp(1e-9, 1e6);
        match attempts {
            0 => return false,
            1 => {
                self.single_seconds.push_front(seconds);
                self.single_seconds.truncate(SINGLES_KEPT);
            }
            _ => self.latest = Some(TimedJob { attempts, seconds }),
        }
        if self.single_seconds.len() < 2 && attempts == 1 {
            return false;
        }
        let limit = self.size.max(attempts.saturating_mul(MAX_GROWTH)).min(MAX_SIZE);
        let fits = match self.costs() {
            Some(costs) => (self.job_time().as_secs_f64() - costs.fixed) / costs.per_attempt,
            None => attempts as f64 * self.times.wanted.as_secs_f64() / seconds,
        };
        // A job of one attempt cannot tell a long fixed time from a slow attempt, so a job of at
        // least two follows it.
        let smallest = if attempts == 1 { 2 } else { 1 };
        self.size = (fits as u64).clamp(smallest, limit.max(2));
        self.size < limit && attempts > 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF_SECOND: Duration = Duration::from_millis(500);

    fn sizer(batch: Option<u32>) -> JobSizer {
        JobSizer::new(JobTimes { wanted: HALF_SECOND, longest: Duration::from_secs(60) }, batch)
    }

    /// Runs jobs, and returns the share of their time that went on attempts.
    fn run(sizer: &mut JobSizer, jobs: usize, rate: f64, mut fixed: impl FnMut() -> f64) -> f64 {
        let mut useful = 0.0;
        let mut total = 0.0;
        for _ in 0..jobs {
            let attempts = sizer.next_size();
            let seconds = fixed() + attempts as f64 / rate;
            sizer.record(attempts, seconds);
            useful += attempts as f64 / rate;
            total += seconds;
        }
        useful / total
    }

    #[test]
    fn jobs_settle_at_the_set_time_whatever_the_speed() {
        for (rate, batch) in [(10.0, None), (2e3, None), (1e7, Some(32_768))] {
            let mut sizer = sizer(batch);
            run(&mut sizer, 12, rate, || 0.002);
            let seconds = sizer.size() as f64 / rate;
            assert!((0.39..=0.5).contains(&seconds), "{seconds} s at {rate}/s");
            assert_eq!(sizer.size() % u64::from(batch.unwrap_or(1)), 0);
        }
    }

    #[test]
    fn a_fixed_time_makes_jobs_longer_and_a_slow_attempt_does_not() {
        let mut costly = sizer(None);
        run(&mut costly, 6, 113.0, || 0.6);
        assert!(run(&mut costly, 100, 113.0, || 0.6) > 0.95);
        assert_eq!(costly.job_time().as_secs_f64().round(), 15.0);

        let mut slow = sizer(None);
        run(&mut slow, 20, 1.0 / 0.6, || 0.0);
        assert!(slow.size() <= 2 && slow.job_time() == HALF_SECOND);
    }

    #[test]
    fn a_fixed_time_that_varies_or_changes_is_followed() {
        for seed in 0..50 {
            let mut sizer = sizer(None);
            let mut random = fastrand::Rng::with_seed(seed);
            let share = run(&mut sizer, 200, 113.0, || 0.14 + 0.56 * random.f64());
            assert!(share > 0.88, "seed {seed}: {share}");
        }
        let mut sizer = sizer(None);
        for fixed in [0.001, 0.6, 0.3, 0.001] {
            run(&mut sizer, 200, 1e4, || fixed);
            assert!(run(&mut sizer, 64, 1e4, || fixed) > 0.95, "{fixed}");
        }
        assert_eq!(sizer.job_time(), HALF_SECOND);
    }

    #[test]
    fn wild_timings_change_the_size_by_a_bounded_factor() {
        let mut sizer = sizer(None);
        sizer.record(16, 0.0);
        assert_eq!(sizer.size(), 128);
        sizer.record(2, 1e-9);
        assert_eq!(sizer.size(), 128, "a job cut short neither shrinks nor inflates it");
        sizer.record(128, f64::INFINITY);
        assert_eq!(sizer.size(), 1);
    }
}
