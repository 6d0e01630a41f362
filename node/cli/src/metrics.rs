//! What the rig's and the faucet's pages for Prometheus have in common.

use prometheus_client::{encoding::text, registry::Registry};
use zpu_consensus::amount::UNITS_PER_ZPU;

/// The content type of what [`to_text`] gives.
pub(crate) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn to_text(registry: &Registry) -> String {
    let mut page = String::new();
    text::encode(&mut page, registry).expect("a String takes any text");
    page
}

pub(crate) fn in_zpu(units: u64) -> f64 {
    units as f64 / UNITS_PER_ZPU as f64
}
