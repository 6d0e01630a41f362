//! Prometheus metrics, read from the same places as the API's replies.

use std::sync::Arc;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use zpu_api::{Device, Farm, Mining, Rig, RigState, Status, SyncState};
use zpu_consensus::amount::UNITS_PER_ZPU;

use super::{
    api::Api,
    error::{ApiError, Errors},
    mining, process, reorganisations, status,
};
use crate::{latency::Stage, mempool::DropReason, services::warning_codes};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A gauge for each device.
type DeviceGauges = Family<[(&'static str, String); 3], Gauge<f64, std::sync::atomic::AtomicU64>>;

/// Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "node",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text"), Errors),
)]
pub(super) async fn metrics(State(api): State<Arc<Api>>) -> Result<impl IntoResponse, ApiError> {
    let Json(text) = api.reply(render).await?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}

fn render(api: &Api) -> Result<String, ApiError> {
    let status = status::read(api)?;
    let mining = mining::read(api)?;
    let mut registry = Registry::with_prefix("zpu");
    register_gauges(&mut registry, api, &status, &mining);
    register_counts(&mut registry, api, &status);
    reorganisations::register_metrics(&mut registry, &api.chain)?;
    register_mining(&mut registry, &mining);
    register_farm(&mut registry, &mining.farm, &mining.rigs);
    let mut output = String::new();
    text::encode_registry(&mut output, &process::metrics())
        .and_then(|()| text::encode(&mut output, &registry))
        .expect("writing to a String does not fail");
    Ok(output)
}

