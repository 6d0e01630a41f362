//! The state that a pool's threads share. No lock on it is held across anything slow.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{
    DeviceState, DeviceStatus, FoundBlock, PoolStatus, Shares, Work, rate::Meter,
    throttle::Throttle,
};
use crate::{qualify::select::Unit, worker::link::Waker};

/// After a winner, how long to wait for the new tip before mining on the old one again.
pub(super) const HOLD: Duration = Duration::from_secs(1);

pub(super) struct SharedState {
    state: Mutex<PoolState>,
    changed: Condvar,
}

/// Work, with the number of the tip that it extends.
#[derive(Clone)]
pub(super) struct Assignment {
    pub work: Arc<Work>,
    pub shares: Option<Arc<Shares>>,
    /// The value of [`PoolState::tip_number`] when the work was handed out.
    pub tip_number: u64,
}

#[derive(Default)]
pub(super) struct PoolState {
    pub work: Option<Arc<Work>>,
    pub shares: Option<Arc<Shares>>,
    /// Goes up by one whenever the work's parent changes, or the work is withdrawn. Whatever was
    /// handed out under an earlier number is stale.
    pub tip_number: u64,
    /// No job starts before this time, because a winner on this tip is about to become a block.
    pub hold_until: Option<Instant>,
    /// The operator has paused all workers.
    pub is_paused: bool,
    pub throttle: Option<Throttle>,
    /// The first nonce that no job has had.
    pub next_nonce: u64,
    /// The pool is being dropped.
    pub closing: bool,
    /// When the first job was handed out.
    pub first_job: Option<Instant>,
    pub devices: Vec<Device>,
    pub found: VecDeque<FoundBlock>,
    pub orphaned: u64,
    /// How many devices the latest search has selected.
    pub selected: usize,
    /// Why cards are missing, by the latest search for them.
    pub search_faults: Vec<String>,
}

#[derive(Default)]
pub(super) struct Device {
    pub status: DeviceStatus,
    pub meter: Meter,
    pub waker: Option<Waker>,
    /// What a later search has found to mine in its place.
    pub replacement: Option<Unit>,
    /// Warnings that hold whichever worker runs.
    pub lasting_warnings: Vec<String>,
    /// Warnings that hold while the current worker runs.
    pub worker_warnings: Vec<String>,
}

impl SharedState {
    pub(super) fn new(first_nonce: u64, max_rate: Option<f64>) -> Self {
        let throttle = max_rate.map(Throttle::new);
        let state = PoolState { next_nonce: first_nonce, throttle, ..PoolState::default() };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, PoolState> {
        self.state.lock()
    }

    /// Changes the state, and has every thread look at it again.
    pub(super) fn update(&self, change: impl FnOnce(&mut PoolState)) {
        let mut state = self.lock();
        change(&mut state);
        for device in &state.devices {
            if let Some(waker) = &device.waker {
                waker.wake();
            }
        }
        self.changed.notify_all();
    }

    /// Sleeps for `time`, or until an update makes `is_done` true.
    pub(super) fn sleep_unless(&self, time: Duration, is_done: impl Fn(&PoolState) -> bool) {
        self.changed.wait_while_for(&mut self.lock(), |state| !is_done(state), time);
    }

    /// Stops a device for good.
    pub(super) fn stop(&self, device: usize, why: String) {
        let mut stopped = None;
        self.update(|state| stopped = state.devices[device].fail(DeviceState::Stopped, &why));
        if let Some(name) = stopped {
            tracing::error!("{name} is stopped: {why}");
        }
    }
}

impl PoolState {
    pub(super) fn assignment(&self) -> Option<Assignment> {
        if self.is_paused {
            return None;
        }
        Some(Assignment {
            work: self.work.clone()?,
            shares: self.shares.clone(),
            tip_number: self.tip_number,
        })
    }

    /// Whether the device's worker should end.
    pub(super) fn should_end(&self, device: usize) -> bool {
        let device = &self.devices[device];
        self.closing || device.status.state == DeviceState::Stopped || device.replacement.is_some()
    }

