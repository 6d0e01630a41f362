//! The life of a peer's connections.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use libp2p::{
    Multiaddr, PeerId, core::ConnectedPoint, identify, ping, request_response::OutboundRequestId,
    swarm::ConnectionId,
};

use super::Driver;
use crate::{
    Scope,
    address::{is_circuit, origin_of},
    limits::REQUEST_TIMEOUT,
    network::{PeerInfo, allowance::Allowance, frame::Traffic},
    wire::{Offer, Status},
};

/// A peer of another network stays this long, so that it learns why it is dropped.
const FOREIGN_TIME: Duration = Duration::from_secs(1);
/// A connection that has done its job stays this long, so that the other end sees it.
const SPARE_TIME: Duration = Duration::from_secs(3);
const DEPARTED_PEERS: usize = 1024;
const MAX_AGENT_LENGTH: usize = 64;

struct Connection {
    address: Multiaddr,
    /// It only showed the peer that it can be dialled, or a direct one has taken its place.
    spare_since: Option<Instant>,
}

/// A peer with at least one connection that has a slot.
pub(super) struct Peer {
    connections: BTreeMap<ConnectionId, Connection>,
    /// That of its first direct connection, or else of its circuit.
    pub(super) address: Multiaddr,
    pub(super) outbound: bool,
    pub(super) agent: String,
    since: Instant,
    /// It is of another network.
    is_foreign: bool,
    /// The tip and the offer that we told it last, and when.
    pub(super) told: Option<((Status, Offer), Instant)>,
    pub(super) status_request: Option<OutboundRequestId>,
    pub(super) allowance: Allowance,
    pub(super) traffic: Arc<Traffic>,
    /// All of that, at the last ping.
    pinged_at_bytes: u64,
    /// How far its clock was ahead of ours at its last two statuses, the later first.
    pub(super) clock_offsets_ms: Option<[i64; 2]>,
}

/// What is remembered of a peer that has left: its blocks may still be checked and earn a ban,
/// and coming back must not refill its allowance.
pub(super) struct Departed {
    pub(super) id: PeerId,
    pub(super) origin: Option<IpAddr>,
    allowance: Allowance,
}

impl Peer {
    /// The address that it is held to. A relay's is not.
    pub(super) fn origin(&self) -> Option<IpAddr> {
        origin_of(&self.address).filter(|_| !is_circuit(&self.address))
    }

    /// The smaller of two, so that one delayed status shows no difference.
    pub(super) fn clock_offset_ms(&self) -> Option<i64> {
        self.clock_offsets_ms?.into_iter().min_by_key(|offset| offset.unsigned_abs())
    }

    fn add(&mut self, id: ConnectionId, address: &Multiaddr, is_unchosen_dial: bool) {
        let (is_circuit, was_direct) = (is_circuit(address), !is_circuit(&self.address));
        let is_spare =
            was_direct && !self.connections.is_empty() && (is_circuit || is_unchosen_dial);
        if !is_circuit && !was_direct {
            self.address = address.clone();
            self.connections
                .values_mut()
                .for_each(|circuit| circuit.spare_since = Some(Instant::now()));
        }
        let spare_since = is_spare.then(Instant::now);
        self.connections.insert(id, Connection { address: address.clone(), spare_since });
    }

    /// Takes away one of several connections.
    fn remove(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        let rank = |open: &&mut Connection| (open.spare_since.is_some(), is_circuit(&open.address));
        // If the one that was to stay is gone, a spare one is needed after all.
        if let Some(best) = self.connections.values_mut().min_by_key(rank) {
            (best.spare_since, self.address) = (None, best.address.clone());
        }
    }
}

impl Driver {
    pub(super) fn on_connected(
        &mut self,
        id: PeerId,
        connection: ConnectionId,
        endpoint: &ConnectedPoint,
    ) {
        let address = match endpoint {
            ConnectedPoint::Listener { local_addr, .. } if endpoint.is_relayed() => local_addr,
            _ => endpoint.get_remote_address(),
        };
        let gate = &self.swarm.behaviour().gate;
        if gate.is_guest(connection) {
            self.finding.guests.insert(connection, (address.clone(), false));
            return;
        }
        let (now, origin) = (Instant::now(), origin_of(address).filter(|_| !is_circuit(address)));
        let same = |left: &&Departed| left.id == id || (origin.is_some() && left.origin == origin);
        let allowance = self.departed.iter().rfind(same).map(|left| left.allowance);
        let peer = self.peers.entry(id).or_insert_with(|| Peer {
            connections: BTreeMap::new(),
            address: address.clone(),
            outbound: endpoint.is_dialer(),
            agent: String::new(),
            since: now,
            is_foreign: false,
            told: None,
            status_request: None,
            allowance: allowance.unwrap_or(Allowance::full(now)),
            traffic: Arc::default(),
            pinged_at_bytes: 0,
            clock_offsets_ms: None,
        });
        // One that follows a circuit has come through a hole, which strangers do not have.
        let is_stranger =
            endpoint.is_listener() && !is_circuit(address) && !is_circuit(&peer.address);
        peer.add(connection, address, endpoint.is_dialer() && !gate.is_exempt(connection));
        let (best, traffic) = (peer.address.clone(), peer.traffic.clone());
        self.shown.traffic.send_modify(|all| _ = all.insert(id, traffic));
        self.update(&id, |shown| shown.address = best);
        if is_stranger {
            self.shown
                .info
                .send_modify(|info| info.reached_from = info.reached_from.max(Scope::of(address)));
        }
        self.bootnodes.connected(connection, id);
        if self.shown.info.borrow().peers.contains_key(&id) {
            self.on_joined(id);
        }
        self.send_statuses();
    }

