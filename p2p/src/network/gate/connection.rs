//! A connection, as the limits see it.

use std::net::{IpAddr, Ipv4Addr};

use libp2p::{Multiaddr, PeerId};

use crate::{
    address::{is_circuit, origin_of, subnet_of},
    ban::BanTarget,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Inbound,
    Outbound,
}

#[derive(Clone, Copy)]
pub(super) struct Connection {
    /// `None` during an inbound handshake.
    pub(super) peer: Option<PeerId>,
    /// `None` on loopback, and through a relay.
    pub(super) origin: Option<IpAddr>,
    pub(super) direction: Direction,
    /// The relay that it goes through.
    pub(super) relay: Option<IpAddr>,
}

impl Connection {
    pub(super) fn inbound(peer: Option<PeerId>, local: &Multiaddr, remote: &Multiaddr) -> Self {
        // A relayed connection shows its relay in our own address.
        let address = if is_circuit(local) { local } else { remote };
        Self::new(Direction::Inbound, peer, address)
    }

    pub(super) fn outbound(peer: Option<PeerId>, address: &Multiaddr) -> Self {
        Self::new(Direction::Outbound, peer, address)
    }

    fn new(direction: Direction, peer: Option<PeerId>, address: &Multiaddr) -> Self {
        let origin = origin_of(address);
        if is_circuit(address) {
            // The address is the relay's, which is not to blame for what it carries.
            let relay = origin.unwrap_or(Ipv4Addr::LOCALHOST.into());
            Self { peer, origin: None, direction, relay: Some(relay) }
        } else {
            Self { peer, origin, direction, relay: None }
        }
    }

    pub(super) fn is_inbound(&self) -> bool {
        self.direction == Direction::Inbound
    }

    pub(super) fn is_outbound(&self) -> bool {
        self.direction == Direction::Outbound
    }

    pub(super) fn subnet(&self) -> Option<IpAddr> {
        self.origin.map(subnet_of)
    }

    pub(super) fn is_covered_by(&self, target: BanTarget) -> bool {
        match target {
            BanTarget::Peer(peer) => self.peer == Some(peer),
            BanTarget::Origin(origin) => self.origin == Some(origin),
        }
    }

    pub(super) fn is_handshake(&self) -> bool {
        self.peer.is_none()
    }

    /// Whether it counts towards [`crate::limits::MAX_INBOUND`].
    pub(super) fn takes_inbound_slot(&self) -> bool {
        self.is_inbound() && self.relay.is_none() && !self.is_handshake()
    }
}
