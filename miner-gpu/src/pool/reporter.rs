//! Writes what one worker says and does into its device's status, and into the log.

use std::time::Instant;

use super::{
    DeviceState,
    card_pause::Reason,
    state::{Device, SharedState},
};
use crate::{
    engine::{Info, Sensors, Status},
    line::excerpt,
    qualify::select::Unit,
};

/// A job that a worker has ended.
pub(super) struct FinishedJob {
    /// The attempts that it was given.
    pub planned: u64,
    /// The attempts that it made, which are no more than that.
    pub attempts: u64,
    pub began: Instant,
    pub ended: Instant,
    pub sensors: Sensors,
    /// Whether the card was paused, so that the job served only to read its sensors.
    pub is_paused: bool,
}

pub(super) struct Reporter<'a> {
    shared: &'a SharedState,
    device: usize,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(shared: &'a SharedState, device: usize) -> Self {
        Self { shared, device }
    }

    /// Changes the device under the lock. Returns its label, for a log line outside the lock.
    fn change(&self, change: impl FnOnce(&mut Device)) -> String {
        let device = &mut self.shared.lock().devices[self.device];
        change(device);
        device.label()
    }

    /// Logs a warning about the device.
    pub(super) fn warn(&self, warning: &str) {
        let label = self.shared.lock().devices[self.device].label();
        tracing::warn!("{label}: {warning}");
    }

    /// Shows the step that a starting worker has reached. A step that is repeated is logged once.
    pub(super) fn step(&self, message: &str) {
        let message = excerpt(message, 500);
        let mut before = None;
        let label = self.change(|device| before = device.status.detail.replace(message.clone()));
        if before.as_ref() != Some(&message) {
            tracing::info!("{label}: {message}");
        }
    }

    /// Shows that a worker is ready, with the warnings that it gave while it started.
    pub(super) fn ready(&self, unit: &Unit, info: &Info, warnings: &[Status]) {
        let path = excerpt(info.path.as_ref().unwrap_or(&info.backend), 80);
        let warnings: Vec<_> =
            warnings.iter().map(|warning| excerpt(&warning.message, 1000)).collect();
        let label = self.change(|device| {
            if let Some(name) = &info.device {
                device.status.name = excerpt(name, 80);
            }
            if unit.gpu().is_some() {
                device.status.backend.clone_from(&info.backend);
            }
            device.status.path = Some(path.clone());
            device.status.detail = None;
            device.worker_warnings.clone_from(&warnings);
        });
        tracing::info!("{label} is ready, on {path}");
        for warning in warnings {
            tracing::warn!("{label}: {warning}");
        }
    }

    /// Counts a job's attempts, and gives those that it did not make back to `--max-rate`.
    pub(super) fn finished(&self, job: &FinishedJob) {
        let mut state = self.shared.lock();
        let mut began = job.began;
        if let Some(throttle) = &mut state.throttle {
            throttle.refund(job.planned - job.attempts);
            // The rate that is shown counts the wait that belongs to a job.
            if let Some(at_the_limit) = job.ended.checked_sub(throttle.time_of(job.attempts)) {
                began = began.min(at_the_limit);
            }
        }
        let device = &mut state.devices[self.device];
        device.status.attempts = device.status.attempts.saturating_add(job.attempts);
        device.status.power_w = job.sensors.power_w;
        device.status.temperature_c = job.sensors.temperature_c;
        device.status.fan_percent = job.sensors.fan_percent;
        if !job.is_paused {
            device.meter.record(began, job.ended, job.attempts);
            device.enter(DeviceState::Mining);
        }
    }

    /// Warns that `--temp-stop` has nothing to go by.
    pub(super) fn no_temperature(&self) {
        let warning = "reports no temperature, so --temp-stop cannot protect it";
        let label = self.change(|device| device.worker_warnings.push(format!("it {warning}")));
        tracing::warn!("{label} {warning}");
    }

    /// Shows that the card has paused, or stays paused for a new reason.
    pub(super) fn paused(&self, reason: Reason, sensors: &Sensors) {
        let label = self.change(|device| {
            device.status.detail = Some(format!("paused {reason}"));
            device.enter(DeviceState::Idle);
            device.status.temperature_c = sensors.temperature_c;
        });
        let celsius = sensors.temperature_c.unwrap_or_default();
        match reason {
            Reason::Hot { .. } => {
                tracing::warn!("{label} is at {celsius:.0} °C, and pauses {reason}");
            }
            Reason::Busy => tracing::info!("{label} pauses {reason}"),
        }
    }

    /// Shows that the reason for which the card had paused has passed.
    pub(super) fn resumed(&self, former_reason: Reason, sensors: &Sensors) {
        let label = self.change(|device| device.status.detail = None);
        let celsius = sensors.temperature_c.unwrap_or_default();
        match former_reason {
            Reason::Hot { .. } => {
                tracing::info!("{label} has cooled to {celsius:.0} °C, and mines again");
            }
            Reason::Busy => tracing::info!("{label} is free, and mines again"),
        }
    }
}