    /// What is to mine in the place of a device whose worker has ended.
    pub(super) fn take_replacement(&mut self, device: usize) -> Option<Unit> {
        let replacement = self.devices[device].replacement.take();
        // The replacement is taken first, so only a closing pool or a stopped device refuses it.
        if self.should_end(device) { None } else { replacement }
    }

    /// Reserves `count` nonces that no job has had, and returns the first. The range never wraps,
    /// and all of it starts with `prefix`.
    pub(super) fn take_nonces(&mut self, count: u64, prefix: Option<u16>) -> u64 {
        // A prefix is the top 16 bits of every nonce.
        let base = prefix.map_or(0, |prefix| u64::from(prefix) << 48);
        let largest = if prefix.is_some() { u64::MAX >> 16 } else { u64::MAX };
        let mut first = self.next_nonce & largest;
        if count > largest - first {
            first = 0;
        }
        self.next_nonce = first + count;
        base | first
    }

    pub(super) fn status(&self) -> PoolStatus {
        let mut devices: Vec<_> = self.devices.iter().map(Device::status).collect();
        for device in &mut devices {
            if self.is_paused && device.state == DeviceState::Idle {
                device.detail = Some("paused by the operator".into());
            }
        }
        let total = |count: fn(&DeviceStatus) -> u64| {
            devices.iter().map(count).fold(0, u64::saturating_add)
        };
        let attempts = total(|device| device.attempts);
        let mean = |since: Instant| attempts as f64 / since.elapsed().as_secs_f64().max(1e-6);
        let mut warnings = self.search_faults.clone();
        warnings.extend(self.devices.iter().flat_map(Device::warnings));
        PoolStatus {
            mining: self.work.is_some() && !self.is_paused,
            paused: self.is_paused,
            attempts_per_s: devices.iter().map(|device| device.attempts_per_s).sum(),
            mean_attempts_per_s: self.first_job.map_or(0.0, mean),
            attempts,
            accepted: total(|device| device.accepted),
            rejected: total(|device| device.rejected),
            stale: total(|device| device.stale),
            orphaned: self.orphaned,
            found: self.found.iter().cloned().collect(),
            warnings,
            devices,
        }
    }
}

impl Device {
    fn status(&self) -> DeviceStatus {
        DeviceStatus { attempts_per_s: self.meter.per_second(), ..self.status.clone() }
    }

    /// A stopped device has no warnings, since its error says all that matters.
    fn warnings(&self) -> Vec<String> {
        if self.status.state == DeviceState::Stopped {
            return Vec::new();
        }
        let causes = self.lasting_warnings.iter().chain(&self.worker_warnings);
        causes.map(|cause| format!("{}: {cause}", self.label())).collect()
    }

    /// Moves to `state`, unless the device is stopped. Only a mining device has a rate.
    pub(super) fn enter(&mut self, state: DeviceState) {
        if self.status.state != DeviceState::Stopped {
            self.status.state = state;
        }
        if self.status.state != DeviceState::Mining {
            self.meter = Meter::default();
            self.status.power_w = None;
            self.status.temperature_c = None;
            self.status.fan_percent = None;
        }
    }

    /// Records an error and returns the device's label, unless it is stopped already.
    pub(super) fn fail(&mut self, state: DeviceState, why: &str) -> Option<String> {
        if self.status.state == DeviceState::Stopped {
            return None;
        }
        self.enter(state);
        self.status.errors += 1;
        self.status.last_error = Some(why.into());
        self.status.detail = None;
        self.worker_warnings.clear();
        Some(self.label())
    }

    /// The device's name in log lines.
    pub(super) fn label(&self) -> String {
        format!("worker {} ({})", self.status.index, self.status.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nonce_ranges_follow_each_other_and_never_wrap() {
        let mut state = PoolState { next_nonce: u64::MAX - 25, ..PoolState::default() };
        let firsts = [10, 10, 10, 7].map(|count| state.take_nonces(count, None));
        assert_eq!(firsts, [u64::MAX - 25, u64::MAX - 15, 0, 10]);
        state.next_nonce = u64::MAX - 15;
        let firsts = [10, 10].map(|count| state.take_nonces(count, Some(0xab)));
        assert_eq!(firsts, [0x00ab_ffff_ffff_fff0, 0x00ab_0000_0000_0000]);
    }
}
