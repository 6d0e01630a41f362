//! The addresses of peers that we have met.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use libp2p::{Multiaddr, PeerId, multiaddr::Protocol};

use crate::{
    address::origin_of,
    limits::{MAX_KNOWN_PEERS, MAX_KNOWN_PER_ADDRESS, MAX_PEER_ADDRESSES},
};

/// Waits double from a second up to this, so a healed partition is noticed within it.
const MAX_WAIT: Duration = Duration::from_secs(20);

struct Known {
    addresses: Vec<Multiaddr>,
    /// Dials since we last met it.
    attempts: u32,
    next_attempt: Instant,
}

#[derive(Default)]
pub(super) struct Book(HashMap<PeerId, Known>);

impl Book {
    pub(super) fn from_saved(saved: &[Multiaddr]) -> Self {
        let mut by_peer = HashMap::<_, Vec<_>>::new();
        for mut address in saved.iter().cloned() {
            if let Some(Protocol::P2p(peer)) = address.pop() {
                by_peer.entry(peer).or_default().push(address);
            }
        }
        let mut book = Self::default();
        by_peer.into_iter().for_each(|(peer, addresses)| book.record(peer, addresses));
        book
    }

    pub(super) fn to_saved(&self) -> Vec<Multiaddr> {
        let with_ids = self.0.iter().flat_map(|(peer, known)| {
            known.addresses.iter().filter_map(|address| address.clone().with_p2p(*peer).ok())
        });
        let mut saved: Vec<_> = with_ids.collect();
        saved.sort();
        saved
    }

    /// Replaces a peer's addresses. In a full book it takes the place of one that stopped
    /// answering, and never of one that works, so newcomers cannot push out old peers.
    pub(super) fn record(&mut self, peer: PeerId, mut addresses: Vec<Multiaddr>) {
        self.0.remove(&peer);
        addresses.truncate(MAX_PEER_ADDRESSES);
        addresses.retain(|address| {
            let Some(origin) = origin_of(address) else { return true };
            let there = |known: &&Known| {
                known.addresses.iter().any(|other| origin_of(other) == Some(origin))
            };
            self.0.values().filter(there).count() < MAX_KNOWN_PER_ADDRESS
        });
        if self.0.len() == MAX_KNOWN_PEERS && !addresses.is_empty() {
            let failing = self.0.iter().filter(|(_, known)| known.attempts > 1);
            let worst = failing.max_by_key(|(_, known)| known.attempts).map(|(peer, _)| *peer);
            worst.and_then(|worst| self.0.remove(&worst));
        }
        if self.0.len() < MAX_KNOWN_PEERS && !addresses.is_empty() {
            self.0.insert(peer, Known { addresses, attempts: 0, next_attempt: Instant::now() });
        }
    }

    pub(super) fn forget(&mut self, peer: &PeerId) {
        self.0.remove(peer);
    }

    /// Up to `count` peers that are due a dial, those that answered most recently first.
    pub(super) fn take_due(
        &mut self,
        count: usize,
        wanted: impl Fn(&PeerId) -> bool,
    ) -> Vec<(PeerId, Vec<Multiaddr>)> {
        let now = Instant::now();
        let mut due: Vec<_> = self
            .0
            .iter_mut()
            .filter(|(peer, known)| known.next_attempt <= now && wanted(peer))
            .collect();
        fastrand::shuffle(&mut due);
        due.sort_by_key(|(_, known)| known.attempts);
        let dial = |(peer, known): (&PeerId, &mut Known)| {
            known.next_attempt = now + wait_after(known.attempts);
            known.attempts += 1;
            (*peer, known.addresses.clone())
        };
        due.into_iter().take(count).map(dial).collect()
    }
}

/// How long to wait after a dial, given the number of dials before it.
pub(super) fn wait_after(attempts: u32) -> Duration {
    MAX_WAIT.min(Duration::from_secs(1 << attempts.min(8)))
}
