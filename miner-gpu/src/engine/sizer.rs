//! Chooses how many attempts go into a job.
//!
//! A job costs a fixed time, and a time for each attempt. Jobs of one attempt show the first, and
//! the latest larger job the second. Taken together they would make a worker with a long fixed time
//! look slow, and its jobs would shrink until it did nothing else.

use std::{collections::VecDeque, time::Duration};

/// The share of a job that its fixed time may take. Spot checks get 1% more.
const FIXED_SHARE: f64 = 0.04;

/// The fixed time is the median of this many jobs of one attempt.
const PROBES: usize = 5;

/// A job of one attempt comes first, twice as the first waits for weights, and then this often.
const PROBE_INTERVAL: u32 = 32;

/// A job is at most this many times what one has achieved, so one wild timing does no harm.
const GROWTH: u64 = 8;

/// An hour at 19 million attempts a second.
const LARGEST: u64 = 1 << 36;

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

pub(crate) struct Sizer {
    times: JobTimes,
    /// The worker's batch: jobs are a whole number of them.
    step: u64,
    size: u64,
    /// The seconds that the latest jobs of one attempt took.
    probes: VecDeque<f64>,
    jobs_since_probe: u32,
    /// The attempts and seconds of the latest larger job.
    latest: Option<(u64, f64)>,
}

impl Sizer {
    pub(crate) fn new(times: JobTimes, batch: Option<u32>) -> Self {
        Self {
            times,
            step: batch.map_or(1, |batch| batch.max(1).into()),
            size: 1,
            probes: VecDeque::new(),
            jobs_since_probe: 0,
            latest: None,
        }
    }

    pub(crate) fn set_longest(&mut self, longest: Duration) {
        self.times.longest = longest;
    }

    /// The size of an ordinary job.
    pub(crate) fn size(&self) -> u64 {
        if self.size < self.step { self.size } else { self.size - self.size % self.step }
    }

    /// The size of the next job, which now and then is one attempt.
    pub(crate) fn next_size(&mut self) -> u64 {
        self.jobs_since_probe = (self.jobs_since_probe + 1) % PROBE_INTERVAL;
        if self.jobs_since_probe == 0 { 1 } else { self.size() }
    }

    /// The seconds that every job takes, and that each attempt adds, once both have been seen.
    fn costs(&self) -> Option<(f64, f64)> {
        let (attempts, seconds) = self.latest?;
        let mut probes = Vec::from(self.probes.clone());
        probes.sort_by(f64::total_cmp);
        if probes.is_empty() {
            return None;
        }
        let one = probes[(probes.len() - 1) / 2];
        let each = ((seconds - one) / (attempts - 1) as f64).clamp(0.0, one);
        Some((one - each, each))
    }

    /// The time that a job takes however small it is.
    pub(crate) fn fixed_time(&self) -> Duration {
        Duration::from_secs_f64(self.costs().map_or(0.0, |(fixed, _)| fixed))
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
                self.probes.push_front(seconds);
                self.probes.truncate(PROBES);
            }
            _ => self.latest = Some((attempts, seconds)),
        }
        if self.probes.len() < 2 && attempts == 1 {
            return false;
        }
        let limit = self.size.max(attempts.saturating_mul(GROWTH)).min(LARGEST);
        let fits = match self.costs() {
            Some((fixed, each)) => (self.job_time().as_secs_f64() - fixed) / each,
            None => attempts as f64 * self.times.wanted.as_secs_f64() / seconds,
        };
        // Only a job of two or more can show that a slow job was not a slow attempt.
        let smallest = if attempts == 1 { 2 } else { 1 };
        self.size = (fits as u64).clamp(smallest, limit.max(2));
        self.size < limit && attempts > 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF_SECOND: Duration = Duration::from_millis(500);

    fn sizer(batch: Option<u32>) -> Sizer {
        Sizer::new(JobTimes { wanted: HALF_SECOND, longest: Duration::from_secs(60) }, batch)
    }

    /// Runs jobs, and returns the share of their time that went on attempts.
    fn run(sizer: &mut Sizer, jobs: usize, rate: f64, mut fixed: impl FnMut() -> f64) -> f64 {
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
