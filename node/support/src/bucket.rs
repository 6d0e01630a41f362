//! The token bucket behind every rate limit. It is told the time, so that it can run in virtual time.

use std::{
    net::{IpAddr, Ipv6Addr},
    time::Instant,
};

/// The first 64 bits of an IPv6 address.
const SUBNET_64_MASK: u128 = u128::MAX << 64;

/// What may still be spent.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    burst: f64,
    per_second: f64,
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    /// A full bucket of `burst` tokens, which gains `per_second`.
    pub fn full(burst: u32, per_second: u32, now: Instant) -> Self {
        let burst = burst.into();
        Self { burst, per_second: per_second.into(), tokens: burst, filled_at: now }
    }

    /// Takes `cost` tokens if there are that many.
    pub fn take(&mut self, cost: usize, now: Instant) -> bool {
        let refill = (now - self.filled_at).as_secs_f64() * self.per_second;
        self.tokens = (self.tokens + refill).min(self.burst);
        self.filled_at = now;
        let enough = self.tokens >= cost as f64;
        if enough {
            self.tokens -= cost as f64;
        }
        enough
    }
}

/// Who counts as one client: an IPv6 host has a whole /64.
pub fn client_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() & SUBNET_64_MASK).into(),
        ip => ip,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_allows_a_burst_then_the_rate_and_saves_no_more_than_a_burst() {
        let start = Instant::now();
        let mut bucket = Bucket::full(10, 2, start);
        let mut granted = |seconds| {
            (0..100).filter(|_| bucket.take(1, start + Duration::from_secs(seconds))).count()
        };
        assert_eq!([granted(0), granted(2), granted(1000)], [10, 4, 10]);
    }
}
