//! When to tell one peer the steward's latest checkpoint.

use std::time::{Duration, Instant};

use crate::wire::checkpoints::LatestCheckpoint;

/// The shortest time between two of our messages, which keeps us within the peer's rate.
const INTERVAL: Duration = Duration::from_millis(500);

/// What a peer has been told. It gets one message at a time.
#[derive(Default)]
pub(super) struct CheckpointExchange {
    /// What it has acknowledged, or is being told.
    told: Option<LatestCheckpoint>,
    sent_at: Option<Instant>,
    is_under_way: bool,
    /// It runs release 0.2.0.
    lacks_protocol: bool,
}

impl CheckpointExchange {
    pub(super) fn is_due(&self, ours: LatestCheckpoint) -> bool {
        let has_waited = self.sent_at.is_none_or(|sent_at| sent_at.elapsed() >= INTERVAL);
        self.told != Some(ours) && !self.is_under_way && has_waited && !self.lacks_protocol
    }

    pub(super) fn note_sent(&mut self, ours: LatestCheckpoint) {
        self.told = Some(ours);
        self.sent_at = Some(Instant::now());
        self.is_under_way = true;
    }

    pub(super) fn note_answered(&mut self) {
        self.is_under_way = false;
    }

    pub(super) fn note_unsupported(&mut self) {
        self.lacks_protocol = true;
    }

    pub(super) fn note_failed(&mut self) {
        self.told = None;
        self.is_under_way = false;
    }
}
