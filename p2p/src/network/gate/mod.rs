//! Decides which connections to take: bans, and limits by peer, by address and by subnet.
//!
//! Identities cost nothing, so most limits count addresses. Inbound, outbound and relayed
//! connections and handshakes each have slots of their own, so that a flood of one kind leaves the
//! others free.

mod bans;
mod connection;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    net::IpAddr,
    task::{Context, Poll},
    time::Instant,
};

use libp2p::{
    Multiaddr, PeerId,
    core::{Endpoint, transport::PortUse},
    swarm::{
        CloseConnection, ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, ToSwarm,
        dummy,
    },
};

use self::{bans::Bans, connection::Connection};
use crate::{
    address::Scope,
    ban::{BanTarget, TimedBan},
    limits::{
        GUEST_TIME, MAX_CIRCUITS, MAX_CIRCUITS_PER_RELAY, MAX_CONNECTIONS_PER_PEER, MAX_GUESTS,
        MAX_HANDSHAKES, MAX_INBOUND, MAX_INBOUND_PER_ADDRESS, MAX_OUTBOUND,
        MAX_OUTBOUND_PER_ADDRESS, SPARE_HANDSHAKES,
    },
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Refusal {
    #[error("it is banned")]
    Banned,
    #[error("there are too many connections")]
    Full,
    #[error("a peer asked for a dial to an address that is not public")]
    NotPublic,
}

/// An inbound connection that has no slot, and stays only to be given addresses.
struct Guest {
    subnet: Option<IpAddr>,
    since: Instant,
}

pub(super) struct Gate {
    /// For inbound connections of every kind together.
    inbound_sockets: usize,
    connections: HashMap<ConnectionId, Connection>,
    guests: HashMap<ConnectionId, Guest>,
    /// The dials that we chose to make, and whose number we keep low ourselves. Any other is a
    /// *dial-back*, which a peer has asked for.
    own_dials: HashSet<ConnectionId>,
    /// Connections that gave up their slot, and are still to be closed.
    evicted: Vec<(ConnectionId, PeerId)>,
    pub(super) bans: Bans,
}

impl Gate {
    pub(super) fn new(inbound_sockets: usize) -> Self {
        Self {
            inbound_sockets,
            connections: HashMap::new(),
            guests: HashMap::new(),
            own_dials: HashSet::new(),
            evicted: Vec::new(),
            bans: Bans::default(),
        }
    }

    pub(super) fn add_own_dial(&mut self, id: ConnectionId) {
        self.own_dials.insert(id);
    }

    pub(super) fn is_own_dial(&self, id: ConnectionId) -> bool {
        self.own_dials.contains(&id)
    }

    pub(super) fn is_guest(&self, id: ConnectionId) -> bool {
        self.guests.contains_key(&id)
    }

    /// The guests whose time is over.
    pub(super) fn expired_guests(&self) -> Vec<ConnectionId> {
        let expired = self.guests.iter().filter(|(_, guest)| guest.since.elapsed() > GUEST_TIME);
        expired.map(|(id, _)| *id).collect()
    }

    /// Puts a ban in force, and gives the connected peers that it covers.
    pub(super) fn ban(&mut self, ban: TimedBan) -> Vec<PeerId> {
        let covered = self.connections.values().filter(|open| open.is_covered_by(ban.target));
        let peers = covered.filter_map(|open| open.peer).collect();
        self.bans.add(ban);
        peers
    }

    fn count(&self, matches: impl Fn(&Connection) -> bool) -> usize {
        self.connections.values().filter(|open| matches(open)).count()
    }

    fn dial_back_count(&self) -> usize {
        self.connections
            .iter()
            .filter(|(id, open)| open.is_outbound() && !self.is_own_dial(**id))
            .count()
    }

    /// Gives a connection a slot, or takes it as a guest, or refuses it.
    fn open(
        &mut self,
        id: ConnectionId,
        new: Connection,
    ) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        match self.admit(id, new) {
            Ok(()) => {}
            Err(Refusal::Full) if self.may_be_guest(&new) => {
                self.guests.insert(id, Guest { subnet: new.subnet(), since: Instant::now() });
            }
            Err(refusal) => return Err(ConnectionDenied::new(refusal)),
        }
        Ok(dummy::ConnectionHandler)
    }

    fn admit(&mut self, id: ConnectionId, new: Connection) -> Result<(), Refusal> {
        // An inbound connection comes here twice, and its handshake must not count against it.
        self.connections.remove(&id);
        if self.bans.all().iter().any(|ban| new.is_covered_by(ban.target)) {
            return Err(Refusal::Banned);
        }
        if !self.find_slot(id, &new) {
            return Err(Refusal::Full);
        }
        self.connections.insert(id, new);
        Ok(())
    }

    /// Whether there is a slot for a connection. Another may be evicted for it.
    fn find_slot(&mut self, id: ConnectionId, new: &Connection) -> bool {
        let with_its_peer = self.count(|open| !open.is_handshake() && open.peer == new.peer);
        if with_its_peer >= MAX_CONNECTIONS_PER_PEER {
            return false;
        }
        // Handshakes count apart, so that one more node behind a crowded address can be a guest.
        let with_its_origin = self.count(|open| {
            let is_alike =
                open.direction == new.direction && open.is_handshake() == new.is_handshake();
            is_alike && open.origin.is_some() && open.origin == new.origin
        });
        if new.is_outbound() {
            return self.is_own_dial(id)
                || (self.dial_back_count() < MAX_OUTBOUND
                    && with_its_origin < MAX_OUTBOUND_PER_ADDRESS);
        }
        if new.relay.is_some() {
            let relayed = self.count(|open| open.is_inbound() && open.relay.is_some());
            let through_its_relay = self.count(|open| open.is_inbound() && open.relay == new.relay);
            return relayed < MAX_CIRCUITS && through_its_relay < MAX_CIRCUITS_PER_RELAY;
        }
        if with_its_origin >= MAX_INBOUND_PER_ADDRESS {
            return false;
        }
        if new.is_handshake() {
            return self.has_room_for_handshake(new);
        }
        self.count(Connection::takes_inbound_slot) < MAX_INBOUND || self.evict_for(new)
    }

    fn has_room_for_handshake(&self, new: &Connection) -> bool {
        let sockets =
            self.count(|open| open.is_inbound() && open.relay.is_none()) + self.guests.len();
        if sockets >= self.inbound_sockets {
            return false;
        }
        let from_its_subnet =
            self.count(|open| open.is_handshake() && open.subnet() == new.subnet());
        let spare = if from_its_subnet == 0 { SPARE_HANDSHAKES } else { 0 };
        self.count(Connection::is_handshake) < MAX_HANDSHAKES + spare
    }

    /// Evicts the newest inbound connection of the subnet that has most, if that subnet then still
    /// has as many as the new connection's. So the slots only ever spread out, and old peers stay.
    fn evict_for(&mut self, new: &Connection) -> bool {
        let slots_of =
            |subnet| self.count(|open| open.takes_inbound_slot() && open.subnet() == subnet);
        // Connection ids ascend with time. Loopback has no subnet, and is never evicted.
        let victim = self
            .connections
            .iter()
            .filter(|(_, open)| open.takes_inbound_slot() && open.subnet().is_some())
            .max_by_key(|(id, open)| (slots_of(open.subnet()), **id));
        let Some((&id, victim)) = victim else { return false };
        let Some(peer) = victim.peer else { return false };
        if slots_of(victim.subnet()) <= slots_of(new.subnet()) + 1 {
            return false;
        }
        self.connections.remove(&id);
        self.evicted.push((id, peer));
        true
    }

    /// A new peer that finds every slot taken is still given addresses.
    fn may_be_guest(&self, new: &Connection) -> bool {
        let is_new_peer = self.count(|open| open.peer == new.peer) == 0;
        let from_its_subnet = self
            .guests
            .values()
            .filter(|guest| guest.subnet.is_some() && guest.subnet == new.subnet());
        new.takes_inbound_slot()
            && is_new_peer
            && self.guests.len() < MAX_GUESTS
            && from_its_subnet.count() < MAX_INBOUND_PER_ADDRESS
    }
}