    pub(super) fn on_closed(&mut self, id: PeerId, connection: ConnectionId) {
        self.bootnodes.closed(connection);
        self.finding.guests.remove(&connection);
        self.finding.dialling.remove(&connection);
        match self.peers.get_mut(&id) {
            Some(peer) if peer.connections.keys().any(|open| *open != connection) => {
                peer.remove(connection);
                let address = peer.address.clone();
                self.update(&id, |shown| shown.address = address);
            }
            _ => self.forget(id),
        }
    }

    /// Closes what has had its time, and drops peers that never told us their tip.
    pub(super) fn tend_connections(&mut self) {
        let connections = self.peers.values().flat_map(|peer| &peer.connections);
        let spare = connections
            .filter(|(_, open)| open.spare_since.is_some_and(|since| since.elapsed() > SPARE_TIME));
        for connection in spare.map(|(id, _)| *id).chain(self.swarm.behaviour().gate.late_guests())
        {
            self.swarm.close_connection(connection);
        }
        let silent = self.peers.iter().filter(|(id, peer)| match peer.is_foreign {
            true => peer.since.elapsed() > FOREIGN_TIME,
            false => {
                peer.since.elapsed() > REQUEST_TIMEOUT
                    && !self.shown.info.borrow().peers.contains_key(id)
            }
        });
        for id in Vec::from_iter(silent.map(|(id, _)| *id)) {
            self.bootnodes.refused(id, "it does not say what its tip is");
            self.disconnect(id);
        }
    }

    pub(super) fn on_ping(&mut self, ping::Event { peer: id, connection, result }: ping::Event) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        let bytes = peer.traffic.received.load(Ordering::Relaxed)
            + peer.traffic.sent.load(Ordering::Relaxed);
        // On a slow link a ping waits behind the responses.
        let is_busy = bytes - std::mem::replace(&mut peer.pinged_at_bytes, bytes)
            >= crate::limits::LEAST_PROGRESS;
        match result {
            Ok(time) => self.update(&id, |shown| shown.ping_ms = Some(time.as_millis() as u32)),
            Err(_) if is_busy => {}
            Err(_) => _ = self.swarm.close_connection(connection),
        }
    }

    pub(super) fn on_identified(
        &mut self,
        id: PeerId,
        connection: ConnectionId,
        info: identify::Info,
    ) {
        let Some(peer) = self.peers.get_mut(&id) else {
            return self.meet_guest(connection, id, info);
        };
        if info.protocol_version != self.network_name {
            let theirs = printable(&info.protocol_version, 2 * self.network_name.len());
            let reason =
                format!("its version and genesis are {theirs}, and ours {}", self.network_name);
            if !self.bootnodes.refused(id, &reason) {
                tracing::debug!(peer = %id, address = %peer.address, "{reason}");
            }
            peer.is_foreign = true;
            return self.finding.planner.forget(&id);
        }
        peer.agent = printable(&info.agent_version, MAX_AGENT_LENGTH);
        let (agent, address) = (peer.agent.clone(), peer.address.clone());
        self.update(&id, |shown| shown.agent = agent);
        self.note_services(id, &address, &info.protocols);
        self.meet(id, info);
    }

    /// Counts a message that was dropped for passing a rate.
    pub(super) fn on_excess(&mut self, id: PeerId) {
        if self
            .peers
            .get_mut(&id)
            .is_some_and(|peer| !peer.allowance.excess.take(1, Instant::now()))
        {
            tracing::warn!(peer = %id, "disconnecting a peer that keeps sending too much");
            self.disconnect(id);
        }
    }

    pub(super) fn disconnect(&mut self, id: PeerId) {
        self.swarm.disconnect_peer_id(id).ok();
        self.forget(id);
    }

    fn forget(&mut self, id: PeerId) {
        let Some(peer) = self.peers.remove(&id) else { return };
        self.finding.left(&id);
        self.forget_services(&id);
        if self.departed.len() == DEPARTED_PEERS {
            self.departed.pop_front();
        }
        self.departed.push_back(Departed { id, origin: peer.origin(), allowance: peer.allowance });
        if self.shown.info.send_if_modified(|info| info.peers.remove(&id).is_some()) {
            tracing::info!(peer = %id, "peer disconnected");
        }
        self.shown.offers.send_if_modified(|offers| offers.remove(&id).is_some());
        self.shown.traffic.send_modify(|all| _ = all.remove(&id));
    }

    fn update(&self, id: &PeerId, change: impl FnOnce(&mut PeerInfo)) {
        self.shown.info.send_if_modified(|info| info.peers.get_mut(id).map(change).is_some());
    }
}

/// A peer's text, made safe for a log or a terminal.
fn printable(text: &str, length: usize) -> String {
    text.chars().filter(char::is_ascii_graphic).take(length).collect()
}
