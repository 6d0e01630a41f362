//! A day of blocks, found and expected.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::earnings::{Paid, RECENT};
use crate::ledger::Snapshot;

const HOUR_MS: u64 = 3_600_000;
const HOURS: u64 = 24;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Takings {
    /// Those with any work, oldest first.
    hours: VecDeque<Hour>,
    /// The latest blocks with their hours. Their fates may still change.
    recent: VecDeque<(u64, Paid)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Hour {
    first_work_ms: u64,
    expected: f64,
    blocks: u64,
    /// This and `earned` are of the blocks that are no longer recent.
    orphaned: u64,
    earned: u64,
}

impl Hour {
    fn number(&self) -> u64 {
        self.first_work_ms / HOUR_MS
    }

    fn settle(&mut self, paid: &Paid, snapshot: &Snapshot) {
        if paid.is_kept(snapshot) {
            self.earned = self.earned.saturating_add(paid.amount);
        } else {
            self.orphaned += 1;
        }
    }
}

impl Takings {
    pub(super) fn is_empty(&self) -> bool {
        self.hours.is_empty()
    }

    pub(crate) fn last_block(&self) -> Option<zpu_consensus::Hash> {
        self.recent.back().map(|(_, paid)| paid.hash)
    }

    fn present_hour(&mut self, now_ms: u64) -> &mut Hour {
        if self.hours.back().is_none_or(|last| last.number() < now_ms / HOUR_MS) {
            self.hours.retain(|hour| hour.number() + HOURS > now_ms / HOUR_MS);
            self.hours.push_back(Hour { first_work_ms: now_ms, ..Hour::default() });
        }
        self.hours.back_mut().expect("there was one, or one was added")
    }

    pub(crate) fn count_attempts(&mut self, attempts: u64, difficulty: u64, now_ms: u64) {
        self.present_hour(now_ms).expected += attempts as f64 / difficulty as f64;
    }

    pub(crate) fn count_block(&mut self, paid: Paid, snapshot: &Snapshot, now_ms: u64) {
        let hour = self.present_hour(now_ms);
        hour.blocks += 1;
        let number = hour.number();
        self.recent.push_back((number, paid));
        if self.recent.len() > RECENT
            && let Some((number, oldest)) = self.recent.pop_front()
            && let Some(hour) = self.hours.iter_mut().find(|hour| hour.number() == number)
        {
            hour.settle(&oldest, snapshot);
        }
    }

    /// The present hour and the 23 before it.
    pub(crate) fn report(&self, snapshot: &Snapshot, now_ms: u64) -> zpu_api::Farm {
        let mut farm = zpu_api::Farm { since_ms: now_ms, ..Default::default() };
        for hour in self.hours.iter().filter(|hour| hour.number() + HOURS > now_ms / HOUR_MS) {
            let mut hour = hour.clone();
            for (number, paid) in &self.recent {
                if *number == hour.number() {
                    hour.settle(paid, snapshot);
                }
            }
            farm.since_ms = farm.since_ms.min(hour.first_work_ms);
            farm.expected_blocks += hour.expected;
            farm.blocks += hour.blocks;
            farm.orphaned += hour.orphaned;
            farm.earned += u128::from(hour.earned);
        }
        farm.luck = (farm.expected_blocks > 0.0).then(|| farm.blocks as f64 / farm.expected_blocks);
        farm
    }
}
