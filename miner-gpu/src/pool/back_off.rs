//! Decides how long to wait before a failed worker is restarted, and when to give it up.

use std::time::Duration;

/// A worker that mined this long before failing is restarted as if for the first time.
pub(super) const HEALTHY: Duration = Duration::from_secs(60);

/// The wait before each restart: it doubles from one second to a minute.
#[derive(Default)]
pub(super) struct BackOff {
    /// The failures in a row.
    pub failures: u32,
    /// Whether the device has ever finished a job. If so, it is never given up.
    pub has_worked: bool,
}

impl BackOff {
    /// A worker that has never finished a job is given up after this many starts, in two minutes.
    pub(super) const TRIES: u32 = 8;

    /// The wait after a worker that mined for `worked`, or `None` to give up.
    pub(super) fn after(&mut self, worked: Option<Duration>) -> Option<Duration> {
        if worked.is_some() {
            self.has_worked = true;
        }
        let was_healthy = worked.is_some_and(|time| time >= HEALTHY);
        self.failures = if was_healthy { 1 } else { self.failures.saturating_add(1) };
        if !self.has_worked && self.failures >= Self::TRIES {
            return None;
        }
        let doublings = (self.failures - 1).min(6);
        Some(Duration::from_secs((1 << doublings).min(60)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(worked: Option<Duration>, back_off: &mut BackOff) -> Vec<u64> {
        (0..9).map_while(|_| back_off.after(worked)).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn a_worker_that_never_worked_is_given_up() {
        assert_eq!(waits(None, &mut BackOff::default()), [1, 2, 4, 8, 16, 32, 60]);
    }

    #[test]
    fn one_that_has_worked_is_retried_for_ever_and_waits_little_after_a_healthy_run() {
        let mut back_off = BackOff::default();
        assert_eq!(
            waits(Some(Duration::from_secs(1)), &mut back_off),
            [1, 2, 4, 8, 16, 32, 60, 60, 60]
        );
        assert_eq!(waits(None, &mut back_off), [60; 9]);
        assert_eq!(back_off.after(Some(HEALTHY)), Some(Duration::from_secs(1)));
    }
}
