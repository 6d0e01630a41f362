//! libp2p, behind a handle that any thread can use.

mod allowance;
mod behaviour;
mod bootnodes;
mod codec;
mod driver;
mod frame;
mod gate;
mod gossip;
mod kademlia;
mod listen;
mod nat;
mod probe;
mod resolve;
mod roster;
mod sieve;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

use libp2p::{
    Multiaddr, PeerId,
    gossipsub::MessageId,
    request_response::{OutboundFailure, ResponseChannel},
};
use tokio::sync::{mpsc, oneshot, watch};
use zpu_consensus::Hash;

use self::frame::Traffic;
pub use self::{
    gate::{BanTarget, TimedBan},
    listen::StartError,
    roster::{FailedDial, Memory, Roster},
};
use crate::{
    PeerAddress, Scope,
    limits::{GOSSIP_QUEUE, POOL_QUEUE},
    pools::{Answer, Question},
    snapshots,
    wire::{Offer, Request, Response, Status, Topic},
};

/// Room for a verdict on every queued gossip message, and for every request that sync can make.
const COMMAND_QUEUE: usize = 4096;

/// Answers every request but `Status`. It runs on a thread that may block.
pub type Responder = Arc<dyn Fn(Request) -> Response + Send + Sync>;

/// Answers questions about snapshots, on a thread that may block.
pub type SnapshotResponder = Arc<dyn Fn(snapshots::Question) -> snapshots::Answer + Send + Sync>;

/// How to join a network.
pub struct Config {
    /// The network's genesis hash.
    pub genesis: Hash,
    /// The ed25519 seed behind our peer id.
    pub identity: [u8; 32],
    /// Where to listen. With none, we only dial out.
    pub listen: Vec<PeerAddress>,
    /// Where others reach us, if that is not where we listen.
    pub external: Vec<PeerAddress>,
    /// Peers to dial while we have few others.
    pub bootnodes: Vec<PeerAddress>,
    /// An earlier run's [`NetworkInfo::known_peers`].
    pub known_peers: Vec<Multiaddr>,
    /// Whether to find and dial more peers.
    pub discovery: bool,
    /// Whether to find peers on the local network by multicast.
    pub mdns: bool,
    /// Whether to ask the router to forward our ports.
    pub upnp: bool,
    /// Our tip at the start.
    pub status: Status,
    /// Answers peers.
    pub responder: Responder,
}

/// A connected peer that has told us its tip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerInfo {
    /// Its address on our first connection with it.
    pub address: Multiaddr,
    /// Whether we dialled it.
    pub outbound: bool,
    /// The software that it says it runs.
    pub agent: String,
    /// The last round trip.
    pub ping_ms: Option<u32>,
    /// The heaviest tip that it has claimed.
    pub status: Status,
}

/// A peer that broke the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ban {
    /// The peer.
    pub peer: PeerId,
    /// The error code of what it did.
    pub code: &'static str,
    /// What it did.
    pub reason: String,
}

/// The network as it stands.
#[derive(Clone, Debug, Default)]
pub struct NetworkInfo {
    /// Connected peers.
    pub peers: BTreeMap<PeerId, PeerInfo>,
    /// Where others can dial us, each ending in our peer id.
    pub addresses: Vec<Multiaddr>,
    /// The widest scope from which a peer has dialled us.
    pub reached_from: Option<Scope>,
    /// Addresses worth keeping for the next run, each ending in its peer's id.
    pub known_peers: Vec<Multiaddr>,
    /// The latest 100 bans, oldest first.
    pub bans: Vec<Ban>,
    /// Why the last attempt to join through a bootnode failed.
    pub bootnode_error: Option<String>,
    /// Bytes of gossip and responses received, without framing.
    pub bytes_received: u64,
}

/// What the network has noticed that an operator may have to put right.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observations {
    /// By how much each peer that tells the time is ahead of our clock.
    pub clock_offsets_ms: Vec<i64>,
    /// For each bootnode that cannot be joined, a sentence that says why.
    pub bootnode_errors: Vec<String>,
    /// Whether strangers can dial us.
    pub reach: Reach,
}

/// What peers on the internet have found when they dialled us back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// None has tried.
    #[default]
    Unknown,
    /// They got through.
    Direct,
    /// They did not, but can come through a relay.
    Relayed,
    /// They did not, and no relay has taken us.
    Unreachable,
}

/// A peer's question about our pool. Dropping it ends the peer's wait.
#[derive(Debug)]
pub struct PoolQuery {
    /// What it asks.
    pub question: Question,
    channel: ResponseChannel<Vec<u8>>,
}

