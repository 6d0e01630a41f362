//! How long each stage takes for a block at the tip.

use std::time::{Duration, Instant};

use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Proof,
    Body,
    Commit,
    Relay,
}

impl Stage {
    pub(crate) const ALL: [Self; 4] = [Self::Proof, Self::Body, Self::Commit, Self::Relay];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Proof => "proof",
            Self::Body => "body",
            Self::Commit => "commit",
            Self::Relay => "relay",
        }
    }

    /// What it covers.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Proof => "Checking one block's proof of work",
            Self::Body => "Checking one block's transaction root and signatures",
            Self::Commit => "Applying blocks and writing them durably",
            Self::Relay => "From opening an announcement to passing it on",
        }
    }
}

/// A histogram of seconds for each stage.
pub(crate) struct Latencies([Histogram; Stage::ALL.len()]);

impl Default for Latencies {
    fn default() -> Self {
        // From half a millisecond to 16 s.
        Self(Stage::ALL.map(|_| Histogram::new(exponential_buckets(0.0005, 2.0, 16))))
    }
}

impl Latencies {
    /// Does a stage's work inside a tracing span, and records its time.
    pub(crate) fn time<T>(&self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = tracing::debug_span!("block", stage = stage.name()).in_scope(work);
        self.record(stage, began.elapsed());
        result
    }

    pub(crate) fn record(&self, stage: Stage, time: Duration) {
        self.of(stage).observe(time.as_secs_f64());
    }

    pub(crate) fn of(&self, stage: Stage) -> &Histogram {
        &self.0[stage as usize]
    }
}
