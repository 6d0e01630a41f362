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
    /// Whether to tell it of an event.
    pub(super) hears: fn(&FromSwarm) -> bool,
    /// Without this, its dials fail at once.
    pub(super) may_dial: bool,
}

/// Whether a peer claims to see us at some address.
pub(super) fn is_candidate(event: &FromSwarm) -> bool {
    matches!(event, FromSwarm::NewExternalAddrCandidate(_))
}

/// Whether one of our listening addresses has come or gone.
pub(super) fn is_listen_address(event: &FromSwarm) -> bool {
    matches!(event, FromSwarm::NewListenAddr(_) | FromSwarm::ExpiredListenAddr(_))
}

/// Whether a relayed connection has opened or closed.
pub(super) fn is_relayed_connection(event: &FromSwarm) -> bool {
    match event {
        FromSwarm::ConnectionEstablished(ConnectionEstablished { endpoint, .. })
        | FromSwarm::ConnectionClosed(ConnectionClosed { endpoint, .. }) => endpoint.is_relayed(),
        _ => false,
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
        // These are whatever addresses a peer has listed.
        let is_hearsay = matches!(event, FromSwarm::NewExternalAddrOfPeer(_));
        if !is_hearsay && (self.hears)(&event) {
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