/// A gossip message. It travels on only after [`Network::judge`] accepts it.
#[derive(Debug)]
pub struct Gossip {
    /// The peer that passed it to us.
    pub peer: PeerId,
    /// Its bytes, not decoded yet.
    pub payload: Vec<u8>,
    id: MessageId,
    topic: Topic,
}

/// Gossip that has arrived, by topic. A dropped receiver discards its topic.
pub struct Inbox {
    /// Messages of [`Topic::Blocks`].
    pub blocks: mpsc::Receiver<Gossip>,
    /// Messages of [`Topic::Transactions`].
    pub transactions: mpsc::Receiver<Gossip>,
}

/// Why a request got no response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The peer made no progress for [`crate::limits::REQUEST_TIMEOUT`].
    #[error("it did not answer in time")]
    Timeout,
    /// The connection or the stream failed.
    #[error("the connection failed")]
    Closed,
}

type Reply<T = Response> = oneshot::Sender<Result<T, RequestError>>;

enum Command {
    Request(PeerId, Request, Reply),
    Publish(Topic, Vec<u8>),
    Judge(Gossip, bool),
    Ban(Ban),
    ServePool(mpsc::Sender<PoolQuery>),
    AskPool(PeerId, Question, Reply<Answer>),
    AnswerPool(ResponseChannel<Vec<u8>>, Answer),
    ServeSnapshots(SnapshotResponder),
    AskSnapshot(PeerId, snapshots::Question, Reply<snapshots::Answer>),
    Manage(roster::Order),
}

/// What the driver keeps up to date for the handles.
#[derive(Clone, Default)]
struct Shown {
    info: watch::Sender<NetworkInfo>,
    offers: watch::Sender<BTreeMap<PeerId, Offer>>,
    observations: watch::Sender<Observations>,
    traffic: watch::Sender<BTreeMap<PeerId, Arc<Traffic>>>,
}

/// A handle to the running network. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Network {
    peer_id: PeerId,
    commands: mpsc::Sender<Command>,
    status: watch::Sender<(Status, Offer)>,
    shown: Shown,
}

impl Network {
    /// Listens, and starts dialling on the current tokio runtime.
    pub async fn start(config: Config) -> Result<(Self, Inbox), StartError> {
        let (network, inbox, task) = Self::prepare(config).await?;
        tokio::spawn(task);
        Ok((network, inbox))
    }

    /// Listens, and gives the caller the task that does the rest. No peer hears from us before
    /// that runs, and it ends only when the last handle is dropped.
    pub async fn prepare(
        config: Config,
    ) -> Result<(Self, Inbox, impl Future<Output = ()> + Send + use<>), StartError> {
        Self::prepare_with(config, Memory::default()).await
    }

    /// Like [`Network::prepare`], with what an earlier run's [`Roster`] had to remember.
    pub async fn prepare_with(
        config: Config,
        memory: Memory,
    ) -> Result<(Self, Inbox, impl Future<Output = ()> + Send + use<>), StartError> {
        let (commands, command_queue) = mpsc::channel(COMMAND_QUEUE);
        let (block_queue, blocks) = mpsc::channel(GOSSIP_QUEUE);
        let (transaction_queue, transactions) = mpsc::channel(GOSSIP_QUEUE);
        let status = watch::Sender::new((config.status, Offer::default()));
        let shown = Shown::default();
        let topics = gossip::Topics::new(&config.genesis, block_queue, transaction_queue);
        let driver =
            driver::Driver::start(config, memory, topics, status.subscribe(), shown.clone())
                .await?;
        let peer_id = driver.peer_id();
        let network = Self { peer_id, commands, status, shown };
        Ok((network, Inbox { blocks, transactions }, driver.run(command_queue)))
    }

    /// Our peer id.
    pub fn peer_id(&self) -> PeerId {
        self.peer_id
    }

    /// Follows the network's state.
    pub fn info(&self) -> watch::Receiver<NetworkInfo> {
        self.shown.info.subscribe()
    }

    /// Whether a peer is connected and has told us its tip.
    pub fn has_peer(&self, peer: &PeerId) -> bool {
        self.shown.info.borrow().peers.contains_key(peer)
    }

    /// Tells every peer of a new tip.
    pub fn set_status(&self, status: Status) {
        self.status.send_modify(|(tip, _)| *tip = status);
    }

