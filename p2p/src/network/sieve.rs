//! Stands between the swarm and one of libp2p's behaviours, which would trust peers too far.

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

/// A behaviour that confirms no address of ours and adds none to a dial, and is held to these rules.
pub(super) struct Sieve<B> {
    pub(super) inner: B,
    /// Whether to tell it of an address at which a peer claims to see us.
    takes_candidate: fn(&Multiaddr) -> bool,
    /// Without this, its dials fail at once.
    may_dial: bool,
    /// Whether to tell it when a relayed connection opens or closes.
    sees_circuits: bool,
}

impl<B> Sieve<B> {
    pub(super) fn new(inner: B, takes_candidate: fn(&Multiaddr) -> bool, may_dial: bool) -> Self {
        Self { inner, takes_candidate, may_dial, sees_circuits: true }
    }

    pub(super) fn blind_to_circuits(self) -> Self {
        Self { sees_circuits: false, ..self }
    }
}

impl<B: NetworkBehaviour> NetworkBehaviour for Sieve<B> {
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
        match event {
            FromSwarm::NewExternalAddrCandidate(candidate)
                if !(self.takes_candidate)(candidate.addr) => {}
            FromSwarm::ConnectionEstablished(ConnectionEstablished { endpoint, .. })
            | FromSwarm::ConnectionClosed(ConnectionClosed { endpoint, .. })
                if endpoint.is_relayed() && !self.sees_circuits => {}
            // Whatever addresses a peer lists.
            FromSwarm::NewExternalAddrOfPeer(_) => {}
            event => self.inner.on_swarm_event(event),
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
                    let (peer_id, connection_id) = (opts.get_peer_id(), opts.connection_id());
                    let failure =
                        DialFailure { peer_id, error: &DialError::Aborted, connection_id };
                    self.inner.on_swarm_event(FromSwarm::DialFailure(failure));
                }
                action => return Poll::Ready(action),
            }
        }
    }
}
