//! What all the connections of the Stratum server share.

use std::{collections::HashSet, net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use zpu_consensus::Address;

use super::{rounds::Round, verifier::ShareVerifier};
use crate::{
    chain::ChainReader,
    mining::{farm::Farm, source::WorkSource},
};

/// Shares of all connections that wait for their verdict.
pub(super) const MAX_PENDING_SHARES: usize = 4096;

/// Where the server listens, and what it asks of rigs.
pub(crate) struct StratumConfig {
    pub(crate) address: SocketAddr,
    pub(crate) password: Option<String>,
    /// Paid for a rig that names no address.
    pub(crate) coinbase: Option<Address>,
}

pub(super) struct Server {
    pub(super) config: StratumConfig,
    pub(super) chain: ChainReader,
    pub(super) source: Arc<WorkSource>,
    pub(super) farm: Arc<Mutex<Farm>>,
    pub(super) verifier: ShareVerifier,
    pub(super) pending_shares: Semaphore,
    /// `None` while the node has not caught up.
    pub(super) rounds: watch::Receiver<Option<Arc<Round>>>,
    pub(super) prefixes: Mutex<Prefixes>,
}

/// Each connection's nonces start with a prefix of its own. They are given in turn, so that a rig
/// that reconnects cannot send an old share again.
pub(super) struct Prefixes {
    in_use: HashSet<u16>,
    last: u16,
    capacity: usize,
}

impl Prefixes {
    pub(super) fn new(capacity: usize) -> Self {
        Self { in_use: HashSet::new(), last: fastrand::u16(..), capacity }
    }

    pub(super) fn give_back(&mut self, prefix: u16) {
        self.in_use.remove(&prefix);
    }

    pub(super) fn take(&mut self) -> Option<u16> {
        if self.in_use.len() >= self.capacity {
            return None;
        }
        let mut in_turn = (1..=u16::MAX).map(|step| self.last.wrapping_add(step));
        let prefix = in_turn.find(|prefix| !self.in_use.contains(prefix))?;
        self.in_use.insert(prefix);
        self.last = prefix;
        Some(prefix)
    }
}

impl Server {
    /// How often a rig should send a share: every two seconds, and 100 a second between them all.
    pub(super) fn share_interval_ms(&self) -> u64 {
        (10 * self.prefixes.lock().in_use.len() as u64).max(2000)
    }
}
