//! One rig's record: its state, and the rate that its work shows.

use std::{collections::VecDeque, net::IpAddr};

use serde::{Deserialize, Serialize};
use zpu_api::{RigProtocol, RigState};
use zpu_consensus::{Address, Hash};

const MINUTE_MS: u64 = 60_000;
const DAY_MS: u64 = 24 * 60 * MINUTE_MS;
/// A rig's rate is taken over this long. With a share every two seconds, chance then moves it by 3%.
const RATE_MINUTES: u64 = 30;
const HISTORY_MINUTES: u64 = 60;
/// A rig is silent after this many intervals without a share. Chance makes such a gap once in three
/// million shares.
const SILENT_INTERVALS: u64 = 15;
/// A rig gets at least this long to show work before it counts as silent.
const GRACE_MS: u64 = 30_000;
/// A rig on HTTP asks for work every second. It counts as connected for this long after.
const REQUEST_LIFETIME_MS: u64 = 5000;
const RETIRED_AFTER_MS: u64 = DAY_MS;
/// A rig that has worked is forgotten after this long. Any other is as soon as it is retired.
const FORGOTTEN_AFTER_MS: u64 = 30 * DAY_MS;

/// Whether the node has work for its rigs. A rig is not blamed for a time in which it has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WorkSupply {
    Available,
    Lacking,
}

