//! Makes the visits of a census, at a steady rate.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use futures::StreamExt;
use libp2p::{
    PeerId, Swarm, SwarmBuilder, identify,
    identity::Keypair,
    multiaddr::Protocol,
    noise, ping, relay,
    request_response::{self, Message},
    swarm::{ConnectionId, NetworkBehaviour, SwarmEvent, dial_opts::DialOpts},
    tcp,
};
use tokio::time::MissedTickBehavior;
use zpu_consensus::Hash;

use super::{crawl::Crawl, findings::Census, visit::Visit};
use crate::{
    address::PeerAddress,
    limits::MAX_UNSENT_BYTES,
    network::{
        behaviour::{Questions, Requests, contacts, multiplexer, requests},
        codec::Envelope,
        config::StartError,
        identity::printable_line,
        probe,
        resolve::resolve,
        unsent::UnsentResponses,
    },
    wire::{self, Request, Response, StatusMessage, contacts::Contacts},
};

/// Visits that are under way at once. Most of them wait for a host that is gone.
const MAX_VISITS: usize = 64;
/// A connection to a relay is closed this long after its last use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const LOG_INTERVAL: Duration = Duration::from_secs(5);

/// How to take a census.
pub struct CensusConfig {
    /// The network's genesis hash.
    pub genesis: Hash,
    /// Where to begin.
    pub bootnodes: Vec<PeerAddress>,
    /// The most dials in a second.
    pub rate: NonZeroU32,
    /// What to tell the nodes in exchange for their status.
    pub status: StatusMessage,
}

#[derive(NetworkBehaviour)]
struct Behaviour {
    identify: identify::Behaviour,
    /// A node drops a peer that does not answer pings.
    ping: ping::Behaviour,
    requests: Requests,
    contacts: Questions,
    relay_client: relay::client::Behaviour,
}

struct Walker {
    swarm: Swarm<Behaviour>,
    config: CensusConfig,
    crawl: Crawl,
    visits: HashMap<ConnectionId, Visit>,
}

/// Visits the bootnodes, and every node that a visited one names.
pub async fn take_census(config: CensusConfig) -> Result<Census, StartError> {
    let mut crawl = Crawl::default();
    for bootnode in &config.bootnodes {
        match resolve(bootnode).await {
            Ok(addresses) => {
                for address in addresses {
                    crawl.add_bootnode(address);
                }
            }
            Err(reason) => {
                let error = format!("cannot reach the bootnode {bootnode}: {reason}");
                crawl.census.bootnode_errors.push(error);
            }
        }
    }
    let walker = Walker { swarm: swarm(&config.genesis)?, config, crawl, visits: HashMap::new() };
    Ok(walker.run().await)
}

fn swarm(genesis: &Hash) -> Result<Swarm<Behaviour>, StartError> {
    let key = Keypair::generate_ed25519();
    let identify = identify::Config::new(wire::network_name(genesis), key.public())
        .with_agent_version(concat!("zpu-census/", env!("CARGO_PKG_VERSION")).into())
        .with_cache_size(0);
    let unsent = UnsentResponses::new(MAX_UNSENT_BYTES);
    let requests = requests(genesis, &unsent)?;
    let contacts = contacts(genesis, &unsent)?;
    let Ok(builder) = SwarmBuilder::with_existing_identity(key)
        .with_tokio()
        .with_tcp(tcp::Config::default(), noise::Config::new, multiplexer)
        .map_err(StartError::setup)?
        .with_quic()
        .with_relay_client(noise::Config::new, multiplexer)
        .map_err(StartError::setup)?
        .with_behaviour(|_, relay_client| Behaviour {
            identify: identify::Behaviour::new(identify),
            ping: ping::Behaviour::default(),
            requests,
            contacts,
            relay_client,
        });
    Ok(builder.with_swarm_config(|swarm| swarm.with_idle_connection_timeout(IDLE_TIMEOUT)).build())
}

