//! Measures a worker's speed.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// The time over which a rate is shown.
const WINDOW: Duration = Duration::from_secs(10);

/// Finished jobs are merged into spans this long, which bounds their number.
const SPAN_LENGTH: Duration = Duration::from_millis(250);

/// The attempts that a worker finished lately.
#[derive(Default)]
pub(super) struct Meter {
    spans: VecDeque<Span>,
}

struct Span {
    began: Instant,
    ended: Instant,
    attempts: u64,
}

impl Meter {
    pub(super) fn record(&mut self, began: Instant, ended: Instant, attempts: u64) {
        match self.spans.back_mut() {
            Some(last) if ended - last.began < SPAN_LENGTH => {
                last.ended = ended;
                last.attempts += attempts;
            }
            _ => self.spans.push_back(Span { began, ended, attempts }),
        }
        self.spans.retain(|span| ended - span.ended < WINDOW);
    }

    pub(super) fn per_second(&self) -> f64 {
        let Some(first) = self.spans.front() else { return 0.0 };
        let last = self.spans.back().unwrap_or(first);
        let attempts: u64 = self.spans.iter().map(|span| span.attempts).sum();
        attempts as f64 / (last.ended - first.began).as_secs_f64().max(1e-6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_covers_only_the_window() {
        let mut meter = Meter::default();
        let start = Instant::now();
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
        assert!(meter.spans.len() < 50);
    }
}
