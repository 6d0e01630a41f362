//! Kademlia, through which release 0.1.0 finds peers, and gives their addresses.
//!
//! It asks only peers that we are connected to, and dials nobody. What it hears goes to the planner.

use std::{
    collections::VecDeque,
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

use super::sieve::Sieve;
use crate::{address::without_id, contacts::Contact, limits::MAX_PEER_ADDRESSES};

type Inner = Sieve<kad::Behaviour<MemoryStore>>;
type HandlerEvent = THandlerOutEvent<Inner>;

/// The peers that one has named.
#[derive(Debug)]
pub(super) struct Heard(pub(super) PeerId, pub(super) Vec<Contact>);

pub(super) struct Kademlia {
    sieve: Inner,
    heard: VecDeque<Heard>,
}

impl Kademlia {
    pub(super) fn new(us: PeerId, protocol: StreamProtocol) -> Self {
        let mut config = kad::Config::new(protocol);
        config
            .set_record_filtering(kad::StoreInserts::FilterBoth)
            .set_kbucket_inserts(kad::BucketInserts::Manual)
            .set_periodic_bootstrap_interval(None);
        let mut inner = kad::Behaviour::with_config(us, MemoryStore::new(us), config);
        inner.set_mode(Some(kad::Mode::Server));
        Self { sieve: Sieve::new(inner, |_| false, false), heard: VecDeque::new() }
    }

    /// A node that cannot be reached is a client, and so is not passed on.
    pub(super) fn set_reachable(&mut self, is_reachable: bool) {
        self.sieve.inner.set_mode(Some(if is_reachable {
            kad::Mode::Server
        } else {
            kad::Mode::Client
        }));
    }

    /// Replaces the addresses under which a peer is passed on.
    pub(super) fn record(&mut self, peer: &PeerId, addresses: &[Multiaddr]) {
        self.sieve.inner.remove_peer(peer);
        for address in addresses.iter().take(MAX_PEER_ADDRESSES) {
            self.sieve.inner.add_address(peer, address.clone());
        }
    }

    /// Asks this peer, among others, for those that it knows.
    pub(super) fn look_around(&mut self, peer: PeerId) {
        self.sieve.inner.get_closest_peers(peer);
    }
}

impl NetworkBehaviour for Kademlia {
    type ConnectionHandler = THandler<Inner>;
    type ToSwarm = Heard;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.sieve.handle_established_inbound_connection(id, peer, local, remote)
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        remote: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.sieve.handle_established_outbound_connection(id, peer, remote, role, port)
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        self.sieve.on_swarm_event(event);
    }

    fn on_connection_handler_event(
        &mut self,
        peer: PeerId,
        id: ConnectionId,
        mut event: HandlerEvent,
    ) {
        match &mut event {
            HandlerEvent::FindNodeRes { closer_peers, .. } => {
                let named = closer_peers.drain(..).take(kad::K_VALUE.get());
                let contacts = named.map(|named| {
                    (named.node_id, named.multiaddrs.into_iter().map(without_id).collect())
                });
                self.heard.push_back(Heard(peer, contacts.collect()));
            }
            // We never ask for records or providers.
            HandlerEvent::GetRecordRes { .. } | HandlerEvent::GetProvidersRes { .. } => return,
            _ => {}
        }
        self.sieve.on_connection_handler_event(peer, id, event);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<ToSwarm<Heard, THandlerInEvent<Self>>> {
        if let Some(heard) = self.heard.pop_front() {
            return Poll::Ready(ToSwarm::GenerateEvent(heard));
        }
        loop {
            if let ToSwarm::NotifyHandler { peer_id, handler, event } =
                std::task::ready!(self.sieve.poll(cx))
            {
                return Poll::Ready(ToSwarm::NotifyHandler { peer_id, handler, event });
            }
        }
    }
}
