//! The time of day, for bans and for comparing clocks with peers.

use std::time::SystemTime;

/// Milliseconds since 1970.
pub(super) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}
