//! How many requests to have open, and when to repeat one.
//!
//! Too many open requests would all time out on a slow link, and too few would leave a fast one
//! idle.

use super::stop::StopReason;

/// Requests and checks under way. Each holds 2.5 MB at most.
pub(super) const MAX_FETCHES: usize = 6;
/// Answers this quick are held up by round trips, and not by the link.
const QUICK_MS: u64 = 1000;
/// The first missing body may be asked of another peer after half of the time that the last answer
/// took, but within these bounds.
const MIN_PATIENCE_MS: u64 = 2000;
const MAX_PATIENCE_MS: u64 = 10_000;
/// The wait before a request is repeated doubles from the first to the last.
const FIRST_RETRY_MS: u64 = 250;
const LAST_RETRY_MS: u64 = 4000;
/// Each failure adds to a peer's score, and the peer is given up at this score.
const GIVE_UP_SCORE: u32 = 12;
const BUSY_SCORE: u32 = 1;
const UNANSWERED_SCORE: u32 = 4;

/// The number of open requests for bodies. It starts at one, widens while that brings more, and
/// halves at a time-out.
pub(super) struct Window {
    pub(super) size: usize,
    /// In bytes a second, over all open requests.
    best_rate: u64,
    last_duration_ms: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: 1, best_rate: 0, last_duration_ms: 0 }
    }
}

impl Window {
    /// An answer has come, while `open` requests shared the link.
    pub(super) fn answered(&mut self, bytes: u64, duration_ms: u64, open: usize) {
        let rate = bytes * 1000 * open as u64 / duration_ms.max(1);
        if duration_ms < QUICK_MS || rate > self.best_rate + self.best_rate / 4 {
            self.size = MAX_FETCHES.min(self.size + 1);
        }
        self.best_rate = self.best_rate.max(rate);
        self.last_duration_ms = duration_ms;
    }

    pub(super) fn timed_out(&mut self) {
        self.size = self.size.div_ceil(2);
        self.best_rate /= 2;
    }

    pub(super) fn patience_ms(&self) -> u64 {
        (self.last_duration_ms / 2).clamp(MIN_PATIENCE_MS, MAX_PATIENCE_MS)
    }
}

/// A peer's failures since its last answer.
#[derive(Default)]
pub(super) struct Retries {
    score: u32,
    not_before_ms: u64,
}

impl Retries {
    /// Whether the pause after the last failure is over.
    pub(super) fn is_due(&self, now_ms: u64) -> bool {
        now_ms >= self.not_before_ms
    }

    /// Notes a failure, and gives it back unless the request is worth repeating.
    pub(super) fn note(&mut self, failure: StopReason, now_ms: u64) -> Result<(), StopReason> {
        self.not_before_ms = now_ms + LAST_RETRY_MS.min(FIRST_RETRY_MS << self.score);
        self.score += match failure {
            StopReason::Busy => BUSY_SCORE,
            StopReason::Unanswered(_) => UNANSWERED_SCORE,
            _ => GIVE_UP_SCORE,
        };
        self.score = self.score.min(GIVE_UP_SCORE);
        if self.score < GIVE_UP_SCORE { Ok(()) } else { Err(failure) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::RequestError;

    /// The window after 20 answers of a megabyte, on a link of this rate and round trip.
    fn settled(bytes_per_ms: u64, round_trip_ms: u64) -> Window {
        let mut window = Window::default();
        for _ in 0..20 {
            let alone_ms = 1_000_000 / bytes_per_ms;
            let duration_ms = (alone_ms + round_trip_ms).max(alone_ms * window.size as u64);
            window.answered(1_000_000, duration_ms, window.size);
        }
        window
    }

    #[test]
    fn the_window_widens_only_while_that_brings_more_and_halves_at_a_time_out() {
        assert_eq!(settled(125, 600).size, 2);
        assert!(settled(1000, 3000).size >= 4);
        let mut fast = settled(100_000, 20);
        assert_eq!(fast.size, MAX_FETCHES);
        fast.timed_out();
        assert_eq!(fast.size, MAX_FETCHES / 2);
    }

    #[test]
    fn a_busy_peer_is_asked_again_more_often_than_a_silent_one_and_a_wrong_one_never() {
        let repeats = |failure: fn() -> StopReason| {
            let mut retries = Retries::default();
            (0..100).take_while(|_| retries.note(failure(), 0).is_ok()).count()
        };
        assert_eq!(repeats(|| StopReason::Busy), 11);
        assert_eq!(repeats(|| StopReason::Unanswered(RequestError::Timeout)), 2);
        assert_eq!(repeats(|| StopReason::Withheld), 0);
    }
}
