//! Bans and connection limits, by peer and by address.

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
    swarm::{ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, ToSwarm, dummy},
};

use crate::{address::origin_of, limits::*};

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

#[derive(Default)]
pub(super) struct Gate {
    connections: HashMap<ConnectionId, Connection>,
    /// Dials to bootnodes, which no limit stops.
    exempt: HashSet<ConnectionId>,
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
            self.connections.values().filter(|it| origin.is_some() && it.origin == origin);
        neighbours.filter_map(|it| it.peer).chain([peer]).collect()
    }

    pub(super) fn is_banned(&self, peer: Option<PeerId>, origin: Option<IpAddr>) -> bool {
        let current = self.bans.iter().rev().take_while(|(since, ..)| since.elapsed() < BAN_TIME);
        { current }
            .any(|(_, who, from)| Some(*who) == peer || (origin.is_some() && *from == origin))
    }

    pub(super) fn outbound(&self) -> usize {
        self.count(|it| it.outbound)
    }

    fn count(&self, matches: impl Fn(&Connection) -> bool) -> usize {
        self.connections.values().filter(|it| matches(it)).count()
    }

    fn admit(&mut self, id: ConnectionId, new: Connection) -> Result<(), Refusal> {
        self.connections.remove(&id);
        if self.is_banned(new.peer, new.origin) {
            return Err(Refusal::Banned);
        }
        let alike = |it: &Connection| it.outbound == new.outbound && it.origin == new.origin;
        let there = if new.origin.is_some() { self.count(alike) } else { 0 };
        let full = match (new.outbound, new.peer) {
            (true, _) if self.exempt.contains(&id) => false,
            (true, _) => self.outbound() >= MAX_OUTBOUND || there >= MAX_OUTBOUND_PER_ADDRESS,
            _ if there >= MAX_INBOUND_PER_ADDRESS => true,
            (false, None) => self.count(|it| it.peer.is_none()) >= MAX_HANDSHAKES,
            (false, Some(_)) => self.count(|it| !it.outbound && it.peer.is_some()) >= MAX_INBOUND,
        };
        let with_peer = self.count(|it| it.peer.is_some() && it.peer == new.peer);
        if full || with_peer >= MAX_CONNECTIONS_PER_PEER {
            return Err(Refusal::Full);
        }
        self.connections.insert(id, new);
        Ok(())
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
            FromSwarm::ConnectionClosed(it) => it.connection_id,
            FromSwarm::DialFailure(it) => it.connection_id,
            FromSwarm::ListenFailure(it) => it.connection_id,
            _ => return,
        };
        self.connections.remove(&ended);
        self.exempt.remove(&ended);
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Infallible, Infallible>> {
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connect(gate: &mut Gate, peer: PeerId, host: &str, outbound: bool) -> Result<(), Refusal> {
        let origin = origin_of(&format!("/{host}/tcp/1").parse().unwrap());
        let id = ConnectionId::new_unchecked(gate.connections.len());
        gate.admit(id, Connection { peer: Some(peer), origin, outbound })
    }

    fn admitted(gate: &mut Gate, host: impl Fn(usize) -> String, outbound: bool) -> usize {
        (1..200).filter(|&i| connect(gate, PeerId::random(), &host(i), outbound).is_ok()).count()
    }

    #[test]
    fn one_address_gets_few_connections_whatever_its_identities() {
        let gate = &mut Gate::default();
        assert_eq!(admitted(gate, |_| "ip4/192.0.2.1".into(), false), MAX_INBOUND_PER_ADDRESS);
        assert_eq!(admitted(gate, |_| "ip4/192.0.2.1".into(), true), MAX_OUTBOUND_PER_ADDRESS);
        assert_eq!(
            admitted(gate, |i| format!("ip6/2001:db8::{i}"), false),
            MAX_INBOUND_PER_ADDRESS
        );
    }

    #[test]
    fn inbound_peers_leave_every_outbound_slot_free() {
        let gate = &mut Gate::default();
        assert_eq!(admitted(gate, |_| "ip4/127.0.0.1".into(), false), MAX_INBOUND);
        assert_eq!(admitted(gate, |i| format!("ip4/192.0.2.{i}"), true), MAX_OUTBOUND);
    }

    #[test]
    fn a_ban_holds_for_the_peer_and_its_address_but_not_for_loopback() {
        let (gate, [bad, neighbour, local]) =
            (&mut Gate::default(), [(); 3].map(|()| PeerId::random()));
        connect(gate, neighbour, "ip4/192.0.2.1", false).unwrap();
        assert_eq!(gate.ban(bad, Some([192, 0, 2, 1].into())), [neighbour, bad]);
        gate.ban(local, origin_of(&"/ip4/127.0.0.1".parse().unwrap()));
        assert_eq!(connect(gate, bad, "ip4/192.0.2.2", true), Err(Refusal::Banned));
        assert_eq!(connect(gate, PeerId::random(), "ip4/192.0.2.1", false), Err(Refusal::Banned));
        assert_eq!(connect(gate, local, "ip4/127.0.0.1", false), Err(Refusal::Banned));
        assert_eq!(connect(gate, PeerId::random(), "ip4/127.0.0.1", false), Ok(()));
    }
}
