//! `--max-rate`: spaces out the jobs of all workers together.
//!
//! Each job is charged the time that its attempts take at the limit, and no job starts until the
//! time charged so far has passed. A job that ends early gets the rest back.

use std::time::{Duration, Instant};

/// Jobs hold this much time's worth of attempts, so that blocks still come at random moments.
pub(super) const SLICE: Duration = Duration::from_millis(100);

/// Jobs may start early to make up for this much lost time, such as a late wake-up or the wait
/// after a found block.
const CATCH_UP: Duration = Duration::from_millis(250);

pub(super) struct Throttle {
    attempts_per_s: f64,
    /// `None` before the first job.
    charged_until: Option<Instant>,
}

impl Throttle {
    pub(super) fn new(attempts_per_s: f64) -> Self {
        Self { attempts_per_s, charged_until: None }
    }

    /// The time that so many attempts take at the limit.
    pub(super) fn time_of(&self, attempts: u64) -> Duration {
        Duration::from_secs_f64(attempts as f64 / self.attempts_per_s)
    }

    /// The attempts that fit in this time at the limit: at least one.
    pub(super) fn attempts_in(&self, time: Duration) -> u64 {
        ((self.attempts_per_s * time.as_secs_f64()) as u64).max(1)
    }

    /// How long the next job must wait, if at all.
    pub(super) fn wait(&self, now: Instant) -> Option<Duration> {
        let until = self.charged_until?;
        if until > now { Some(until - now) } else { None }
    }

    pub(super) fn charge(&mut self, attempts: u64, now: Instant) {
        let earliest = now.checked_sub(CATCH_UP).unwrap_or(now);
        let from = self.charged_until.map_or(now, |until| until.max(earliest));
        self.charged_until = Some(from + self.time_of(attempts));
    }

    /// Gives back attempts that were charged and not made.
    pub(super) fn refund(&mut self, attempts: u64) {
        let time = self.time_of(attempts);
        self.charged_until = self.charged_until.and_then(|until| until.checked_sub(time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of the limit that a worker makes in a minute, when it wakes up to 20 ms late and a
    /// third of its jobs are cut short.
    fn achieved(limit: f64, seed: u64) -> f64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut throttle = Throttle::new(limit);
        let start = Instant::now();
        let mut now = start;
        let mut made = 0;
        while now - start < Duration::from_secs(60) {
            now += throttle.wait(now).unwrap_or_default();
            now += Duration::from_millis(random.u64(1..=20));
            let planned = throttle.attempts_in(SLICE);
            throttle.charge(planned, now);
            let done = if random.u8(..3) == 0 { random.u64(..=planned) } else { planned };
            throttle.refund(planned - done);
            made += done;
        }
        made as f64 / (now - start).as_secs_f64() / limit
    }

    #[test]
    fn the_limit_holds_at_any_scale_despite_late_wake_ups_and_cancelled_jobs() {
        for (seed, limit) in (0..).zip([3.0, 100.0, 12_345.0, 1e7, 1e12]) {
            let share = achieved(limit, seed);
            assert!((0.99..1.01).contains(&share), "{share} of {limit}");
        }
    }

    #[test]
    fn a_long_pause_earns_only_a_short_burst() {
        let mut throttle = Throttle::new(1000.0);
        let start = Instant::now();
        throttle.charge(100, start);
        assert_eq!(throttle.wait(start), Some(SLICE));

        let later = start + Duration::from_secs(3600);
        throttle.charge(350, later);
        assert_eq!(throttle.wait(later), Some(SLICE));
    }
}
