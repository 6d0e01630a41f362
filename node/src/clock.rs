//! The only place where the node reads the time of day.

use std::{
    sync::LazyLock,
    time::{Instant, SystemTime},
};

use zpu_p2p::sync::Now;

/// Milliseconds since 1970.
pub(crate) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

pub(crate) fn now() -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { steady_ms: START.elapsed().as_millis() as u64, unix_ms: unix_ms() }
}
