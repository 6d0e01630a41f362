//! Bans and connection limits, by peer and by address.

mod bans;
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

use self::bans::Bans;
pub use self::bans::{BanTarget, TimedBan};
use crate::{
    Scope,
    address::{is_circuit, origin_of, subnet_of},
    limits::*,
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

#[derive(Clone, Copy)]
struct Connection {
    /// `None` during an inbound handshake.
    peer: Option<PeerId>,
    /// `None` on loopback, and through a relay.
    origin: Option<IpAddr>,
    outbound: bool,
    /// The relay that it goes through.
    relay: Option<IpAddr>,
}

impl Connection {
    fn subnet(&self) -> Option<IpAddr> {
        self.origin.map(subnet_of)
    }
}

#[derive(Default)]
pub(super) struct Gate {
    connections: HashMap<ConnectionId, Connection>,
    /// Inbound connections that have no slot, and since when.
    guests: HashMap<ConnectionId, (Connection, Instant)>,
    /// Dials that we chose, and whose number we keep low ourselves.
    exempt: HashSet<ConnectionId>,
    /// Connections that gave up their slot, and are still to be closed.
    evicted: Vec<(ConnectionId, PeerId)>,
    pub(super) bans: Bans,
}

impl Gate {
    pub(super) fn exempt(&mut self, dial: ConnectionId) {
        self.exempt.insert(dial);
    }

    pub(super) fn is_exempt(&self, id: ConnectionId) -> bool {
        self.exempt.contains(&id)
    }

    pub(super) fn is_guest(&self, id: ConnectionId) -> bool {
        self.guests.contains_key(&id)
    }

    /// The guests whose time is over.
    pub(super) fn late_guests(&self) -> Vec<ConnectionId> {
        self.guests
            .iter()
            .filter(|(_, (_, since))| since.elapsed() > GUEST_TIME)
            .map(|(id, _)| *id)
            .collect()
    }

    /// Returns the connected peers that the ban covers.
    pub(super) fn ban(&mut self, ban: TimedBan) -> Vec<PeerId> {
        let covered =
            self.connections.values().filter(|open| ban.target.covers(open.peer, open.origin));
        let peers = covered.filter_map(|open| open.peer).collect();
        self.bans.add(ban);
        peers
    }

    /// Outbound connections that a peer made us open.
    fn unchosen(&self) -> usize {
        self.connections
            .iter()
            .filter(|(id, open)| open.outbound && !self.exempt.contains(id))
            .count()
    }

    fn count(&self, matches: impl Fn(&Connection) -> bool) -> usize {
        self.connections.values().filter(|open| matches(open)).count()
    }

    fn admit(&mut self, id: ConnectionId, new: Connection) -> Result<(), Refusal> {
        self.connections.remove(&id);
        if self.bans.cover(new.peer, new.origin) {
            return Err(Refusal::Banned);
        }
        let alike = |open: &Connection| open.outbound == new.outbound && open.origin == new.origin;
        let there = if new.origin.is_some() { self.count(alike) } else { 0 };
        let with_peer = self.count(|open| open.peer.is_some() && open.peer == new.peer);
        let full = match (new.outbound, new.peer) {
            _ if with_peer >= MAX_CONNECTIONS_PER_PEER => true,
            (true, _) if self.exempt.contains(&id) => false,
            (true, _) => self.unchosen() >= MAX_OUTBOUND || there >= MAX_OUTBOUND_PER_ADDRESS,
            _ if new.relay.is_some() => {
                let circuits = |through: &dyn Fn(IpAddr) -> bool| {
                    self.count(|open| !open.outbound && open.relay.is_some_and(through))
                };
                circuits(&|_| true) >= MAX_CIRCUITS
                    || circuits(&|relay| Some(relay) == new.relay) >= MAX_CIRCUITS_PER_RELAY
            }
            _ if there >= MAX_INBOUND_PER_ADDRESS => true,
            (false, None) => !self.may_shake_hands(&new),
            (false, Some(_)) => self.inbound().count() >= MAX_INBOUND && !self.evict_for(&new),
        };
        if full {
            return Err(Refusal::Full);
        }
        self.connections.insert(id, new);
        Ok(())
    }

    fn may_shake_hands(&self, new: &Connection) -> bool {
        let first = self.count(|open| open.peer.is_none() && open.subnet() == new.subnet()) == 0;
        self.count(|open| open.peer.is_none())
            < MAX_HANDSHAKES + if first { SPARE_HANDSHAKES } else { 0 }
    }

    fn inbound(&self) -> impl Iterator<Item = (ConnectionId, PeerId, Option<IpAddr>)> {
        let inbound =
            self.connections.iter().filter(|(_, open)| !open.outbound && open.relay.is_none());
        inbound.filter_map(|(id, open)| Some((*id, open.peer?, open.subnet())))
    }

    /// Drops the newest inbound connection of the subnet that has most, if that subnet then still
    /// has as many as the newcomer's. So slots only ever spread out, and old peers stay.
    fn evict_for(&mut self, new: &Connection) -> bool {
        let crowd = |subnet| self.inbound().filter(|(.., theirs)| *theirs == subnet).count();
        let remote = self.inbound().filter(|(.., subnet)| subnet.is_some());
        let newest = remote.map(|(id, peer, subnet)| (crowd(subnet), id, peer)).max();
        let Some((_, id, peer)) = newest.filter(|(most, ..)| *most > crowd(new.subnet()) + 1)
        else {
            return false;
        };
        self.connections.remove(&id);
        self.evicted.push((id, peer));
        true
    }

    fn open(
        &mut self,
        id: ConnectionId,
        peer: Option<PeerId>,
        [local, remote]: [&Multiaddr; 2],
        outbound: bool,
    ) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        // The address of a circuit is the relay's, which is not to blame for what it carries.
        let circuit = [local, remote].into_iter().find(|address| is_circuit(address));
        let relay = circuit
            .map(|address| origin_of(address).unwrap_or(std::net::Ipv4Addr::LOCALHOST.into()));
        let connection = Connection {
            peer,
            origin: origin_of(remote).filter(|_| relay.is_none()),
            outbound,
            relay,
        };
        match self.admit(id, connection) {
            Err(Refusal::Full) if self.may_visit(&connection) => {
                _ = self.guests.insert(id, (connection, Instant::now()))
            }
            admitted => admitted.map_err(ConnectionDenied::new)?,
        }
        Ok(dummy::ConnectionHandler)
    }

    /// A newcomer that finds every slot taken is still given addresses.
    fn may_visit(&self, new: &Connection) -> bool {
        let is_newcomer = !new.outbound
            && new.relay.is_none()
            && new.peer.is_some()
            && self.count(|open| open.peer == new.peer) == 0;
        let from_there = self
            .guests
            .values()
            .filter(|(guest, _)| new.origin.is_some() && guest.subnet() == new.subnet());
        is_newcomer
            && self.guests.len() < MAX_GUESTS
            && from_there.count() < MAX_INBOUND_PER_ADDRESS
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
        self.open(id, None, [local, remote], false).map(drop)
    }

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.open(id, Some(peer), [local, remote], false)
    }

    fn handle_pending_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        _: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        if self.bans.cover(peer, None) {
            return Err(ConnectionDenied::new(Refusal::Banned));
        }
        if self.unchosen() >= MAX_OUTBOUND && !self.exempt.contains(&id) {
            return Err(ConnectionDenied::new(Refusal::Full));
        }
        let is_public = |address| Scope::of(address) == Some(Scope::Public);
        if !self.exempt.contains(&id) && !addresses.iter().all(is_public) {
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
        self.open(id, Some(peer), [remote, remote], true)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        let ended = match event {
            FromSwarm::ConnectionClosed(event) => event.connection_id,
            FromSwarm::DialFailure(event) => event.connection_id,
            FromSwarm::ListenFailure(event) => event.connection_id,
            _ => return,
        };
        self.connections.remove(&ended);
        self.exempt.remove(&ended);
        self.guests.remove(&ended);
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Infallible>> {
        // The swarm polls again after each connection that it has handled.
        self.evicted.pop().map_or(Poll::Pending, |(id, peer_id)| {
            Poll::Ready(ToSwarm::CloseConnection { peer_id, connection: CloseConnection::One(id) })
        })
    }
}
