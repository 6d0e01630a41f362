//! Runs the planner on the real clock: its dials, their failures, and when to ask for more
//! addresses.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId,
    multiaddr::Protocol,
    swarm::{ConnectionId, DialError},
};
use zpu_support::time::unix_ms;

use super::{config::SavedPeers, info::FailedDial, probe};
use crate::{
    address::{peer_id_of, without_id},
    ban::TimedBan,
    discovery::Planner,
    wire::contacts::Contact,
};

/// While outbound slots are free, the wait between two requests for addresses doubles from the
/// first to the maximum.
const FIRST_ASKING_INTERVAL: Duration = Duration::from_secs(1);
const MAX_ASKING_INTERVAL: Duration = Duration::from_secs(15);
/// The wait once every slot is taken.
const IDLE_ASKING_INTERVAL: Duration = Duration::from_secs(120);
/// A peer that we have chosen to leave is not dialled for this long.
const AFTER_LEAVING_MS: u64 = 600_000;
/// A peer that had no slot for us is not dialled for this long.
const AFTER_REFUSAL_MS: u64 = 60_000;
const MAX_FAILED_DIALS: usize = 64;

pub(super) struct Dialler {
    pub(super) planner: Planner,
    /// Whether to learn addresses from peers.
    pub(super) discovers: bool,
    started: Instant,
    /// The planner's dials, and the connections that they have become.
    pub(super) dials: HashMap<ConnectionId, Contact>,
    /// The connected peers that have identified themselves, and so can be asked for addresses.
    pub(super) identified: BTreeSet<PeerId>,
    asking_interval: Duration,
    asked_at: Instant,
    /// Oldest first.
    pub(super) failed_dials: VecDeque<FailedDial>,
}

impl Dialler {
    pub(super) fn new(saved: &SavedPeers, discovers: bool) -> Self {
        Self {
            planner: restored_planner(saved),
            discovers,
            started: Instant::now(),
            dials: HashMap::new(),
            identified: BTreeSet::new(),
            asking_interval: FIRST_ASKING_INTERVAL,
            asked_at: Instant::now(),
            failed_dials: VecDeque::new(),
        }
    }

    /// The planner's time.
    pub(super) fn now_ms(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }

    /// What the planner knows, together with these bans.
    pub(super) fn saved_with(&self, bans: Vec<TimedBan>) -> SavedPeers {
        let mut saved =
            SavedPeers { anchors: self.planner.anchors(), bans, ..SavedPeers::default() };
        for Contact { peer, addresses } in self.planner.saved() {
            for address in addresses {
                saved.addresses.push(address.with(Protocol::P2p(peer)));
            }
            if self.planner.is_tried(&peer) {
                saved.tried.push(peer);
            }
        }
        saved
    }

    /// A random peer to ask for addresses, if that is due.
    pub(super) fn next_to_ask(&mut self) -> Option<PeerId> {
        let interval =
            if self.planner.wants_more() { self.asking_interval } else { IDLE_ASKING_INTERVAL };
        if self.asked_at.elapsed() < interval {
            return None;
        }
        let peer = *fastrand::choice(&self.identified)?;
        self.asked_at = Instant::now();
        self.asking_interval = MAX_ASKING_INTERVAL.min(2 * self.asking_interval);
        Some(peer)
    }

    pub(super) fn on_disconnected(&mut self, peer: &PeerId) {
        self.planner.ended(peer);
        self.identified.remove(peer);
    }

    /// Keeps away from a peer that we have chosen to leave.
    pub(super) fn avoid(&mut self, peer: &PeerId) {
        self.planner.postpone(peer, self.now_ms() + AFTER_LEAVING_MS);
    }

    pub(super) fn on_turned_away(&mut self, peer: &PeerId) {
        self.planner.turned_away(peer, self.now_ms() + AFTER_REFUSAL_MS);
    }

    pub(super) fn on_dial_failed(&mut self, id: ConnectionId, error: &DialError) {
        let Some(contact) = self.dials.remove(&id) else { return };
        self.planner.ended(&contact.peer);
        self.note_failure(contact.peer, &contact.addresses[0], probe::explain(error));
    }

    /// Keeps a failure for the operator to see, in place of any earlier one of the same address.
    pub(super) fn note_failure(&mut self, peer: PeerId, address: &Multiaddr, reason: String) {
        let address = without_id(address.clone()).with(Protocol::P2p(peer)).to_string();
        tracing::debug!(%address, "a dial failed: {reason}");
        self.failed_dials.retain(|failed| failed.address != address);
        if self.failed_dials.len() == MAX_FAILED_DIALS {
            self.failed_dials.pop_front();
        }
        self.failed_dials.push_back(FailedDial { address, reason, at_ms: unix_ms() });
    }
}

fn restored_planner(saved: &SavedPeers) -> Planner {
    let mut by_peer = BTreeMap::<PeerId, Vec<Multiaddr>>::new();
    for address in &saved.addresses {
        if let Some(peer) = peer_id_of(address) {
            by_peer.entry(peer).or_default().push(without_id(address.clone()));
        }
    }
    let mut planner = Planner::new(fastrand::u64(..));
    for (peer, addresses) in by_peer {
        planner.restore(Contact { peer, addresses }, saved.tried.contains(&peer));
        if saved.anchors.contains(&peer) {
            planner.restore_anchor(peer);
        }
    }
    planner
}
