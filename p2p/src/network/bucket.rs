//! Token buckets.

use std::time::Instant;

use crate::limits::{BLOCK_RATE, EXCESS_RATE, REQUEST_RATE, Rate, TRANSACTION_RATE};

/// What one peer may still send.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    pub(super) requests: Bucket,
    pub(super) blocks: Bucket,
    pub(super) transactions: Bucket,
    pub(super) excess: Bucket,
}

impl Allowance {
    pub(super) fn full(now: Instant) -> Self {
        let [requests, blocks, transactions, excess] =
            [REQUEST_RATE, BLOCK_RATE, TRANSACTION_RATE, EXCESS_RATE]
                .map(|it| Bucket::full(it, now));
        Self { requests, blocks, transactions, excess }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bucket {
    rate: Rate,
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    fn full(rate: Rate, now: Instant) -> Self {
        Self { rate, tokens: rate.burst.into(), filled_at: now }
    }

    /// Takes `cost` tokens if there are that many.
    pub(super) fn take(&mut self, cost: usize, now: Instant) -> bool {
        let refill = (now - self.filled_at).as_secs_f64() * f64::from(self.rate.per_second);
        self.tokens = (self.tokens + refill).min(self.rate.burst.into());
        self.filled_at = now;
        let enough = self.tokens >= cost as f64;
        if enough {
            self.tokens -= cost as f64;
        }
        enough
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_allows_a_burst_then_the_rate_and_saves_no_more_than_a_burst() {
        let start = Instant::now();
        let mut bucket = Bucket::full(Rate { burst: 10, per_second: 2 }, start);
        let mut granted = |seconds| {
            (0..100).filter(|_| bucket.take(1, start + Duration::from_secs(seconds))).count()
        };
        assert_eq!([granted(0), granted(2), granted(1000)], [10, 4, 10]);
    }
}
