//! The faucet's figures as OpenMetrics text, for Prometheus.

use super::refusal::Refusal;
use crate::metrics::{in_zpu, to_text};
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::ConstGauge},
    registry::Registry,
};
use zpu_api::{FaucetState, FaucetStatus};

pub(super) const GRANTED: &str = "granted";

/// The claims since the start, by their result.
pub(super) struct Results(Family<[(&'static str, &'static str); 1], Counter>);

impl Results {
    pub(super) fn new() -> Self {
        let results = Self(Family::default());
        // Each counter is listed from the start, at 0.
        for result in Refusal::CODES.into_iter().chain([GRANTED]) {
            results.0.get_or_create(&[("result", result)]).inc_by(0);
        }
        results
    }

    pub(super) fn count(&self, result: &'static str) {
        self.0.get_or_create(&[("result", result)]).inc();
    }
}

pub(super) fn encode(status: &FaucetStatus, waiting: usize, results: &Results) -> String {
    let is = |state| f64::from(status.state == state);
    let mut registry = Registry::with_prefix("zpu_faucet");
    for (name, help, value) in [
        ("open", "1 while claims are granted", is(FaucetState::Open)),
        ("dry", "1 while it cannot pay another claim", is(FaucetState::Dry)),
        ("balance_zpu", "What it holds beyond what it owes", in_zpu(status.balance)),
        ("left_today_zpu", "What the day's total leaves", in_zpu(status.left_today)),
        ("waiting_claims", "Granted claims that no block has paid yet", waiting as f64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    registry.register("claims", "Claims since the start", results.0.clone());
    to_text(&registry)
}
