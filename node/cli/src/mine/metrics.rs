//! The rig's figures as OpenMetrics text, for Prometheus.

use std::sync::atomic::AtomicU64;

use super::figures::{DeviceFigures, Figures};
use crate::metrics::{in_zpu, to_text};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, info::Info},
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, prometheus_client::metrics::gauge::Gauge<f64, AtomicU64>>;

pub(super) fn metrics(figures: &Figures) -> String {
    let rig = [("rig".into(), figures.rig.clone().into())];
    let mut registry = Registry::with_prefix_and_labels("zpu_miner", rig.into_iter());
    registry.register("build", "The rig's version", Info::new([("version", figures.version)]));
    for (name, help, value) in [
        ("attempts_per_second", "The rate of all workers", Some(figures.attempts_per_s)),
        ("expected_block_seconds", "The mean time to a block", figures.expected_block_s),
        ("expected_zpu_per_day", "The mean rewards of a day", figures.expected_per_day.map(in_zpu)),
        ("earned_zpu", "Rewards and fees of this run", figures.earned.map(in_zpu)),
        ("height", "The height that is being mined", figures.height.map(|it| it as f64)),
        ("orphaned_blocks", "Found blocks that were replaced", Some(figures.orphaned as f64)),
        ("warnings", "How many warnings the rig has", Some(figures.warnings.len() as f64)),
    ] {
        registry.register(name, help, ConstGauge::new(value.unwrap_or(f64::NAN)));
    }
    let mut by_result = |name, help, counts: [(&str, u64); 3]| {
        let counters = Family::<Labels, Counter>::default();
        for (result, count) in counts {
            counters.get_or_create(&vec![("result", result.into())]).inc_by(count);
        }
        registry.register(name, help, counters);
    };
    let Figures { accepted, stale, rejected, shares, .. } = *figures;
    by_result(
        "solutions",
        "Winners",
        [("accepted", accepted), ("stale", stale), ("rejected", rejected)],
    );
    by_result(
        "shares",
        "Shares",
        [("valid", shares.valid), ("stale", shares.stale), ("invalid", shares.invalid)],
    );

    let in_use = Gauges::default();
    for node in &figures.nodes {
        let labels = vec![("url", node.url.clone()), ("state", node.state.into())];
        in_use.get_or_create(&labels).set((figures.node.as_ref() == Some(&node.url)).into());
    }
    registry.register("node_in_use", "1 for the node that is mined on", in_use);

    let mut per_device = |name, help, read: fn(&DeviceFigures) -> Option<f64>| {
        let gauges = Gauges::default();
        for device in &figures.devices {
            let Some(value) = read(device) else { continue };
            let device = &device.status;
            let labels = vec![("device", device.index.to_string()), ("name", device.name.clone())];
            gauges.get_or_create(&labels).set(value);
        }
        registry.register(format!("device_{name}"), help, gauges);
    };
    per_device("attempts_per_second", "A worker's rate", |it| Some(it.status.attempts_per_s));
    per_device("temperature_celsius", "A card's temperature", |it| it.status.temperature_c);
    per_device("power_watts", "A card's power draw", |it| it.status.power_w);
    per_device("fan_percent", "A card's fan speed", |it| it.status.fan_percent.map(f64::from));
    per_device("attempts_per_joule", "A card's efficiency", |it| it.attempts_per_joule);
    per_device("shares", "A worker's valid shares", |it| Some(it.shares.valid as f64));
    per_device("errors", "How often a worker has failed", |it| Some(it.status.errors as f64));
    to_text(&registry)
}