impl Walker {
    async fn run(mut self) -> Census {
        let mut tick = tokio::time::interval(Duration::from_secs(1) / self.config.rate.get());
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut logged_at = Instant::now();
        loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_event(event),
                _ = tick.tick(), if self.visits.len() < MAX_VISITS => {
                    self.begin_visit();
                    if self.visits.is_empty() {
                        return self.crawl.census;
                    }
                }
                // Every visit may be waiting for its time to run out.
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
            self.end_visits();
            if logged_at.elapsed() > LOG_INTERVAL {
                logged_at = Instant::now();
                let nodes = &self.crawl.census.nodes;
                let reached = nodes.values().filter(|node| node.answer.is_some()).count();
                tracing::info!("census: {reached} of {} known nodes have answered", nodes.len());
            }
        }
    }

    fn begin_visit(&mut self) {
        let Some(target) = self.crawl.next_target() else { return };
        let mut address = target.address.clone();
        if let Some(peer) = target.peer {
            address.push(Protocol::P2p(peer));
        }
        let dial = DialOpts::unknown_peer_id().address(address).allocate_new_port().build();
        let id = dial.connection_id();
        let mut visit = Visit::new(target);
        visit.failure = self.swarm.dial(dial).err().map(|error| probe::explain(&error));
        self.visits.insert(id, visit);
    }

    fn end_visits(&mut self) {
        for (id, visit) in self.visits.extract_if(|_, visit| visit.is_over()) {
            self.swarm.close_connection(id);
            if visit.is_incomplete() {
                self.crawl.repeat(&visit.target);
            }
            let (target, result) = visit.into_result();
            // An error may quote what the other end has sent.
            self.crawl.finish(target, result.map_err(|reason| printable_line(&reason)));
        }
    }

    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, .. } => {
                self.on_connected(connection_id, peer_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.fail(connection_id, probe::explain(&error));
            }
            SwarmEvent::ConnectionClosed { connection_id, .. } => {
                self.fail(connection_id, probe::CLOSED_AT_ONCE.into());
            }
            SwarmEvent::Behaviour(BehaviourEvent::Identify(event)) => self.on_identify(event),
            SwarmEvent::Behaviour(BehaviourEvent::Requests(event)) => self.on_request(event),
            SwarmEvent::Behaviour(BehaviourEvent::Contacts(event)) => self.on_contacts(event),
            _ => {}
        }
    }

    fn fail(&mut self, id: ConnectionId, reason: String) {
        if let Some(visit) = self.visits.get_mut(&id) {
            visit.failure.get_or_insert(reason);
        }
    }

    fn on_connected(&mut self, id: ConnectionId, peer: PeerId) {
        // Without a visit, it is a connection to a relay.
        let Some(visit) = self.visits.get_mut(&id) else { return };
        if visit.target.peer.is_some_and(|expected| expected != peer) {
            visit.failure = Some(format!("its peer id is {peer}"));
            return;
        }
        let behaviour = self.swarm.behaviour_mut();
        let status = Envelope::outgoing(Request::Status(self.config.status), Default::default());
        visit.peer = Some(peer);
        visit.status_request = Some(behaviour.requests.send_request(&peer, status));
        visit.contacts_request = Some(behaviour.contacts.send_request(&peer, Vec::new()));
    }

    fn on_identify(&mut self, event: identify::Event) {
        let Some(visit) = self.visits.get_mut(&event.connection_id()) else { return };
        match event {
            identify::Event::Received { peer_id, info, .. } => {
                visit.take_identity(peer_id, info, self.config.genesis);
            }
            identify::Event::Error { .. } => visit.awaits_identity = false,
            _ => {}
        }
    }

    /// A node's own requests get no answer: the visit is over before they time out.
    fn on_request(
        &mut self,
        event: request_response::Event<Envelope<Request>, Envelope<Response>>,
    ) {
        let Some((request, response)) = outcome_of(event) else { return };
        let mut visits = self.visits.values_mut();
        let Some(visit) = visits.find(|visit| visit.status_request == Some(request)) else {
            return;
        };
        visit.status_request = None;
        if let Some(Ok(Response::Status(status))) = response.map(|envelope| envelope.message) {
            visit.answer.status = Some(status);
        }
    }

    fn on_contacts(&mut self, event: request_response::Event<Vec<u8>, Vec<u8>>) {
        let Some((request, response)) = outcome_of(event) else { return };
        let mut visits = self.visits.values_mut();
        let Some(visit) = visits.find(|visit| visit.contacts_request == Some(request)) else {
            return;
        };
        visit.contacts_request = None;
        let Some(contacts) = response.and_then(|bytes| Contacts::decode(&bytes).ok()) else {
            return;
        };
        if visit.take_contacts(contacts)
            && let Some(peer) = visit.peer
        {
            let asking = &mut self.swarm.behaviour_mut().contacts;
            visit.contacts_request = Some(asking.send_request(&peer, Vec::new()));
        }
    }
}

/// The request of ours that an event ends, and its response if it got one.
fn outcome_of<Q, A>(
    event: request_response::Event<Q, A>,
) -> Option<(request_response::OutboundRequestId, Option<A>)> {
    match event {
        request_response::Event::Message {
            message: Message::Response { request_id, response },
            ..
        } => Some((request_id, Some(response))),
        request_response::Event::OutboundFailure { request_id, .. } => Some((request_id, None)),
        _ => None,
    }
}
