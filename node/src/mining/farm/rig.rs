//! One rig's record, and the rate that its shares prove.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use zpu_consensus::Address;

const MINUTE_MS: u64 = 60_000;
/// With a share every two seconds, chance moves a rate over this long by 3%.
const RATE_MINUTES: u64 = 30;
const HISTORY_MINUTES: u64 = 60;
/// Chance makes a gap of this many intervals between shares once in three million.
const SILENT_INTERVALS: u64 = 15;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RigId {
    pub(crate) name: String,
    pub(crate) address: Address,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Rig {
    pub(crate) shares: u64,
    pub(crate) stale: u64,
    pub(crate) invalid: u64,
    pub(crate) blocks: u64,
    pub(crate) last_seen_ms: u64,
    /// The number of each minute since 1970, and the attempts proved in it.
    minutes: VecDeque<(u64, f64)>,
    #[serde(skip)]
    connections: usize,
    #[serde(skip)]
    silent_from_ms: u64,
    #[serde(skip)]
    run: Option<Run>,
}

/// The shares since the last silence.
#[derive(Clone, Copy)]
struct Run {
    first_share_ms: u64,
    /// Those of the later shares.
    attempts: f64,
}

impl Rig {
    pub(crate) fn connect(&mut self, interval_ms: u64, now_ms: u64) {
        if now_ms >= self.silent_from_ms {
            self.run = None;
        }
        self.connections += 1;
        self.see(interval_ms, now_ms);
    }

    pub(crate) fn disconnect(&mut self) {
        self.connections = self.connections.saturating_sub(1);
    }

    fn see(&mut self, interval_ms: u64, now_ms: u64) {
        self.last_seen_ms = now_ms;
        self.silent_from_ms = now_ms + SILENT_INTERVALS * interval_ms;
    }

    /// Counts a valid share, of which one is due every `interval_ms`.
    pub(crate) fn credit(&mut self, difficulty: u64, interval_ms: u64, now_ms: u64) {
        let attempts = difficulty as f64;
        let minute = now_ms / MINUTE_MS;
        self.run = Some(match self.run.filter(|_| now_ms < self.silent_from_ms) {
            Some(run) => Run { attempts: run.attempts + attempts, ..run },
            None => Run { first_share_ms: now_ms, attempts: 0.0 },
        });
        match self.minutes.back_mut() {
            Some((last, sum)) if *last >= minute => *sum += attempts,
            _ => {
                self.minutes.retain(|(old, _)| minute.saturating_sub(*old) <= HISTORY_MINUTES);
                self.minutes.push_back((minute, attempts));
            }
        }
        self.shares += 1;
        self.see(interval_ms, now_ms);
    }

    pub(crate) fn attempts_per_s(&self, now_ms: u64) -> f64 {
        let is_working = self.connections > 0 && now_ms < self.silent_from_ms;
        let Some(run) = self.run.filter(|_| is_working) else { return 0.0 };
        let first_minute = (now_ms / MINUTE_MS).saturating_sub(RATE_MINUTES);
        let (attempts, since_ms) = if run.first_share_ms < first_minute * MINUTE_MS {
            let recent = self.minutes.iter().filter(|(minute, _)| *minute >= first_minute);
            (recent.map(|(_, attempts)| attempts).sum(), first_minute * MINUTE_MS)
        } else {
            (run.attempts, run.first_share_ms)
        };
        attempts * 1e3 / now_ms.saturating_sub(since_ms).max(1000) as f64
    }

    /// The least important rig is the first to be forgotten.
    pub(super) fn importance(&self) -> impl Ord {
        (self.connections > 0, self.shares > 0, self.last_seen_ms)
    }

    pub(super) fn report(&self, id: &RigId, now_ms: u64) -> zpu_api::Rig {
        let mut history = vec![0; HISTORY_MINUTES as usize];
        let first_minute = (now_ms / MINUTE_MS).saturating_sub(HISTORY_MINUTES);
        for (minute, attempts) in &self.minutes {
            let place = minute.checked_sub(first_minute);
            if let Some(rate) = place.and_then(|place| history.get_mut(place as usize)) {
                *rate = (attempts / 60.0).round() as u64;
            }
        }
        let connected = self.connections > 0;
        zpu_api::Rig {
            name: id.name.clone(),
            address: id.address,
            connected,
            silent: connected && now_ms >= self.silent_from_ms,
            attempts_per_s: self.attempts_per_s(now_ms),
            history,
            shares: self.shares,
            stale: self.stale,
            invalid: self.invalid,
            blocks: self.blocks,
            last_seen_ms: self.last_seen_ms,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_rig_has_no_rate_and_its_silence_does_not_count_against_it_later() {
        let id = RigId { name: "a".into(), address: Default::default() };
        let mut rig = Rig::default();
        let start = 1000 * MINUTE_MS;
        rig.connect(2000, start);
        for share in 1..=60 {
            rig.credit(200, 2000, start + share * 2000);
        }
        assert_eq!(rig.attempts_per_s(start + 2 * MINUTE_MS), 100.0);

        let report = rig.report(&id, start + 3 * MINUTE_MS);
        assert_eq!((report.silent, report.attempts_per_s), (true, 0.0));
        assert_eq!(report.history[56..], [0, 97, 100, 3]);

        for share in 0..=30 {
            rig.credit(600, 2000, start + 9 * MINUTE_MS + share * 2000);
        }
        assert_eq!(rig.attempts_per_s(start + 10 * MINUTE_MS), 300.0);
    }
}
