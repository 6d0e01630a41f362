//! The task that owns the swarm. Each file beside this one handles one kind of its events.

mod connections;
mod exchange;
mod finding;
mod gossip;
mod managing;
mod pools;
mod reach;
mod snapshots;

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, SystemTime},
};

use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, Swarm, gossipsub, identify, multiaddr::Protocol, swarm::SwarmEvent,
};
use tokio::sync::{mpsc, watch};
use zpu_consensus::encode;

use self::{
    connections::{Departed, Peer},
    exchange::Exchange,
    finding::Finding,
    pools::Pools,
    reach::Reaching,
    snapshots::Snapshots,
};
use super::{
    Command, Config, Memory, Observations, Shown, StartError,
    behaviour::{self, Behaviour, BehaviourEvent},
    bootnodes::Bootnodes,
    gossip::Topics,
    kademlia::Heard,
    listen::listen,
};
use crate::{
    address::without_id,
    wire::{self, Offer, Status},
};

/// Also the shortest time between two status messages to a peer.
const TICK: Duration = Duration::from_millis(50);
const SLOW_TICK: Duration = Duration::from_millis(500);

pub(super) struct Driver {
    swarm: Swarm<Behaviour>,
    peers: HashMap<PeerId, Peer>,
    departed: VecDeque<Departed>,
    topics: Topics,
    /// The latest announcements that the node has dropped, which gossipsub has not been told of.
    set_aside: VecDeque<(PeerId, gossipsub::MessageId)>,
    exchange: Exchange,
    pools: Pools,
    snapshots: Snapshots,
    finding: Finding,
    reaching: Reaching,
    bootnodes: Bootnodes,
    network_name: String,
    status: watch::Receiver<(Status, Offer)>,
    shown: Shown,
    bytes_received: u64,
}

