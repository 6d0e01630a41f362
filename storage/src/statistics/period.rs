//! The spans of time that the statistics cover.

pub(super) const MINUTE_MS: u64 = 60_000;
const HOUR_MS: u64 = 60 * MINUTE_MS;
const DAY_MS: u64 = 24 * HOUR_MS;
/// All time is divided into this many steps, or fewer if they would be shorter than a minute.
const STEPS_OF_ALL_TIME: u64 = 300;

/// A span of time that ends with the step that holds the last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// 60 steps of a minute.
    Hour,
    /// 288 steps of 5 minutes.
    Day,
    /// 168 steps of an hour.
    Week,
    /// 180 steps of 4 hours.
    Month,
    /// From the first block on.
    All,
}

/// Equal steps of whole minutes.
#[derive(Clone, Copy)]
pub(super) struct Steps {
    pub(super) start_ms: u64,
    pub(super) step_ms: u64,
    pub(super) count: u64,
}

impl Period {
    /// Every period, each at the index that its number gives.
    pub const ALL: [Self; 5] = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::All];

    /// Its steps on a chain whose first and last blocks have these timestamps.
    pub(super) fn steps(self, first_ms: u64, last_ms: u64) -> Steps {
        let (length_ms, step_ms) = match self {
            Self::Hour => (HOUR_MS, MINUTE_MS),
            Self::Day => (DAY_MS, 5 * MINUTE_MS),
            Self::Week => (7 * DAY_MS, HOUR_MS),
            Self::Month => (30 * DAY_MS, 4 * HOUR_MS),
            Self::All => {
                let first_minute = first_ms / MINUTE_MS;
                let minutes = last_ms / MINUTE_MS - first_minute + 1;
                let step = minutes.div_ceil(STEPS_OF_ALL_TIME);
                return Steps {
                    start_ms: first_minute * MINUTE_MS,
                    step_ms: step * MINUTE_MS,
                    count: minutes.div_ceil(step),
                };
            }
        };
        let end_ms = (last_ms / step_ms + 1) * step_ms;
        let start_ms = end_ms.saturating_sub(length_ms);
        Steps { start_ms, step_ms, count: (end_ms - start_ms) / step_ms }
    }
}
