//! Starts the driver, and hands each event and command to its handler.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use futures::StreamExt;
use libp2p::{gossipsub, identify, swarm::SwarmEvent};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::{JoinError, JoinSet},
    time::{Interval, MissedTickBehavior},
};
use zpu_support::time::unix_ms;

use super::{
    questions::{OpenQuestion, OpenQuestions},
    state::{Driver, RequestState, SnapshotState},
};
use crate::network::{
    behaviour::{self, BehaviourEvent},
    bootnodes::{Bootnodes, Kind},
    command::{Command, OwnStatus},
    config::{Config, StartError},
    dialler::Dialler,
    gossip::Topics,
    inbox::InboxSender,
    info::NetworkInfo,
    listen::listen,
    peer::Departed,
    reachability::{Reachability, log_upnp},
    reservations::Reservations,
    tasks::ConnectionTasks,
};

/// The shortest time between two status messages to a peer.
const STATUS_TICK: Duration = Duration::from_millis(50);
const UPKEEP_TICK: Duration = Duration::from_millis(500);

/// Opens our ports, and gives a driver that is ready to run.
pub(crate) async fn start(
    config: Config,
    inbox: InboxSender,
    own_status: watch::Receiver<OwnStatus>,
    info: watch::Sender<NetworkInfo>,
) -> Result<Driver, StartError> {
    let topics = Topics::new(&config.params.genesis().hash);
    let reservations = Reservations::default();
    let connection_tasks = ConnectionTasks::default();
    let mut swarm = behaviour::swarm(&config, &topics, &reservations, &connection_tasks)?;
    let early_events = listen(&mut swarm, &config.listen).await?;
    let bootnodes = Bootnodes::new(*swarm.local_peer_id());
    let mut driver = Driver {
        swarm,
        params: config.params.clone(),
        peers: HashMap::new(),
        guests: HashMap::new(),
        departed: Departed::default(),
        topics,
        dropped_announcements: VecDeque::new(),
        requests: RequestState {
            responder: config.responder,
            asked: OpenQuestions::default(),
            serving: HashMap::new(),
            answers: JoinSet::new(),
        },
        mempool_questions: OpenQuestions::default(),
        snapshots: SnapshotState::default(),
        steward: None,
        dialler: Dialler::new(&config.saved, config.discovery),
        reachability: Reachability::new(config.external),
        reservations,
        connection_tasks,
        bootnodes,
        inbox,
        own_status,
        info,
        bytes_received: 0,
    };
    for ban in config.saved.bans {
        driver.impose(ban);
    }
    for address in config.bootnodes {
        driver.bootnodes.add(address, Kind::Bootnode).map_err(StartError::Setup)?;
    }
    for event in early_events {
        driver.on_swarm_event(event);
    }
    driver.upkeep();
    Ok(driver)
}