impl WorkSupply {
    /// There is work, unless there is a reason why not.
    pub(crate) fn unless(no_work: Option<&str>) -> Self {
        if no_work.is_some() { Self::Lacking } else { Self::Available }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RigId {
    pub(super) name: String,
    pub(super) address: Address,
    /// Tells apart the rigs that have given one name and address at once. The first has 0.
    #[serde(default)]
    pub(super) namesake: u32,
}

impl RigId {
    /// Its name as people see it.
    pub(crate) fn label(&self) -> String {
        match self.namesake {
            0 => self.name.clone(),
            number => format!("{} ({})", self.name, u64::from(number) + 1),
        }
    }

    pub(crate) fn address(&self) -> Address {
        self.address
    }

    /// Its `id` in the API.
    pub(super) fn key(&self) -> String {
        let parts = [&self.address.0[..], &self.namesake.to_le_bytes(), self.name.as_bytes()];
        hex::encode(&Hash::tagged("zpu/rig/", &parts).0[..8])
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rig {
    pub(crate) shares: u64,
    pub(crate) stale: u64,
    pub(crate) invalid: u64,
    /// When the record was made.
    pub(super) listed_ms: u64,
    pub(super) last_seen_ms: u64,
    pub(super) protocol: RigProtocol,
    pub(super) from: Option<IpAddr>,
    /// How long the node has run without it.
    absent_ms: u64,
    /// The number of each minute since 1970, and the attempts made in it.
    minutes: VecDeque<(u64, f64)>,
    #[serde(skip)]
    pub(super) session: Option<String>,
    /// It asks for work over HTTP, and does not say how much it does.
    #[serde(skip)]
    pub(super) is_unmeasured: bool,
    #[serde(skip)]
    connections: usize,
    /// When its last connection ended, or its last request stops counting as one.
    #[serde(skip)]
    left_ms: u64,
    /// From this time on it counts as silent, unless it shows work before.
    #[serde(skip)]
    silent_from_ms: u64,
    #[serde(skip)]
    run: Option<Run>,
}

/// The work since the last silence.
#[derive(Clone, Copy)]
struct Run {
    first_work_ms: u64,
    /// The attempts after the first work. How long that one took is not known.
    attempts: f64,
}

impl Rig {
    pub(super) fn new(now_ms: u64) -> Self {
        Self { listed_ms: now_ms, last_seen_ms: now_ms, ..Self::default() }
    }

    pub(super) fn is_connected(&self, now_ms: u64) -> bool {
        self.connections > 0 || now_ms < self.left_ms
    }

    /// A rig that only reconnects gets no more time to show work.
    fn arrive(&mut self, grace_ms: u64, now_ms: u64) {
        let has_been_away = self.connections == 0 && now_ms >= self.left_ms + GRACE_MS;
        if has_been_away {
            self.run = None;
            self.silent_from_ms = now_ms + grace_ms;
        }
        self.last_seen_ms = now_ms;
        self.absent_ms = 0;
    }

    /// Notes a Stratum connection, on which a share is due every `interval_ms`.
    pub(crate) fn connect(&mut self, interval_ms: u64, now_ms: u64) {
        self.arrive(SILENT_INTERVALS * interval_ms, now_ms);
        self.connections += 1;
        self.is_unmeasured = false;
    }

    pub(crate) fn disconnect(&mut self, now_ms: u64) {
        self.connections = self.connections.saturating_sub(1);
        self.left_ms = now_ms;
    }

    /// Notes a request over HTTP, with the attempts since the last if the rig reports them.
    pub(super) fn count_request(&mut self, attempts: Option<u64>, now_ms: u64) {
        self.arrive(GRACE_MS, now_ms);
        self.left_ms = now_ms + REQUEST_LIFETIME_MS;
        self.is_unmeasured = attempts.is_none();
        if attempts != Some(0) {
            self.count_work(attempts.unwrap_or(0), GRACE_MS, now_ms);
        }
    }

    /// Counts a valid share, of which one is due every `interval_ms`.
    pub(crate) fn count_share(&mut self, difficulty: u64, interval_ms: u64, now_ms: u64) {
        self.shares += 1;
        self.count_work(difficulty, SILENT_INTERVALS * interval_ms, now_ms);
    }

    fn count_work(&mut self, attempts: u64, grace_ms: u64, now_ms: u64) {
        let attempts = attempts as f64;
        let minute = now_ms / MINUTE_MS;
        let was_silent = now_ms >= self.silent_from_ms;
        match &mut self.run {
            Some(run) if !was_silent => run.attempts += attempts,
            _ => self.run = Some(Run { first_work_ms: now_ms, attempts: 0.0 }),
        }
        match self.minutes.back_mut() {
            Some((last, sum)) if *last >= minute => *sum += attempts,
            _ => {
                self.minutes.retain(|(old, _)| minute.saturating_sub(*old) <= HISTORY_MINUTES);
                self.minutes.push_back((minute, attempts));
            }
        }
        self.last_seen_ms = now_ms;
        self.silent_from_ms = now_ms + grace_ms;
    }

    /// Counts time in which the node has run.
    pub(super) fn pass_time(&mut self, elapsed_ms: u64, supply: WorkSupply, now_ms: u64) {
        if !self.is_connected(now_ms) {
            self.absent_ms = self.absent_ms.saturating_add(elapsed_ms);
        }
        if supply == WorkSupply::Lacking {
            self.run = None;
            self.silent_from_ms = now_ms + GRACE_MS;
        }
    }

    fn has_worked(&self) -> bool {
        self.shares > 0 || !self.minutes.is_empty()
    }

    pub(super) fn has_aged_out(&self) -> bool {
        let limit_ms = if self.has_worked() { FORGOTTEN_AFTER_MS } else { RETIRED_AFTER_MS };
        self.absent_ms >= limit_ms
    }

    /// The least important rig is the first to be forgotten.
    pub(super) fn importance(&self, now_ms: u64) -> impl Ord {
        (self.is_connected(now_ms), self.has_worked(), self.last_seen_ms)
    }

    pub(super) fn state(&self, supply: WorkSupply, now_ms: u64) -> RigState {
        if !self.is_connected(now_ms) {
            if self.absent_ms >= RETIRED_AFTER_MS { RigState::Retired } else { RigState::Offline }
        } else if supply == WorkSupply::Lacking {
            RigState::NoWork
        } else if now_ms >= self.silent_from_ms {
            RigState::Silent
        } else if self.run.is_none() {
            RigState::Starting
        } else {
            RigState::Mining
        }
    }

    /// Its rate since its last silence, over half an hour at most.
    pub(crate) fn attempts_per_s(&self, now_ms: u64) -> f64 {
        let Some(run) = self.run else { return 0.0 };
        let first_minute = (now_ms / MINUTE_MS).saturating_sub(RATE_MINUTES);
        let (attempts, since_ms) = if run.first_work_ms < first_minute * MINUTE_MS {
            let recent = self.minutes.iter().filter(|(minute, _)| *minute >= first_minute);
            (recent.map(|(_, attempts)| attempts).sum(), first_minute * MINUTE_MS)
        } else {
            (run.attempts, run.first_work_ms)
        };
        attempts * 1e3 / now_ms.saturating_sub(since_ms).max(1000) as f64
    }

    /// Its rate in each whole minute of the last hour, oldest first.
    pub(super) fn history(&self, now_ms: u64) -> Vec<u64> {
        let mut history = vec![0; HISTORY_MINUTES as usize];
        let first_minute = (now_ms / MINUTE_MS).saturating_sub(HISTORY_MINUTES);
        for (minute, attempts) in &self.minutes {
            let place = minute.checked_sub(first_minute);
            if let Some(rate) = place.and_then(|place| history.get_mut(place as usize)) {
                *rate = (attempts / 60.0).round() as u64;
            }
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1000 * MINUTE_MS;

    #[test]
    fn a_silence_does_not_count_against_a_rig_later() {
        let mut rig = Rig::new(START);
        rig.connect(2000, START);
        for share in 1..=60 {
            rig.count_share(200, 2000, START + share * 2000);
        }
        assert_eq!(rig.attempts_per_s(START + 2 * MINUTE_MS), 100.0);
        assert_eq!(rig.state(WorkSupply::Available, START + 3 * MINUTE_MS), RigState::Silent);
        assert_eq!(rig.history(START + 3 * MINUTE_MS)[56..], [0, 97, 100, 3]);

        for share in 0..=30 {
            rig.count_share(600, 2000, START + 9 * MINUTE_MS + share * 2000);
        }
        assert_eq!(rig.attempts_per_s(START + 10 * MINUTE_MS), 300.0);
    }

    #[test]
    fn a_rig_that_keeps_reconnecting_and_sends_no_share_is_never_mining() {
        let mut rig = Rig::new(START);
        for second in (0..120).step_by(5) {
            let now_ms = START + second * 1000;
            rig.connect(2000, now_ms);
            let expected = if second < 30 { RigState::Starting } else { RigState::Silent };
            assert_eq!(rig.state(WorkSupply::Available, now_ms), expected, "after {second} s");
            rig.disconnect(now_ms + 4500);
        }
    }

    #[test]
    fn a_rig_is_not_silent_for_the_time_that_it_had_no_work() {
        let mut rig = Rig::new(START);
        rig.connect(2000, START);
        rig.count_share(200, 2000, START);
        let later = START + 10 * MINUTE_MS;
        rig.pass_time(1000, WorkSupply::Lacking, later);
        assert_eq!(rig.state(WorkSupply::Lacking, later), RigState::NoWork);
        assert_eq!(rig.state(WorkSupply::Available, later + 1000), RigState::Starting);
    }
}
