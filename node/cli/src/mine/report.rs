//! What `mine` says about its pool.

use serde_json::json;
use zpu_miner_gpu::{DeviceState, DeviceStatus, PoolStatus};

use crate::output::{Outcome, rate};

/// Logs the rate and the counts, and each worker that has more to tell.
pub(super) fn progress(status: &PoolStatus) {
    tracing::info!("{}; {}", rate(status.attempts_per_s), counts(status));
    for device in &status.devices {
        if status.devices.len() > 1 || device.path.is_some() || device.state != DeviceState::Mining
        {
            tracing::info!("{}", describe(device));
        }
    }
}

pub(super) fn outcome(status: &PoolStatus) -> Outcome {
    let json = json!({
        "accepted": status.accepted,
        "rejected": status.rejected,
        "stale": status.stale,
        "orphaned": status.orphaned,
        "attempts": status.attempts,
        "attempts_per_s": status.mean_attempts_per_s,
        "devices": status.devices,
    });
    Outcome::new(json, vec![format!("{}; {}", counts(status), rate(status.mean_attempts_per_s))])
}

pub(super) fn last_errors(status: &PoolStatus) -> String {
    let line = |it: &DeviceStatus| Some(format!("{}: {}", it.name, it.last_error.as_ref()?));
    status.devices.iter().filter_map(line).collect::<Vec<_>>().join("; ")
}

fn counts(status: &PoolStatus) -> String {
    let PoolStatus { accepted, rejected, stale, orphaned, .. } = status;
    format!("{accepted} accepted, {rejected} rejected, {stale} stale, {orphaned} orphaned")
}

fn describe(device: &DeviceStatus) -> String {
    let failed = matches!(device.state, DeviceState::Failed | DeviceState::Stopped);
    let facts = [
        Some(device.state.to_string()),
        device.path.clone(),
        (device.state == DeviceState::Mining).then(|| rate(device.attempts_per_s)),
        device.power_w.map(|watts| format!("{watts:.0} W")),
        device.temperature_c.map(|degrees| format!("{degrees:.0} °C")),
        device.detail.clone(),
        device.last_error.clone().filter(|_| failed),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("worker {} ({}): {}", device.index, device.name, facts.join(", "))
}
