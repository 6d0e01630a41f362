//! The only place where the node reads the time of day.

use std::{sync::LazyLock, time::Instant};

use zpu_p2p::sync::Now;
pub(crate) use zpu_support::time::unix_ms;

/// The time of day, and the time since the first call.
pub(crate) fn now() -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { steady_ms: START.elapsed().as_millis() as u64, unix_ms: unix_ms() }
}
