//! The rate of a long task, and the time that it has left.
//!
//! A task's first seconds say little about the rest: connections open, caches fill and requests
//! widen. So there is no estimate until the rate has been steady, and none once it stops being so.

use std::collections::VecDeque;

const SAMPLE_INTERVAL_MS: u64 = 500;
/// The stretches of time over which a rate is looked for, the best first. Work that comes in large
/// batches is steady only over a long one, and a short one forgets a slow start soonest.
const WINDOWS_MS: [u64; 4] = [60_000, 30_000, 15_000, 6000];
/// A window is cut into this many parts. It is steady if the busiest part did at most
/// [`MAX_SPREAD`] times as much as the idlest.
const PARTS: u64 = 3;
const MAX_SPREAD: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub(crate) per_second: f64,
    pub(crate) seconds_left: f64,
}

#[derive(Clone, Copy)]
struct Sample {
    at_ms: u64,
    done: u64,
}

#[derive(Default)]
pub(super) struct Estimator {
    /// Oldest first.
    samples: VecDeque<Sample>,
}

impl Estimator {
    /// Notes how much is done at this time. If that is less than before, it starts over.
    pub(super) fn record(&mut self, now_ms: u64, done: u64) {
        match self.samples.back() {
            Some(last) if done < last.done => self.samples.clear(),
            Some(last) if now_ms < last.at_ms + SAMPLE_INTERVAL_MS => return,
            _ => {}
        }
        self.samples.push_back(Sample { at_ms: now_ms, done });
        while self.samples.get(1).is_some_and(|second| second.at_ms + WINDOWS_MS[0] <= now_ms) {
            self.samples.pop_front();
        }
    }

    /// The steady rate, and how long it will take from `done` to `total`.
    pub(super) fn estimate(&self, done: u64, total: u64) -> Option<Estimate> {
        let per_second =
            WINDOWS_MS.into_iter().find_map(|window_ms| self.steady_rate(window_ms))?;
        Some(Estimate { per_second, seconds_left: total.saturating_sub(done) as f64 / per_second })
    }

    fn steady_rate(&self, window_ms: u64) -> Option<f64> {
        let last = self.samples.back()?;
        let start_ms = last.at_ms.checked_sub(window_ms)?;
        let first = self.sample_at(start_ms)?;
        let mut amounts = Vec::new();
        let mut done_before = first.done;
        for part in 1..=PARTS {
            let done = self.sample_at(start_ms + window_ms * part / PARTS)?.done;
            amounts.push(done - done_before);
            done_before = done;
        }
        let least = *amounts.iter().min()?;
        let most = *amounts.iter().max()?;
        if least == 0 || most > least.saturating_mul(MAX_SPREAD) {
            return None;
        }
        Some((last.done - first.done) as f64 * 1e3 / (last.at_ms - first.at_ms) as f64)
    }

    /// The latest sample that is not later than this.
    fn sample_at(&self, at_ms: u64) -> Option<&Sample> {
        self.samples.iter().rfind(|sample| sample.at_ms <= at_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOTAL: u64 = 1_000_000;

    /// The estimate in each second of a task that does `amount(second)` in that second.
    fn estimates(seconds: u64, amount: impl Fn(u64) -> u64) -> Vec<Option<Estimate>> {
        let mut estimator = Estimator::default();
        let mut done = 0;
        let mut all = Vec::new();
        for second in 0..seconds {
            estimator.record(second * 1000, done);
            all.push(estimator.estimate(done, TOTAL));
            done += amount(second);
        }
        assert!(estimator.samples.len() <= 62);
        all
    }

    #[test]
    fn a_slow_start_never_shows_in_the_time_left() {
        let all = estimates(100, |second| if second < 4 { 3 } else { 8000 });
        assert!(all[..6].iter().all(Option::is_none));
        assert!(all[10..].iter().all(Option::is_some));
        assert!(all.iter().flatten().all(|estimate| estimate.seconds_left < 160.0));
        let left = (TOTAL - 4 * 3 - 95 * 8000) as f64 / 8000.0;
        assert_eq!(all[99], Some(Estimate { per_second: 8000.0, seconds_left: left }));
    }

    #[test]
    fn work_in_large_batches_gets_an_estimate_and_work_that_has_stopped_loses_it() {
        let all = estimates(120, |second| if second % 6 == 0 && second < 90 { 6000 } else { 0 });
        assert!(all[60..90].iter().all(|estimate| estimate.is_some_and(|it| it.per_second == 1e3)));
        assert!(all[105..].iter().all(Option::is_none));
    }
}
