//! What `mine` logs, and its result.

use serde_json::json;
use zpu_miner_gpu::{DeviceState, DeviceStatus, PoolStatus};

use super::figures::{Figures, ShareCounts};
use crate::{
    mining::pace,
    output::{Outcome, rate, zpu},
};

/// Logs the rate and the counts, and each worker that has more to tell.
pub(super) fn progress(figures: &Figures) {
    tracing::info!("{}", summary(figures));
    for device in figures.devices.iter().map(|device| &device.status) {
        if figures.devices.len() > 1 || device.path.is_some() || device.state != DeviceState::Mining
        {
            tracing::info!("{}", describe(device));
        }
    }
}

pub(super) fn outcome(figures: &Figures) -> Outcome {
    let json = json!({
        "accepted": figures.accepted,
        "rejected": figures.rejected,
        "stale": figures.stale,
        "orphaned": figures.orphaned,
        "earned": figures.earned.map(|amount| amount.to_string()),
        "attempts": figures.attempts,
        "attempts_per_s": figures.mean_attempts_per_s,
        "shares": figures.shares,
        "devices": figures.devices,
        "warnings": figures.warnings,
    });
    Outcome::new(json, vec![format!("{}; {}", counts(figures), rate(figures.mean_attempts_per_s))])
}

pub(super) fn last_errors(status: &PoolStatus) -> String {
    let line = |it: &DeviceStatus| Some(format!("{}: {}", it.name, it.last_error.as_ref()?));
    status.devices.iter().filter_map(line).collect::<Vec<_>>().join("; ")
}

/// The rate, the counts and the outlook.
fn summary(figures: &Figures) -> String {
    let pace = pace(figures.attempts_per_s, figures.expected_block_s, figures.expected_per_day);
    format!("{pace}; {}", counts(figures))
}

fn counts(figures: &Figures) -> String {
    let Figures { accepted, rejected, stale, orphaned, .. } = figures;
    let blocks =
        format!("{accepted} accepted, {rejected} rejected, {stale} stale, {orphaned} orphaned");
    let counts = match figures.shares {
        ShareCounts { valid: 0, stale: 0, invalid: 0 } => blocks,
        ShareCounts { valid, stale, invalid } => {
            format!("blocks: {blocks}; shares: {valid} valid, {stale} stale, {invalid} invalid")
        }
    };
    match figures.earned {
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