    /// Tells every peer whether this node has ever caught up. Until told, it says that it has.
    pub fn set_caught_up(&self, has_caught_up: bool) {
        self.status.send_modify(|(_, offer)| offer.has_caught_up = has_caught_up);
    }

    /// Tells every peer the height from which this node holds every body.
    pub fn set_earliest_body(&self, height: u64) {
        self.status.send_modify(|(_, offer)| offer.earliest_body = height);
    }

    /// Tells every peer that this node serves snapshots, through `responder`.
    pub fn serve_snapshots(&self, responder: SnapshotResponder) {
        self.send(Command::ServeSnapshots(responder));
        self.status.send_modify(|(_, offer)| offer.services |= Offer::SNAPSHOTS);
    }

    /// Asks a connected peer that offers [`Offer::SNAPSHOTS`].
    pub async fn ask_snapshot(
        &self,
        peer: PeerId,
        question: snapshots::Question,
    ) -> Result<snapshots::Answer, RequestError> {
        let (reply, answer) = oneshot::channel();
        self.send(Command::AskSnapshot(peer, question, reply));
        answer.await.unwrap_or(Err(RequestError::Closed))
    }

    /// Follows what each connected peer offers.
    pub fn offers(&self) -> watch::Receiver<BTreeMap<PeerId, Offer>> {
        self.shown.offers.subscribe()
    }

    /// The bytes of responses that have come from each peer, unfinished ones included.
    pub fn received(&self) -> Vec<(PeerId, u64)> {
        self.shown
            .traffic
            .borrow()
            .iter()
            .map(|(peer, traffic)| (*peer, traffic.received.load(Ordering::Relaxed)))
            .collect()
    }

    /// What needs an operator's attention, as of half a second ago.
    pub fn observations(&self) -> Observations {
        self.shown.observations.borrow().clone()
    }

    /// Tells every peer that this node compares pools, and gives their questions.
    pub fn serve_pool(&self) -> mpsc::Receiver<PoolQuery> {
        let (queue, queries) = mpsc::channel(POOL_QUEUE);
        self.send(Command::ServePool(queue));
        self.status.send_modify(|(_, offer)| offer.services |= Offer::POOL);
        queries
    }

    /// Answers one of those questions.
    pub fn answer_pool(&self, query: PoolQuery, answer: Answer) {
        self.send(Command::AnswerPool(query.channel, answer));
    }

    /// Asks a connected peer that offers [`Offer::POOL`].
    pub async fn ask_pool(&self, peer: PeerId, question: Question) -> Result<Answer, RequestError> {
        let (reply, answer) = oneshot::channel();
        self.send(Command::AskPool(peer, question, reply));
        answer.await.unwrap_or(Err(RequestError::Closed))
    }

    /// Asks a connected peer.
    pub async fn request(&self, peer: PeerId, request: Request) -> Result<Response, RequestError> {
        let (reply, response) = oneshot::channel();
        self.send(Command::Request(peer, request, reply));
        response.await.unwrap_or(Err(RequestError::Closed))
    }

    /// Gossips a message of our own. With no peers it is lost; status and sync make up for that.
    pub fn publish(&self, topic: Topic, payload: Vec<u8>) {
        self.send(Command::Publish(topic, payload));
    }

    /// Forwards a gossip message to other peers, or drops it.
    pub fn judge(&self, gossip: Gossip, forward: bool) {
        self.send(Command::Judge(Gossip { payload: Vec::new(), ..gossip }, forward));
    }

    /// Disconnects a peer and refuses it, and its address unless that is loopback, for an hour.
    pub fn ban(&self, ban: Ban) {
        // At once, so that what it has already sent is not looked at.
        self.shown.info.send_if_modified(|info| info.peers.remove(&ban.peer).is_some());
        self.send(Command::Ban(ban));
    }

    fn send(&self, command: Command) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.commands.try_send(command) {
            tracing::debug!("the network's command queue is full");
        }
    }
}

impl From<OutboundFailure> for RequestError {
    fn from(failure: OutboundFailure) -> Self {
        match failure {
            OutboundFailure::Timeout => Self::Timeout,
            OutboundFailure::Io(error) if error.kind() == std::io::ErrorKind::TimedOut => {
                Self::Timeout
            }
            _ => Self::Closed,
        }
    }
}

impl Ban {
    /// The ban of a peer that sent something that breaks this rule.
    pub fn for_breaking(peer: PeerId, error: &zpu_consensus::RuleError) -> Self {
        Self { peer, code: error.code(), reason: error.to_string() }
    }
}