impl NetworkBehaviour for Gate {
    type ConnectionHandler = dummy::ConnectionHandler;
    type ToSwarm = Infallible;

    fn handle_pending_inbound_connection(
        &mut self,
        id: ConnectionId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        self.open(id, Connection::inbound(None, local, remote)).map(drop)
    }

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.open(id, Connection::inbound(Some(peer), local, remote))
    }

    fn handle_pending_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        _: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        if peer.is_some_and(|peer| self.bans.contains(BanTarget::Peer(peer))) {
            return Err(ConnectionDenied::new(Refusal::Banned));
        }
        if self.is_own_dial(id) {
            return Ok(Vec::new());
        }
        if self.dial_back_count() >= MAX_OUTBOUND {
            return Err(ConnectionDenied::new(Refusal::Full));
        }
        let is_public = |address| Scope::of(address) == Some(Scope::Public);
        if !addresses.iter().all(is_public) {
            return Err(ConnectionDenied::new(Refusal::NotPublic));
        }
        Ok(Vec::new())
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        _: Endpoint,
        _: PortUse,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.open(id, Connection::outbound(Some(peer), remote))
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        let ended = match event {
            FromSwarm::ConnectionClosed(event) => event.connection_id,
            FromSwarm::DialFailure(event) => event.connection_id,
            FromSwarm::ListenFailure(event) => event.connection_id,
            _ => return,
        };
        self.connections.remove(&ended);
        self.own_dials.remove(&ended);
        self.guests.remove(&ended);
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Infallible>> {
        // The swarm polls again after each connection that it has handled.
        let Some((id, peer_id)) = self.evicted.pop() else { return Poll::Pending };
        Poll::Ready(ToSwarm::CloseConnection { peer_id, connection: CloseConnection::One(id) })
    }
}
