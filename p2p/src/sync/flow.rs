//! How fast responses are arriving, which tells a slow link from a peer that stalls.

use std::collections::{BTreeMap, VecDeque};

use libp2p::PeerId;

/// Rates are taken over this time.
const SPAN_MS: u64 = 2000;
/// Bytes a second that count as progress. Below it, other peers are asked too.
const PROGRESS_RATE: u64 = 8_000;
/// Bytes a second from all peers, above which our own link may be what holds us up.
const BUSY_RATE: u64 = 32_000;

/// Each peer's count of bytes at the times when it grew, oldest first.
#[derive(Default)]
pub(super) struct Flow(BTreeMap<PeerId, VecDeque<(u64, u64)>>);

impl Flow {
    pub(super) fn record(&mut self, now_ms: u64, totals: impl IntoIterator<Item = (PeerId, u64)>) {
        let mut before = std::mem::take(&mut self.0);
        for (peer, total) in totals {
            let mut counts = before.remove(&peer).unwrap_or_default();
            if counts.back().is_none_or(|(_, last)| *last != total) {
                counts.push_back((now_ms, total));
            }
            // The first is the count at the start of the span.
            while counts.get(1).is_some_and(|(at_ms, _)| at_ms + SPAN_MS <= now_ms) {
                counts.pop_front();
            }
            self.0.insert(peer, counts);
        }
    }

    /// All that has come from a peer.
    fn total(&self, peer: &PeerId) -> u64 {
        self.0.get(peer).and_then(VecDeque::back).map_or(0, |(_, total)| *total)
    }

    /// When anything last came from it.
    pub(super) fn heard_ms(&self, peer: &PeerId) -> u64 {
        self.0.get(peer).and_then(VecDeque::back).map_or(0, |(at_ms, _)| *at_ms)
    }

    /// In bytes a second.
    pub(super) fn rate(&self, peer: &PeerId) -> u64 {
        let first = self.0.get(peer).and_then(VecDeque::front).map_or(0, |(_, total)| *total);
        self.total(peer).saturating_sub(first) * 1000 / SPAN_MS
    }

    /// Whether these peers, between them, send enough to wait for.
    pub(super) fn progresses(&self, peers: impl IntoIterator<Item = PeerId>) -> bool {
        peers.into_iter().map(|peer| self.rate(&peer)).sum::<u64>() >= PROGRESS_RATE
    }

    pub(super) fn is_busy(&self) -> bool {
        self.is_busy_without(None)
    }

    pub(super) fn is_busy_without(&self, peer: Option<&PeerId>) -> bool {
        self.0.keys().filter(|other| Some(*other) != peer).map(|peer| self.rate(peer)).sum::<u64>()
            >= BUSY_RATE
    }
}
