//! What `mine` logs, and its result.

use serde_json::json;
use zpu_miner_gpu::{DeviceState, DeviceStatus, PoolStatus};

use super::figures::{Figures, ShareCounts};
use crate::{
    mining::pace,
    output::{Outcome, rate, zpu},
};

/// Logs the rate and the counts, and each worker that has more to tell.
pub(super) fn progress(status: &Figures) {
    tracing::info!("{}", summary(status));
    for device in status.devices.iter().map(|device| &device.status) {
        if status.devices.len() > 1 || device.path.is_some() || device.state != DeviceState::Mining
        {
            tracing::info!("{}", describe(device));
        }
    }
}

pub(super) fn outcome(status: &Figures) -> Outcome {
    let json = json!({
        "accepted": status.accepted,
        "rejected": status.rejected,
        "stale": status.stale,
        "orphaned": status.orphaned,
        "earned": status.earned.map(|amount| amount.to_string()),
        "attempts": status.attempts,
        "attempts_per_s": status.mean_attempts_per_s,
        "shares": status.shares,
        "devices": status.devices,
        "warnings": status.warnings,
    });
    Outcome::new(json, vec![format!("{}; {}", counts(status), rate(status.mean_attempts_per_s))])
}

pub(super) fn last_errors(status: &PoolStatus) -> String {
    let line = |it: &DeviceStatus| Some(format!("{}: {}", it.name, it.last_error.as_ref()?));
    status.devices.iter().filter_map(line).collect::<Vec<_>>().join("; ")
}

/// The rate, the counts and the outlook.
pub(super) fn summary(status: &Figures) -> String {
    let pace = pace(status.attempts_per_s, status.expected_block_s, status.expected_per_day);
    format!("{pace}; {}", counts(status))
}

fn counts(status: &Figures) -> String {
    let Figures { accepted, rejected, stale, orphaned, .. } = status;
    let blocks =
        format!("{accepted} accepted, {rejected} rejected, {stale} stale, {orphaned} orphaned");
    let counts = match status.shares {
        ShareCounts { valid: 0, stale: 0, invalid: 0 } => blocks,
        ShareCounts { valid, stale, invalid } => {
            format!("blocks: {blocks}; shares: {valid} valid, {stale} stale, {invalid} invalid")
        }
    };
    match status.earned {
        Some(amount) => format!("{counts}; earned {}", zpu(amount)),
        None => counts,
    }
}

fn describe(device: &DeviceStatus) -> String {
    let mut facts = vec![device.state.to_string()];
    facts.extend(device.path.clone());
    if device.state == DeviceState::Mining {
        facts.push(rate(device.attempts_per_s));
    }
    facts.extend(device.power_w.map(|watts| format!("{watts:.0} W")));
    facts.extend(device.temperature_c.map(|degrees| format!("{degrees:.0} °C")));
    facts.extend(device.detail.clone());
    if matches!(device.state, DeviceState::Failed | DeviceState::Stopped) {
        facts.extend(device.last_error.clone());
    }
    format!("worker {} ({}): {}", device.index, device.name, facts.join(", "))
}
