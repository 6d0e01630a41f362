//! The difficulty of one connection's shares, which follows the rig's rate so that a share comes about
//! once in each interval. Callers give it the time.

/// The difficulty of a new connection: half a second of one card.
const FIRST: u64 = 1 << 22;
const LEAST: u64 = 64;
/// When shares are overdue, the difficulty is divided by this.
const EASING_FACTOR: u64 = 8;
/// Until the first share comes, they are overdue after this long, and so at each second's job.
const FIRST_SHARE_OVERDUE_MS: u64 = 900;
/// Later they are overdue after this many intervals. Chance makes such a gap once in 3,000 shares.
const OVERDUE_INTERVALS: u64 = 8;
/// The difficulty is set anew after this many shares, or after [`STEADY_INTERVALS`].
const STEADY_SHARES: u32 = 30;
const STEADY_INTERVALS: u64 = 45;
/// This many shares are enough if they came over [`FLOOD_FACTOR`] times as fast as they should.
const QUICK_SHARES: u32 = 8;
const FLOOD_FACTOR: u64 = 3;

pub(super) struct Difficulty {
    value: u64,
    /// A share has come since the connection began, or since shares were last overdue.
    has_had_share: bool,
    /// When the counting of `shares` and `attempts` began.
    since_ms: u64,
    last_share_ms: u64,
    shares: u32,
    attempts: f64,
}

impl Difficulty {
    pub(super) fn new(now_ms: u64) -> Self {
        Self::awaiting_first_share(FIRST, now_ms)
    }

    fn awaiting_first_share(value: u64, now_ms: u64) -> Self {
        Self {
            value: value.max(LEAST),
            has_had_share: false,
            since_ms: now_ms,
            last_share_ms: now_ms,
            shares: 0,
            attempts: 0.0,
        }
    }

    /// Starts counting afresh, for a rig that is sending shares.
    fn restart_at(&mut self, value: u64, now_ms: u64) {
        *self = Self { has_had_share: true, ..Self::awaiting_first_share(value, now_ms) };
    }

    pub(super) fn value(&self) -> u64 {
        self.value
    }

    /// Counts a share of a job that had this difficulty. Says whether the rig needs a harder job now.
    pub(super) fn count(&mut self, difficulty: u64, interval_ms: u64, now_ms: u64) -> bool {
        // The rig may have been starting until now.
        if !self.has_had_share {
            self.restart_at(self.value, now_ms);
            return false;
        }
        self.shares += 1;
        self.attempts += difficulty as f64;
        self.last_share_ms = now_ms;
        let is_flood = self.shares >= QUICK_SHARES
            && self.fitting(interval_ms, now_ms) / FLOOD_FACTOR > self.value;
        if is_flood || self.shares >= STEADY_SHARES {
            self.restart_at(self.fitting(interval_ms, now_ms), now_ms);
        }
        is_flood
    }

    /// Eases it if shares are overdue.
    pub(super) fn review(&mut self, interval_ms: u64, now_ms: u64) {
        let silence_ms = now_ms - self.last_share_ms;
        let is_overdue = if self.has_had_share {
            silence_ms >= OVERDUE_INTERVALS * interval_ms
        } else {
            silence_ms >= FIRST_SHARE_OVERDUE_MS
        };
        if is_overdue {
            *self = Self::awaiting_first_share(self.value / EASING_FACTOR, now_ms);
        } else if now_ms - self.since_ms >= STEADY_INTERVALS * interval_ms {
            self.restart_at(self.fitting(interval_ms, now_ms), now_ms);
        }
    }

    /// The difficulty at which the counted attempts would have made one share in each interval.
    fn fitting(&self, interval_ms: u64, now_ms: u64) -> u64 {
        // Shares that a link has held back come in a bunch.
        let span_ms = (now_ms - self.since_ms).max(100);
        (self.attempts * interval_ms as f64 / span_ms as f64) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mining::farm::Rig;

    const INTERVAL_MS: u64 = 2000;

    /// A rig that starts after `idle_ms`, and finds shares by chance. Gives how long the difficulty took
    /// to come near its rate, its shares, and the rate that the node infers after half an hour.
    fn mine(rate: f64, idle_ms: u64, seed: u64) -> (u64, u64, f64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut difficulty = Difficulty::new(0);
        let mut rig = Rig::default();
        let mut near_ms = u64::MAX;
        let end_ms = idle_ms + 1_860_000;
        rig.connect(INTERVAL_MS, 0);
        let mut job = difficulty.value();
        for now_ms in (0..end_ms).step_by(10) {
            if now_ms % 1000 == 0 {
                difficulty.review(INTERVAL_MS, now_ms);
                job = difficulty.value();
            }
            if now_ms >= idle_ms && random.f64() < rate * 0.01 / job as f64 {
                rig.count_share(job, INTERVAL_MS, now_ms);
                if difficulty.count(job, INTERVAL_MS, now_ms) {
                    job = difficulty.value();
                }
            }
            if now_ms >= idle_ms && (0.4..10.0).contains(&(job as f64 / rate)) {
                near_ms = near_ms.min(now_ms - idle_ms);
            }
        }
        (near_ms, rig.shares, rig.attempts_per_s(end_ms))
    }

    #[test]
    fn it_settles_within_seconds_and_shares_prove_the_rate_from_one_core_to_a_hundred_cards() {
        for (rate, seed) in [800.0, 3e4, 1e6, 1.4e7, 1.4e9].into_iter().zip(1..) {
            for idle_ms in [0, 60_000] {
                let (near_ms, shares, inferred) = mine(rate, idle_ms, seed + idle_ms);
                assert!(near_ms < 10_000, "{rate}/s took {near_ms} ms");
                assert!((800..1200).contains(&shares), "{rate}/s sent {shares} shares");
                assert!((inferred / rate - 1.0).abs() < 0.1, "{rate}/s was taken for {inferred}");
            }
        }
    }

    #[test]
    fn it_follows_a_rig_that_loses_most_of_its_cards() {
        let mut difficulty = Difficulty::new(0);
        difficulty.count(FIRST, INTERVAL_MS, 0);
        for second in 1..=18 {
            difficulty.review(INTERVAL_MS, second * 1000);
        }
        assert_eq!(difficulty.value(), FIRST / EASING_FACTOR.pow(3));
    }
}
