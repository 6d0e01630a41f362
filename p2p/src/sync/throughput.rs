//! How fast responses are arriving, which tells a slow link from a peer that stalls.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use libp2p::PeerId;

use super::interface::PeerReport;

/// Rates are taken over this time.
const SPAN_MS: u64 = 2000;
/// Bytes a second that count as progress. Below it, other peers are asked too.
const PROGRESS_RATE: u64 = 8_000;
/// Bytes a second from all peers, above which our own link may be what holds us up.
const BUSY_RATE: u64 = 32_000;

/// A peer's count of bytes, at a time when it had grown.
struct Sample {
    at_ms: u64,
    total_bytes: u64,
}

/// Each peer's samples, oldest first. The first gives the count at the start of the span.
#[derive(Default)]
pub(super) struct Throughput(BTreeMap<PeerId, VecDeque<Sample>>);

impl Throughput {
    /// Takes the counts of all peers, and forgets any other.
    pub(super) fn record(&mut self, now_ms: u64, peers: &[PeerReport]) {
        let mut before = std::mem::take(&mut self.0);
        for peer in peers {
            let mut samples = before.remove(&peer.id).unwrap_or_default();
            if samples.back().is_none_or(|last| last.total_bytes != peer.received_bytes) {
                samples.push_back(Sample { at_ms: now_ms, total_bytes: peer.received_bytes });
            }
            while samples.get(1).is_some_and(|second| second.at_ms + SPAN_MS <= now_ms) {
                samples.pop_front();
            }
            self.0.insert(peer.id, samples);
        }
    }

    /// When anything last came from a peer.
    pub(super) fn last_heard_ms(&self, peer: &PeerId) -> u64 {
        self.0.get(peer).and_then(VecDeque::back).map_or(0, |last| last.at_ms)
    }

    pub(super) fn bytes_per_second(&self, peer: &PeerId) -> u64 {
        let Some(samples) = self.0.get(peer) else { return 0 };
        let at_start = samples.front().map_or(0, |first| first.total_bytes);
        let at_end = samples.back().map_or(0, |last| last.total_bytes);
        at_end.saturating_sub(at_start) * 1000 / SPAN_MS
    }

    /// Whether these peers, between them, send enough to wait for.
    pub(super) fn is_progress(&self, peers: &BTreeSet<PeerId>) -> bool {
        self.rate_of(peers.iter()) >= PROGRESS_RATE
    }

    pub(super) fn is_link_busy(&self) -> bool {
        self.rate_of(self.0.keys()) >= BUSY_RATE
    }

    /// Whether the other peers alone keep the link busy.
    pub(super) fn is_link_busy_without(&self, peer: &PeerId) -> bool {
        self.rate_of(self.0.keys().filter(|other| *other != peer)) >= BUSY_RATE
    }

    fn rate_of<'a>(&self, peers: impl Iterator<Item = &'a PeerId>) -> u64 {
        peers.map(|peer| self.bytes_per_second(peer)).sum()
    }
}
