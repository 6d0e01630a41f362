//! Measures a worker's speed, and sizes its jobs from it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The span over which a rate is shown.
const WINDOW: Duration = Duration::from_secs(10);

/// Finished jobs are merged into entries this long, which bounds their number.
const GRAIN: Duration = Duration::from_millis(250);

/// The attempts that a worker finished lately.
#[derive(Default)]
pub(super) struct Meter(VecDeque<Span>);

struct Span {
    began: Instant,
    ended: Instant,
    attempts: u64,
}

impl Meter {
    pub(super) fn record(&mut self, began: Instant, ended: Instant, attempts: u64) {
        match self.0.back_mut() {
            Some(last) if ended - last.began < GRAIN => {
                (last.ended, last.attempts) = (ended, last.attempts + attempts);
            }
            _ => self.0.push_back(Span { began, ended, attempts }),
        }
        self.0.retain(|span| ended - span.ended < WINDOW);
    }

    pub(super) fn per_second(&self) -> f64 {
        let Some((first, last)) = self.0.front().zip(self.0.back()) else { return 0.0 };
        let attempts: u64 = self.0.iter().map(|span| span.attempts).sum();
        attempts as f64 / (last.ended - first.began).as_secs_f64().max(1e-6)
    }
}

/// Chooses job sizes so that each lasts a set time.
pub(crate) struct Sizer {
    job_time: Duration,
    /// The worker's batch: jobs are a whole number of them.
    step: u64,
    size: u64,
}

impl Sizer {
    /// Small enough for the slowest worker to finish at once.
    const FIRST: u64 = 16;
    /// A job is at most this many times what one has achieved, so one wild timing does no harm.
    const GROWTH: u64 = 8;
    /// An hour at 19 million attempts a second.
    const LARGEST: u64 = 1 << 36;

    pub(crate) fn new(job_time: Duration, batch: Option<u32>) -> Self {
        Self { job_time, step: batch.map_or(1, |batch| batch.max(1).into()), size: Self::FIRST }
    }

    pub(crate) fn size(&self) -> u64 {
        if self.size < self.step { self.size } else { self.size - self.size % self.step }
    }

    /// Learns from a job, which may have been cut short.
    pub(crate) fn record(&mut self, attempts: u64, seconds: f64) {
        if attempts > 0 {
            let fits = (attempts as f64 * self.job_time.as_secs_f64() / seconds) as u64;
            let limit = self.size.max(attempts.saturating_mul(Self::GROWTH)).min(Self::LARGEST);
            self.size = fits.clamp(1, limit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HALF_SECOND: Duration = Duration::from_millis(500);

    #[test]
    fn jobs_settle_at_the_set_time_whatever_the_speed() {
        for (rate, batch) in [(10.0, None), (2e3, None), (1e7, Some(32_768))] {
            let mut sizer = Sizer::new(HALF_SECOND, batch);
            for _ in 0..10 {
                sizer.record(sizer.size(), 0.002 + sizer.size() as f64 / rate);
            }
            let seconds = sizer.size() as f64 / rate;
            assert!((0.39..=0.5).contains(&seconds), "{seconds} s at {rate}/s");
            assert_eq!(sizer.size() % u64::from(batch.unwrap_or(1)), 0);
        }
    }

    #[test]
    fn wild_timings_change_the_size_by_a_bounded_factor() {
        let mut sizer = Sizer::new(HALF_SECOND, None);
        sizer.record(16, 0.0);
        assert_eq!(sizer.size(), 128);
        sizer.record(1, 1e-9);
        assert_eq!(sizer.size(), 128, "a job cut short neither shrinks nor inflates it");
        sizer.record(128, f64::INFINITY);
        assert_eq!(sizer.size(), 1);
    }

    #[test]
    fn the_rate_covers_only_the_window() {
        let (mut meter, start) = (Meter::default(), Instant::now());
        assert_eq!(meter.per_second(), 0.0);
        for tick in 0..30_000 {
            let began = start + Duration::from_millis(tick);
            meter.record(
                began,
                began + Duration::from_millis(1),
                if tick < 15_000 { 9 } else { 2 },
            );
        }
        assert!((meter.per_second() - 2000.0).abs() < 1e-6);
        assert!(meter.0.len() < 50);
    }
}