impl Driver {
    pub(super) async fn start(
        config: Config,
        memory: Memory,
        topics: Topics,
        status: watch::Receiver<(Status, Offer)>,
        shown: Shown,
    ) -> Result<Self, StartError> {
        let mut swarm = behaviour::swarm(&config, &topics)?;
        let early_events = listen(&mut swarm, &config.listen).await?;
        let mut driver = Self {
            swarm,
            peers: HashMap::new(),
            departed: VecDeque::new(),
            topics,
            set_aside: VecDeque::new(),
            pools: Pools::default(),
            snapshots: Snapshots::default(),
            finding: Finding::new(&config, &memory),
            reaching: Reaching::new(config.external),
            bootnodes: Bootnodes::default(),
            exchange: Exchange::new(config.responder),
            network_name: wire::network_name(&config.genesis),
            status,
            shown,
            bytes_received: 0,
        };
        memory.bans.into_iter().for_each(|ban| driver.impose(ban));
        for address in config.bootnodes {
            driver.bootnodes.add(address, false).map_err(StartError::Setup)?;
        }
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
                    Some(command) => self.obey(command),
                    None => return,
                },
                Some(answered) = self.exchange.answers.join_next() => {
                    let (peer, channel, response) = finished(answered).await;
                    self.answer(peer, channel, response);
                }
                Some(answered) = self.snapshots.answers.join_next() => {
                    let (channel, answer) = finished(answered).await;
                    self.swarm.behaviour_mut().snapshots.send_response(channel, answer).ok();
                }
                Some(found) = self.bootnodes.finding.join_next() => {
                    self.bootnodes.found(&mut self.swarm, finished(found).await);
                }
                Some(resolved) = self.reaching.resolving.join_next() => {
                    self.on_own_names(finished(resolved).await);
                }
                _ = tick.tick() => self.send_statuses(),
                _ = slow_tick.tick() => self.tend(),
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Request(peer, request, reply) => self.ask(peer, request, reply),
            Command::Publish(topic, payload) => self.publish(topic, payload),
            Command::Judge(gossip, forward) => self.judge(gossip, forward),
            Command::Ban(ban) => self.ban(ban),
            Command::ServePool(queue) => self.pools.queue = Some(queue),
            Command::AskPool(peer, question, reply) => self.ask_pool(peer, &question, reply),
            Command::AnswerPool(channel, answer) => {
                self.swarm.behaviour_mut().pools.send_response(channel, encode(&answer)).ok();
            }
            Command::ServeSnapshots(responder) => self.snapshots.responder = Some(responder),
            Command::AskSnapshot(peer, question, reply) => self.ask_snapshot(peer, question, reply),
            Command::Manage(order) => self.manage(order),
        }
    }

    /// Does what is due, and refreshes what the node can see.
    fn tend(&mut self) {
        self.swarm.behaviour_mut().gate.bans.expire(unix_ms());
        self.tend_connections();
        self.tend_finding();
        self.tend_reach();

        let mut addresses = Vec::<Multiaddr>::new();
        let given = self.reaching.given.iter().map(|given| given.multiaddr());
        for address in given.chain(self.swarm.external_addresses()).chain(self.swarm.listeners()) {
            let address = without_id(address.clone()).with(Protocol::P2p(self.peer_id()));
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let errors = self.bootnodes.errors(self.finding.planner.has_enough());
        let bootnode_errors: Vec<_> = errors.map(|(_, error)| error.clone()).collect();
        // Nobody waits for these to change.
        self.shown.info.send_if_modified(|info| {
            info.addresses = addresses;
            info.known_peers = self.finding.known_peers();
            info.bootnode_error = bootnode_errors.first().cloned();
            info.bytes_received = self.bytes_received;
            false
        });
        let clock_offsets_ms = self.peers.values().filter_map(Peer::clock_offset_ms).collect();
        self.shown.observations.send_replace(Observations {
            clock_offsets_ms,
            bootnode_errors,
            reach: self.reaching.reach(),
        });
    }

    fn on_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(event) => self.on_protocol_event(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                self.on_connected(peer_id, connection_id, &endpoint)
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, .. } => {
                self.on_closed(peer_id, connection_id)
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.on_dial_failed(connection_id, &error)
            }
            SwarmEvent::IncomingConnectionError { .. } => {
                self.bootnodes.failed_inbound_at = Some(std::time::Instant::now())
            }
            SwarmEvent::ListenerClosed { listener_id, addresses, reason } => {
                if !self.on_relay_lost(listener_id, reason.as_ref().err())
                    && let Err(error) = reason
                {
                    tracing::error!(?addresses, %error, "stopped listening");
                }
            }
            _ => {}
        }
    }

    fn on_protocol_event(&mut self, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Requests(event) => self.on_exchange(event),
            BehaviourEvent::Pools(event) => self.on_pool_event(event),
            BehaviourEvent::Snapshots(event) => self.on_snapshot_event(event),
            BehaviourEvent::Contacts(event) => self.on_contacts_event(event),
            BehaviourEvent::Gossip(gossipsub::Event::Message {
                propagation_source,
                message_id,
                message,
            }) => {
                self.on_gossip(propagation_source, message_id, message);
            }
            BehaviourEvent::Identify(identify::Event::Received {
                peer_id,
                connection_id,
                info,
            }) => self.on_identified(peer_id, connection_id, info),
            BehaviourEvent::Ping(event) => self.on_ping(event),
            BehaviourEvent::Kademlia(Heard(teller, contacts)) => self.hear(teller, contacts),
            BehaviourEvent::Mdns(event) => self.on_mdns(event),
            BehaviourEvent::Autonat(event) => self.on_autonat(event),
            BehaviourEvent::RelayClient(event) => self.on_relay_event(&event),
            BehaviourEvent::HolePunching(event) => {
                tracing::debug!(peer = %event.remote_peer_id, result = ?event.result, "tried to punch a hole");
            }
            BehaviourEvent::Upnp(event) => reach::log_upnp(&event),
            _ => {}
        }
    }
}

fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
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
