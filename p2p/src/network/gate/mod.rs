//! Bans and connection limits, by peer and by address.

#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet, VecDeque},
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

use crate::{
    address::{origin_of, subnet_of},
    limits::*,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Refusal {
    #[error("it is banned")]
    Banned,
    #[error("there are too many connections")]
    Full,
}

struct Connection {
    /// `None` during an inbound handshake.
    peer: Option<PeerId>,
    origin: Option<IpAddr>,
    outbound: bool,
}

impl Connection {
    fn subnet(&self) -> Option<IpAddr> {
        self.origin.map(subnet_of)
    }
}

#[derive(Default)]
pub(super) struct Gate {
    connections: HashMap<ConnectionId, Connection>,
    /// Dials to bootnodes, which no limit stops.
    exempt: HashSet<ConnectionId>,
    /// Connections that gave up their slot, and are still to be closed.
    evicted: Vec<(ConnectionId, PeerId)>,
    /// Oldest first.
    bans: VecDeque<(Instant, PeerId, Option<IpAddr>)>,
}

impl Gate {
    pub(super) fn exempt(&mut self, dial: ConnectionId) {
        self.exempt.insert(dial);
    }

    /// Bans a peer and its address. Returns it and every other peer connected from there.
    pub(super) fn ban(&mut self, peer: PeerId, origin: Option<IpAddr>) -> Vec<PeerId> {
        if self.bans.len() == MAX_BANS {
            self.bans.pop_front();
        }
        self.bans.push_back((Instant::now(), peer, origin));
        let neighbours =
            self.connections.values().filter(|open| origin.is_some() && open.origin == origin);
        neighbours.filter_map(|open| open.peer).chain([peer]).collect()
    }

    pub(super) fn is_banned(&self, peer: Option<PeerId>, origin: Option<IpAddr>) -> bool {
        let mut current =
            self.bans.iter().rev().take_while(|(since, ..)| since.elapsed() < BAN_TIME);
        current.any(|(_, who, from)| Some(*who) == peer || (origin.is_some() && *from == origin))
    }

    pub(super) fn outbound(&self) -> usize {
        self.count(|open| open.outbound)
    }

    fn count(&self, matches: impl Fn(&Connection) -> bool) -> usize {
        self.connections.values().filter(|open| matches(open)).count()
    }

    fn admit(&mut self, id: ConnectionId, new: Connection) -> Result<(), Refusal> {
        self.connections.remove(&id);
        if self.is_banned(new.peer, new.origin) {
            return Err(Refusal::Banned);
        }
        let alike = |open: &Connection| open.outbound == new.outbound && open.origin == new.origin;
        let there = if new.origin.is_some() { self.count(alike) } else { 0 };
        let with_peer = self.count(|open| open.peer.is_some() && open.peer == new.peer);
        let full = match (new.outbound, new.peer) {
            _ if with_peer >= MAX_CONNECTIONS_PER_PEER => true,
            (true, _) if self.exempt.contains(&id) => false,
            (true, _) => self.outbound() >= MAX_OUTBOUND || there >= MAX_OUTBOUND_PER_ADDRESS,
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
        let inbound = self.connections.iter().filter(|(_, open)| !open.outbound);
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
        remote: &Multiaddr,
        outbound: bool,
    ) -> Result<dummy::ConnectionHandler, ConnectionDenied> {
        let connection = Connection { peer, origin: origin_of(remote), outbound };
        self.admit(id, connection).map_err(ConnectionDenied::new)?;
        Ok(dummy::ConnectionHandler)
    }
}

impl NetworkBehaviour for Gate {
    type ConnectionHandler = dummy::ConnectionHandler;
    type ToSwarm = Infallible;

    fn handle_pending_inbound_connection(
        &mut self,
        id: ConnectionId,
        _: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<(), ConnectionDenied> {
        self.open(id, None, remote, false).map(drop)
    }

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        _: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Self::ConnectionHandler, ConnectionDenied> {
        self.open(id, Some(peer), remote, false)
    }

    fn handle_pending_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: Option<PeerId>,
        _: &[Multiaddr],
        _: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        if self.is_banned(peer, None) {
            return Err(ConnectionDenied::new(Refusal::Banned));
        }
        if self.outbound() >= MAX_OUTBOUND && !self.exempt.contains(&id) {
            return Err(ConnectionDenied::new(Refusal::Full));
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
        self.open(id, Some(peer), remote, true)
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
