//! The task that owns the swarm, and the life of a peer's connection.

mod exchange;
mod gossip;
mod pools;

use std::{
    collections::{HashMap, VecDeque},
    net::IpAddr,
    time::{Duration, Instant},
};

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, Swarm, gossipsub, identify, mdns, multiaddr::Protocol, ping,
    request_response::OutboundRequestId, swarm::SwarmEvent, upnp,
};
use tokio::sync::{mpsc, watch};
use zpu_consensus::encode;

use self::{exchange::Exchange, pools::Pools};
use super::{
    Ban, Command, Config, Observations, Shown, StartError,
    allowance::Allowance,
    behaviour::{self, Behaviour, BehaviourEvent},
    bootnodes::Bootnodes,
    dialer::Dialer,
    gossip::Topics,
    listen::listen,
};
use crate::{
    Scope,
    address::{may_dial, origin_of},
    limits,
    wire::{self, Offer, Status},
};

/// Also the shortest time between two status messages to a peer.
const TICK: Duration = Duration::from_millis(50);
const SLOW_TICK: Duration = Duration::from_millis(500);
/// A peer of another network stays this long, so that it learns why it is dropped.
const FOREIGN_TIME: Duration = Duration::from_secs(1);
const SHOWN_BANS: usize = 100;
const DEPARTED_PEERS: usize = 1024;
const MAX_AGENT_LENGTH: usize = 64;

/// A peer with at least one connection.
struct Peer {
    address: Multiaddr,
    outbound: bool,
    agent: String,
    since: Instant,
    /// It is of another network.
    is_foreign: bool,
    /// The tip and the offer that we told it last, and when.
    told: Option<((Status, Offer), Instant)>,
    status_request: Option<OutboundRequestId>,
    allowance: Allowance,
    /// How far its clock was ahead of ours at its last two statuses, the later first.
    clock_offsets_ms: Option<[i64; 2]>,
}

/// What is remembered of a peer that has left: its blocks may still be checked and earn a ban,
/// and coming back must not refill its allowance.
struct Departed {
    id: PeerId,
    origin: Option<IpAddr>,
    allowance: Allowance,
}

pub(super) struct Driver {
    swarm: Swarm<Behaviour>,
    peers: HashMap<PeerId, Peer>,
    departed: VecDeque<Departed>,
    topics: Topics,
    exchange: Exchange,
    pools: Pools,
    dialer: Dialer,
    bootnodes: Bootnodes,
    network_name: String,
    status: watch::Receiver<(Status, Offer)>,
    shown: Shown,
    bytes_received: u64,
}

impl Driver {
    pub(super) async fn start(
        config: Config,
        topics: Topics,
        status: watch::Receiver<(Status, Offer)>,
        shown: Shown,
    ) -> Result<Self, StartError> {
        let mut swarm = behaviour::swarm(&config, &topics)?;
        for address in &config.external {
            swarm.add_external_address(address.multiaddr().clone());
        }
        let early_events = listen(&mut swarm, &config.listen).await?;
        let mut driver = Self {
            swarm,
            peers: HashMap::new(),
            departed: VecDeque::new(),
            topics,
            pools: Pools::default(),
            dialer: Dialer::new(&config),
            bootnodes: Bootnodes::new(&config.bootnodes),
            exchange: Exchange::new(config.responder),
            network_name: wire::network_name(&config.genesis),
            status,
            shown,
            bytes_received: 0,
        };
        early_events.into_iter().for_each(|event| driver.on_event(event));
        driver.tend();
        Ok(driver)
    }

    pub(super) fn peer_id(&self) -> PeerId {
        *self.swarm.local_peer_id()
    }