impl Driver {
    /// Runs until the last handle is dropped.
    pub(crate) async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let mut status_tick = timer(STATUS_TICK);
        let mut upkeep_tick = timer(UPKEEP_TICK);
        loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.on_swarm_event(event),
                command = commands.recv() => match command {
                    Some(command) => self.on_command(command),
                    None => return,
                },
                Some(task) = self.requests.answers.join_next() => {
                    let (peer, sender, response) = result_of(task).await;
                    self.send_response(peer, sender, response);
                }
                Some(task) = self.snapshots.answers.join_next() => {
                    let (channel, answer) = result_of(task).await;
                    self.send_snapshot_answer(channel, answer);
                }
                Some(task) = self.bootnodes.lookups.join_next() => {
                    self.bootnodes.on_lookup(&mut self.swarm, result_of(task).await);
                }
                Some(task) = self.reachability.lookups.join_next() => {
                    self.reachability.on_lookup(&mut self.swarm, result_of(task).await);
                }
                _ = status_tick.tick() => {
                    self.send_statuses();
                    self.send_checkpoints();
                }
                _ = upkeep_tick.tick() => self.upkeep(),
            }
        }
    }

    /// Does whatever has fallen due.
    fn upkeep(&mut self) {
        self.swarm.behaviour_mut().gate.bans.expire(unix_ms());
        self.close_expired_connections();
        self.find_peers();
        self.reachability.tick(&mut self.swarm);
        self.refresh_info();
    }

    fn on_command(&mut self, command: Command) {
        match command {
            Command::Request(peer, request, reply) => {
                self.send_request(peer, OpenQuestion::new(request, reply));
            }
            Command::Publish(topic, payload) => self.publish(topic, payload),
            Command::Judge(gossip, verdict) => self.judge(gossip, verdict),
            Command::Ban(ban) => self.ban(ban),
            Command::AskMempool(peer, question, reply) => {
                self.ask_mempool(peer, OpenQuestion::new(question, reply));
            }
            Command::AnswerMempool(channel, answer) => self.answer_mempool(channel, &answer),
            Command::ServeSnapshots(responder) => self.snapshots.responder = Some(responder),
            Command::AskSnapshot(peer, question, reply) => {
                self.ask_snapshot(peer, OpenQuestion::new(question, reply));
            }
            Command::FollowSteward(steward) => self.steward = Some(steward),
            Command::AddPeer(address, reply) => {
                let result = self.bootnodes.add(address, Kind::AddedPeer);
                self.reply_to_operator(reply, result);
            }
            Command::DropPeer(peer, reply) => {
                let was_known = self.drop_peer(peer);
                self.reply_to_operator(reply, was_known);
            }
            Command::Impose(ban, reply) => {
                self.impose(ban);
                self.reply_to_operator(reply, ());
            }
            Command::Unban(target, reply) => {
                let was_banned = self.unban(target);
                self.reply_to_operator(reply, was_banned);
            }
        }
    }

    /// Replies once the report shows the command's effect.
    fn reply_to_operator<T>(&self, reply: oneshot::Sender<T>, result: T) {
        self.refresh_info();
        // An error means that nobody waits any more.
        reply.send(result).ok();
    }

    fn on_swarm_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::Behaviour(event) => self.on_protocol_event(event),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                self.on_connected(peer_id, connection_id, &endpoint);
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, .. } => {
                self.on_closed(peer_id, connection_id);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                self.bootnodes.on_dial_failed(connection_id, &error);
                self.dialler.on_dial_failed(connection_id, &error);
            }
            SwarmEvent::IncomingConnectionError { .. } => {
                self.bootnodes.failed_inbound_at = Some(Instant::now());
            }
            SwarmEvent::ListenerClosed { listener_id, addresses, reason } => {
                self.reachability.on_listener_closed(listener_id, &addresses, reason);
            }
            _ => {}
        }
    }

    fn on_protocol_event(&mut self, event: BehaviourEvent) {
        match event {
            BehaviourEvent::Requests(event) => self.on_request_event(event),
            BehaviourEvent::Mempool(event) => self.on_mempool_event(event),
            BehaviourEvent::Snapshots(event) => self.on_snapshot_event(event),
            BehaviourEvent::Checkpoints(event) => self.on_checkpoint_event(event),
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
            }) => {
                self.on_identified(peer_id, connection_id, info);
            }
            BehaviourEvent::Ping(event) => self.on_ping(event),
            BehaviourEvent::Mdns(event) => self.on_mdns(event),
            BehaviourEvent::Autonat(event) => self.reachability.on_autonat(&mut self.swarm, event),
            BehaviourEvent::RelayClient(event) => {
                self.reachability.on_relay_event(&mut self.swarm, &event)
            }
            BehaviourEvent::HolePunching(event) => {
                let peer = event.remote_peer_id;
                tracing::debug!(%peer, result = ?event.result, "tried to punch a hole");
            }
            BehaviourEvent::Upnp(event) => log_upnp(&event),
            _ => {}
        }
    }
}

fn timer(period: Duration) -> Interval {
    let mut timer = tokio::time::interval(period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

/// The result of one of the driver's own tasks. If the task has panicked, so does the driver.
async fn result_of<T>(task: Result<T, JoinError>) -> T {
    match task {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // It was cancelled, as the runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}
