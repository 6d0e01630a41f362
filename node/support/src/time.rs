//! The time of day, and lengths of time as people read them.

use std::time::SystemTime;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Milliseconds since 1970, or 0 if the clock is set to an earlier time.
pub fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// A length of time such as `90 s`, `5 min`, `3 h 20 min` or `4 days`. A negative one is `0 s`.
pub fn format_duration(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    if seconds < 2 * MINUTE {
        format!("{seconds} s")
    } else if seconds < 2 * HOUR {
        format!("{} min", seconds / MINUTE)
    } else if seconds < 2 * DAY {
        format!("{} h {} min", seconds / HOUR, seconds % HOUR / MINUTE)
    } else {
        format!("{} days", seconds / DAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_used_from_two_of_it() {
        for (seconds, text) in [
            (-3.0, "0 s"),
            (119.4, "119 s"),
            (120.0, "2 min"),
            (7199.0, "119 min"),
            (7260.0, "2 h 1 min"),
            (172_800.0, "2 days"),
        ] {
            assert_eq!(format_duration(seconds), text);
        }
    }
}
