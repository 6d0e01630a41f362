//! Limits how many peers may listen through this node.
//!
//! libp2p-relay 0.22 has such a limit, but once it is reached it refuses renewals too, so a full
//! relay would drop a peer every time that one renews.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use libp2p::{Multiaddr, PeerId, relay::RateLimiter};
use parking_lot::Mutex;

pub(super) const MAX_RESERVATIONS: usize = 32;
/// How long a reservation lasts unless it is renewed.
pub(super) const RESERVATION_TIME: Duration = Duration::from_secs(3600);

/// The peers that hold a reservation, and when each ends. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Reservations(Arc<Mutex<HashMap<PeerId, Instant>>>);

impl Reservations {
    /// A peer's last connection has closed.
    pub(super) fn release(&self, peer: &PeerId) {
        self.0.lock().remove(peer);
    }
}

/// It must be the relay's last limiter, as it counts every request that it allows as a reservation.
impl RateLimiter for Reservations {
    fn try_next(&mut self, peer: PeerId, _: &Multiaddr, now: Instant) -> bool {
        let mut holders = self.0.lock();
        holders.retain(|_, ends_at| *ends_at > now);
        if holders.len() >= MAX_RESERVATIONS && !holders.contains_key(&peer) {
            return false;
        }
        holders.insert(peer, now + RESERVATION_TIME);
        true
    }
}
