//! Filters what passes between the swarm and one of libp2p's behaviours, which would trust peers
//! too far.
//!
//! Left alone, such a behaviour would advertise an address that a peer claims to see us at, and
//! keep or dial the addresses that a peer lists.

use std::task::{Context, Poll};

use libp2p::{
    Multiaddr, PeerId,
    core::{Endpoint, transport::PortUse},
    swarm::{
        ConnectionClosed, ConnectionDenied, ConnectionId, DialError, DialFailure, FromSwarm,
        NetworkBehaviour, THandler, THandlerInEvent, THandlerOutEvent, ToSwarm,
        behaviour::ConnectionEstablished,
    },
};

/// A behaviour that can confirm no address of ours and add none to a dial.
pub(super) struct Filtered<B> {
    pub(super) inner: B,
    /// Whether to tell it of an address at which a peer claims to see us.
    pub(super) takes_candidate: fn(&Multiaddr) -> bool,
    /// Without this, its dials fail at once.
    pub(super) may_dial: bool,
    /// Whether to tell it when a relayed connection opens or closes.
    pub(super) sees_circuits: bool,
}

impl<B> Filtered<B> {
    fn lets_through(&self, event: &FromSwarm) -> bool {
        match event {
            FromSwarm::NewExternalAddrCandidate(candidate) => {
                (self.takes_candidate)(candidate.addr)
            }
            FromSwarm::ConnectionEstablished(ConnectionEstablished { endpoint, .. })
            | FromSwarm::ConnectionClosed(ConnectionClosed { endpoint, .. }) => {
                self.sees_circuits || !endpoint.is_relayed()
            }
            // These are whatever addresses a peer has listed.
            FromSwarm::NewExternalAddrOfPeer(_) => false,
            _ => true,
        }
    }
}

impl<B: NetworkBehaviour> NetworkBehaviour for Filtered<B> {
    type ConnectionHandler = THandler<B>;
    type ToSwarm = B::ToSwarm;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.inner.handle_established_inbound_connection(id, peer, local, remote)
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.inner.handle_established_outbound_connection(id, peer, remote, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        if self.lets_through(&event) {
            self.inner.on_swarm_event(event);
        }
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        id: ConnectionId,
        event: THandlerOutEvent<B>,
    ) {
        self.inner.on_connection_handler_event(peer, id, event);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<B::ToSwarm, THandlerInEvent<B>>> {
        loop {
            match std::task::ready!(self.inner.poll(cx)) {
                ToSwarm::ExternalAddrConfirmed(_) | ToSwarm::NewExternalAddrOfPeer { .. } => {}
                ToSwarm::Dial { opts } if !self.may_dial => {
                    let failure = DialFailure {
                        peer_id: opts.get_peer_id(),
                        error: &DialError::Aborted,
                        connection_id: opts.connection_id(),
                    };
                    self.inner.on_swarm_event(FromSwarm::DialFailure(failure));
                }
                action => return Poll::Ready(action),
            }
        }
    }
}