fn register_gauges(registry: &mut Registry, api: &Api, status: &Status, mining: &Mining) {
    let pending = api.chain.mempool().pending();
    for (name, help, value) in [
        ("height", "The tip's height", status.height as f64),
        (
            "final_height",
            "The height of the highest pin that is reached",
            status.final_height.unwrap_or(0) as f64,
        ),
        ("total_work", "The sum of the best chain's difficulties", status.total_work as f64),
        ("difficulty", "The difficulty of a block found now", status.difficulty as f64),
        ("tip_age_seconds", "The time since the tip's timestamp", status.tip_age_s),
        (
            "network_attempts_per_second",
            "The network's rate",
            status.network_attempts_per_s.unwrap_or(0.0),
        ),
        ("synced", "1 while the node is synced", f64::from(status.sync == SyncState::Synced)),
        ("earliest_body", "The height from which every body is held", status.earliest_body as f64),
        (
            "fully_verified",
            "0 until the blocks below a snapshot are verified",
            f64::from(status.fully_verified),
        ),
        ("disk_bytes", "The size of the database", status.disk_bytes as f64),
        ("peers", "Connected peers", status.peers as f64),
        ("mempool_transactions", "Pooled transactions", status.mempool as f64),
        ("mempool_pending_transactions", "Pooled transactions that can be mined", pending as f64),
        ("mining_attempts_per_second", "The rate of the node's own workers", mining.attempts_per_s),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
}

/// The network's counters, the stages' histograms, the warnings and the dropped transactions.
fn register_counts(registry: &mut Registry, api: &Api, status: &Status) {
    let received = api.network.info().borrow().bytes_received;
    registry.register(
        "network_received_bytes",
        "Gossip and responses from peers",
        ConstCounter::new(received),
    );
    registry.register(
        "connection_panics",
        "Connections to peers that a bug has ended",
        ConstCounter::new(api.network.info().borrow().connection_panics),
    );
    for stage in Stage::ALL {
        registry.register(
            format!("block_{}_seconds", stage.name()),
            stage.description(),
            api.chain.latencies().of(stage).clone(),
        );
    }
    let raised = Family::<[(&str, &str); 1], Gauge>::default();
    for code in warning_codes() {
        let count = status.warnings.iter().filter(|warning| warning.code == code).count();
        raised.get_or_create(&[("code", code)]).set(count as i64);
    }
    registry.register("warnings", "What needs the operator, as in /v1/status", raised);
    let dropped = Family::<[(&str, &str); 1], Counter>::default();
    for (reason, count) in DropReason::NAMES.into_iter().zip(api.chain.mempool().dropped.counts) {
        dropped.get_or_create(&[("reason", reason)]).inc_by(count);
    }
    registry.register("mempool_dropped", "Transactions lost without a block", dropped);
}

fn register_mining(registry: &mut Registry, mining: &Mining) {
    let solutions = Family::<[(&str, &str); 1], Counter>::default();
    for (result, count) in
        [("accepted", mining.accepted), ("rejected", mining.rejected), ("stale", mining.stale)]
    {
        solutions.get_or_create(&[("result", result)]).inc_by(count);
    }
    registry.register("mining_solutions", "Solutions of the node's own workers", solutions);
    registry.register(
        "mining_orphaned_blocks",
        "Found blocks that another branch replaced",
        ConstGauge::new(mining.orphaned as f64),
    );

    let mut per_device = |name, help, read: fn(&Device) -> Option<f64>| {
        let gauges = DeviceGauges::default();
        for device in &mining.devices {
            let Some(value) = read(device) else { continue };
            let path = device.path.as_deref().unwrap_or_default();
            let labels = [
                ("device", device.index.to_string()),
                ("name", device.name.clone()),
                ("path", path.to_string()),
            ];
            gauges.get_or_create(&labels).set(value);
        }
        registry.register(name, help, gauges);
    };
    per_device("device_attempts_per_second", "A worker's rate", |worker| {
        Some(worker.attempts_per_s)
    });
    per_device("device_power_watts", "A device's power draw", |worker| worker.power_w);
    per_device("device_temperature_celsius", "A device's temperature", |worker| {
        worker.temperature_c
    });
    per_device("device_errors", "How often a worker has failed", |worker| {
        Some(worker.errors as f64)
    });
}

fn register_farm(registry: &mut Registry, farm: &Farm, rigs: &[Rig]) {
    let earned = farm.earned as f64 / UNITS_PER_ZPU as f64;
    let per_day = farm.expected_per_day.map(|units| units as f64 / UNITS_PER_ZPU as f64);
    for (name, help, value) in [
        ("attempts_per_second", "The rate of the workers and the rigs", Some(farm.attempts_per_s)),
        ("expected_block_seconds", "The mean time to a block", farm.expected_block_s),
        ("expected_zpu_per_day", "The mean rewards of a day", per_day),
        ("earned_zpu", "Rewards and fees of the last day", Some(earned)),
        ("blocks", "Blocks found in the last day", Some(farm.blocks as f64)),
        ("luck", "Blocks found over blocks expected, in the last day", farm.luck),
    ] {
        let gauge = ConstGauge::new(value.unwrap_or(f64::NAN));
        registry.register(format!("farm_{name}"), help, gauge);
    }
    let labels = |rig: &Rig| vec![("rig", rig.name.clone()), ("address", rig.address.to_string())];
    let mut per_rig = |name, help, read: fn(&Rig) -> f64| {
        let gauges = Family::<_, Gauge<f64, std::sync::atomic::AtomicU64>>::default();
        for rig in rigs {
            gauges.get_or_create(&labels(rig)).set(read(rig));
        }
        registry.register(name, help, gauges);
    };
    per_rig("rig_attempts_per_second", "The rate that shares prove", |rig| rig.attempts_per_s);
    per_rig("rig_connected", "1 while a rig is connected", |rig| rig.connected.into());
    per_rig("rig_mining", "1 while its work comes in", |rig| {
        (rig.state == RigState::Mining).into()
    });
    per_rig("rig_orphaned_blocks", "Its blocks that were replaced", |rig| rig.orphaned as f64);
    per_rig("rig_last_seen_seconds", "When, since 1970", |rig| rig.last_seen_ms as f64 / 1e3);
    let shares = Family::<_, Counter>::default();
    let blocks = Family::<_, Counter>::default();
    for rig in rigs {
        blocks.get_or_create(&labels(rig)).inc_by(rig.blocks + rig.orphaned);
        for (result, count) in
            [("valid", rig.shares), ("stale", rig.stale), ("invalid", rig.invalid)]
        {
            let labels = [labels(rig), vec![("result", result.into())]].concat();
            shares.get_or_create(&labels).inc_by(count);
        }
    }
    registry.register("rig_shares", "A rig's shares", shares);
    registry.register("rig_blocks", "A rig's blocks, orphaned ones included", blocks);
}
