//! Kademlia, made to forget the addresses that the peer who gave them may not aim us at.

use std::{
    collections::HashMap,
    task::{Context, Poll},
};

use libp2p::{
    Multiaddr, PeerId, StreamProtocol,
    core::{Endpoint, transport::PortUse},
    kad::{self, store::MemoryStore},
    swarm::{
        ConnectionDenied, ConnectionId, FromSwarm, NetworkBehaviour, THandler, THandlerInEvent,
        THandlerOutEvent, ToSwarm,
    },
};

use crate::{Scope, address::may_dial, limits::MAX_PEER_ADDRESSES};

type Kademlia = kad::Behaviour<MemoryStore>;
type HandlerEvent = THandlerOutEvent<Kademlia>;

pub(super) struct Discovery {
    pub(super) kademlia: Kademlia,
    scopes: HashMap<ConnectionId, Option<Scope>>,
}

impl Discovery {
    pub(super) fn new(us: PeerId, protocol: StreamProtocol) -> Self {
        let mut config = kad::Config::new(protocol);
        config
            .set_record_filtering(kad::StoreInserts::FilterBoth)
            .set_kbucket_inserts(kad::BucketInserts::Manual)
            .set_periodic_bootstrap_interval(None);
        let mut kademlia = Kademlia::with_config(us, MemoryStore::new(us), config);
        kademlia.set_mode(Some(kad::Mode::Server));
        Self { kademlia, scopes: HashMap::new() }
    }
}

impl NetworkBehaviour for Discovery {
    type ConnectionHandler = THandler<Kademlia>;
    type ToSwarm = kad::Event;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.kademlia.handle_established_inbound_connection(id, peer, local, remote)
    }

    fn handle_pending_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        role: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        self.kademlia.handle_pending_outbound_connection(id, peer, addresses, role)
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.kademlia.handle_established_outbound_connection(id, peer, remote, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        match event {
            FromSwarm::ConnectionEstablished(connection) => {
                self.scopes.insert(
                    connection.connection_id,
                    Scope::of(connection.endpoint.get_remote_address()),
                );
            }
            FromSwarm::ConnectionClosed(connection) => {
                self.scopes.remove(&connection.connection_id);
            }
            _ => {}
        }
        self.kademlia.on_swarm_event(event);
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        id: ConnectionId,
        mut event: HandlerEvent,
    ) {
        match &mut event {
            HandlerEvent::FindNodeRes { closer_peers, .. } => {
                let teller = self.scopes.get(&id).copied().flatten();
                closer_peers.truncate(kad::K_VALUE.get());
                closer_peers.retain_mut(|closer| {
                    closer.multiaddrs.retain(|address| may_dial(teller, address));
                    closer.multiaddrs.truncate(MAX_PEER_ADDRESSES);
                    !closer.multiaddrs.is_empty()
                });
            }
            // We never ask for records or providers, and these would bring unfiltered addresses.
            HandlerEvent::GetRecordRes { .. } | HandlerEvent::GetProvidersRes { .. } => return,
            _ => {}
        }
        self.kademlia.on_connection_handler_event(peer, id, event);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<kad::Event, THandlerInEvent<Self>>> {
        self.kademlia.poll(cx)
    }
}