    pub(super) async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let [mut tick, mut slow_tick] = [TICK, SLOW_TICK].map(|period| {
            let mut timer = tokio::time::interval(period);
            timer.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            timer
        });
        loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_event(event),
                command = commands.recv() => match command {
                    Some(Command::Request(peer, request, reply)) => self.ask(peer, request, reply),
                    Some(Command::Publish(topic, payload)) => self.publish(topic, payload),
                    Some(Command::Judge(peer, id, forward)) => self.judge(peer, &id, forward),
                    Some(Command::Ban(ban)) => self.ban(ban),
                    Some(Command::ServePool(queue)) => self.pools.queue = Some(queue),
                    Some(Command::AskPool(peer, question, reply)) => self.ask_pool(peer, &question, reply),
                    Some(Command::AnswerPool(channel, answer)) => {
                        self.swarm.behaviour_mut().pools.send_response(channel, encode(&answer)).ok();
                    }
                    None => return,
                },
                Some(answered) = self.exchange.answers.join_next() => {
                    let (channel, response) = finished(answered).await;
                    self.answer(channel, response);
                }
                Some(found) = self.bootnodes.finding.join_next() => {
                    let (index, found) = finished(found).await;
                    self.bootnodes.found(&mut self.swarm, index, found);
                }
                _ = tick.tick() => self.send_statuses(),
                _ = slow_tick.tick() => self.tend(),
            }
        }
    }

    /// Dials, drops peers that never told us their tip, and refreshes what the node can see.
    fn tend(&mut self) {
        self.bootnodes.tick();
        self.dialer.tick(&mut self.swarm);
        let silent = self.peers.iter().filter(|(id, peer)| match peer.is_foreign {
            true => peer.since.elapsed() > FOREIGN_TIME,
            false => {
                peer.since.elapsed() > limits::REQUEST_TIMEOUT
                    && !self.shown.info.borrow().peers.contains_key(id)
            }
        });
        for id in Vec::from_iter(silent.map(|(id, _)| *id)) {
            self.bootnodes.refused(id, "it does not say what its tip is");
            self.disconnect(id);
        }
        let mut addresses = Vec::new();
        for address in self.swarm.external_addresses().chain(self.swarm.listeners()) {
            let address = without_id(address.clone()).with(Protocol::P2p(self.peer_id()));
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let bootnode_errors = self.bootnodes.errors();
        // Nobody waits for these to change.
        self.shown.info.send_if_modified(|info| {
            info.addresses = addresses;
            info.known_peers = self.dialer.book.to_saved();
            info.bootnode_error = bootnode_errors.first().cloned();
            info.bytes_received = self.bytes_received;
            false
        });
        // The smaller of two, so that one delayed status shows no difference.
        let offsets = self.peers.values().filter_map(|peer| peer.clock_offsets_ms);
        let offsets =
            offsets.filter_map(|both| both.into_iter().min_by_key(|offset| offset.unsigned_abs()));
        self.shown
            .observations
            .send_replace(Observations { clock_offsets_ms: offsets.collect(), bootnode_errors });
    }

    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(event) => self.on_protocol_event(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                let is_joined = self.shown.info.borrow().peers.contains_key(&peer_id);
                self.bootnodes.connected(connection_id, peer_id, is_joined);
                self.on_connected(peer_id, endpoint.get_remote_address(), endpoint.is_dialer());
            }
            SwarmEvent::ConnectionClosed { peer_id, num_established: 0, .. } => {
                self.bootnodes.disconnected(peer_id);
                self.forget(peer_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.bootnodes.dial_failed(connection_id, &error);
            }
            SwarmEvent::IncomingConnectionError { .. } => {
                self.bootnodes.failed_inbound_at = Some(Instant::now())
            }
            SwarmEvent::ListenerClosed { addresses, reason: Err(error), .. } => {
                tracing::error!(?addresses, %error, "stopped listening");
            }
            _ => {}
        }
    }

    fn on_protocol_event(&mut self, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Requests(event) => self.on_exchange(event),
            BehaviourEvent::Pools(event) => self.on_pool_event(event),
            BehaviourEvent::Gossip(gossipsub::Event::Message {
                propagation_source,
                message_id,
                message,
            }) => {
                self.on_gossip(propagation_source, message_id, message);
            }
            BehaviourEvent::Identify(identify::Event::Received { peer_id, info, .. }) => {
                self.on_identified(peer_id, info);
            }
            BehaviourEvent::Ping(ping::Event { peer, connection, result }) => match result {
                Ok(time) => {
                    self.update(&peer, |shown| shown.ping_ms = Some(time.as_millis() as u32))
                }
                Err(_) => drop(self.swarm.close_connection(connection)),
            },
            BehaviourEvent::Mdns(mdns::Event::Discovered(found)) => {
                for (peer, address) in found {
                    if Scope::of(&address) == Some(Scope::Private)
                        && !self.peers.contains_key(&peer)
                    {
                        self.dialer.book.record(peer, vec![address]);
                    }
                }
            }
            BehaviourEvent::Upnp(upnp::Event::NewExternalAddr { external_addr, .. }) => {
                tracing::info!(address = %external_addr, "the router forwards our port");
            }
            BehaviourEvent::Upnp(
                upnp::Event::GatewayNotFound | upnp::Event::NonRoutableGateway,
            ) => {
                tracing::warn!(
                    "UPnP found no router with a public address: forward the port by hand"
                );
            }
            _ => {}
        }
    }

    fn on_connected(&mut self, id: PeerId, address: &Multiaddr, outbound: bool) {
        let (now, origin) = (Instant::now(), origin_of(address));
        let same = |left: &&Departed| left.id == id || (origin.is_some() && left.origin == origin);
        let allowance = self.departed.iter().rfind(same).map(|left| left.allowance);
        self.peers.entry(id).or_insert_with(|| Peer {
            address: address.clone(),
            outbound,
            agent: String::new(),
            since: now,
            is_foreign: false,
            told: None,
            status_request: None,
            allowance: allowance.unwrap_or(Allowance::full(now)),
            clock_offsets_ms: None,
        });
        if !outbound {
            self.shown
                .info
                .send_modify(|info| info.reached_from = info.reached_from.max(Scope::of(address)));
        }
        self.send_statuses();
    }

    fn on_identified(&mut self, id: PeerId, info: identify::Info) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if info.protocol_version != self.network_name {
            let theirs = printable(&info.protocol_version, 2 * self.network_name.len());
            let reason =
                format!("its version and genesis are {theirs}, and ours {}", self.network_name);
            if !self.bootnodes.refused(id, &reason) {
                tracing::debug!(peer = %id, address = %peer.address, "{reason}");
            }
            peer.is_foreign = true;
            return self.dialer.book.forget(&id);
        }
        peer.agent = printable(&info.agent_version, MAX_AGENT_LENGTH);

        let teller = Scope::of(&peer.address);
        let mut addresses = Vec::from_iter(peer.outbound.then(|| without_id(peer.address.clone())));
        for address in info.listen_addrs.into_iter().map(without_id) {
            let room = addresses.len() < limits::MAX_PEER_ADDRESSES;
            if room && may_dial(teller, &address) && !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let agent = peer.agent.clone();
        self.update(&id, |shown| shown.agent = agent);
        if let Some(discovery) = self.swarm.behaviour_mut().discovery.as_mut() {
            discovery.kademlia.remove_peer(&id);
            for address in &addresses {
                discovery.kademlia.add_address(&id, address.clone());
            }
            self.dialer.book.record(id, addresses);
        }
    }

    /// Counts a message that was dropped for passing a rate.
    fn on_excess(&mut self, id: PeerId) {
        if self
            .peers
            .get_mut(&id)
            .is_some_and(|peer| !peer.allowance.excess.take(1, Instant::now()))
        {
            tracing::warn!(peer = %id, "disconnecting a peer that keeps sending too much");
            self.disconnect(id);
        }
    }

    fn ban(&mut self, ban: Ban) {
        let origin = match self.peers.get(&ban.peer) {
            Some(peer) => origin_of(&peer.address),
            None => {
                self.departed.iter().rfind(|left| left.id == ban.peer).and_then(|left| left.origin)
            }
        };
        let behaviour = self.swarm.behaviour_mut();
        if behaviour.gate.is_banned(Some(ban.peer), None) {
            return;
        }
        tracing::warn!(peer = %ban.peer, code = %ban.code, "banned a peer: {}", ban.reason);
        self.dialer.book.forget(&ban.peer);
        behaviour
            .discovery
            .as_mut()
            .and_then(|discovery| discovery.kademlia.remove_peer(&ban.peer));
        for peer in behaviour.gate.ban(ban.peer, origin) {
            self.disconnect(peer);
        }
        self.shown.info.send_modify(|info| {
            info.bans.drain(..info.bans.len().saturating_sub(SHOWN_BANS - 1));
            info.bans.push(ban);
        });
    }

    fn disconnect(&mut self, id: PeerId) {
        self.swarm.disconnect_peer_id(id).ok();
        self.forget(id);
    }

    fn forget(&mut self, id: PeerId) {
        let Some(peer) = self.peers.remove(&id) else { return };
        if self.departed.len() == DEPARTED_PEERS {
            self.departed.pop_front();
        }
        let (origin, allowance) = (origin_of(&peer.address), peer.allowance);
        self.departed.push_back(Departed { id, origin, allowance });
        if self.shown.info.send_if_modified(|info| info.peers.remove(&id).is_some()) {
            tracing::info!(peer = %id, "peer disconnected");
        }
        self.shown.offers.send_if_modified(|offers| offers.remove(&id).is_some());
    }

    fn update(&self, id: &PeerId, change: impl FnOnce(&mut super::PeerInfo)) {
        self.shown.info.send_if_modified(|info| info.peers.get_mut(id).map(change).is_some());
    }
}

/// The result of one of the driver's own tasks. Its panic is the driver's.
async fn finished<T>(joined: Result<T, tokio::task::JoinError>) -> T {
    match joined.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // It was cancelled, as the runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// A peer's text, made safe for a log or a terminal.
fn printable(text: &str, length: usize) -> String {
    text.chars().filter(char::is_ascii_graphic).take(length).collect()
}

fn without_id(address: Multiaddr) -> Multiaddr {
    address.iter().filter(|part| !matches!(part, Protocol::P2p(_))).collect()
}
