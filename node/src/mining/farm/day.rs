//! How many blocks the work of the last day should have found.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub(super) const HOUR_MS: u64 = 3_600_000;
const HOURS: u64 = 24;

/// The number, since 1970, of the first hour of the day that ends now.
pub(super) fn first_hour(now_ms: u64) -> u64 {
    (now_ms / HOUR_MS).saturating_sub(HOURS - 1)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Day {
    /// Those with any work, oldest first.
    pub(super) hours: VecDeque<Hour>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hour {
    pub(super) first_work_ms: u64,
    pub(super) expected: f64,
}

impl Hour {
    pub(super) fn number(&self) -> u64 {
        self.first_work_ms / HOUR_MS
    }
}

impl Day {
    /// Counts work that finds this many blocks on average.
    pub(super) fn count(&mut self, expected: f64, now_ms: u64) {
        match self.hours.back_mut() {
            Some(last) if last.number() >= now_ms / HOUR_MS => last.expected += expected,
            _ => {
                self.hours.retain(|hour| hour.number() >= first_hour(now_ms));
                self.hours.push_back(Hour { first_work_ms: now_ms, expected });
            }
        }
    }

    /// The present hour and the 23 before it.
    pub(super) fn as_of(&self, now_ms: u64) -> impl Iterator<Item = &Hour> {
        self.hours.iter().filter(move |hour| hour.number() >= first_hour(now_ms))
    }
}
