//! The handle through which the rest of the node uses the network.

use libp2p::PeerId;
use tokio::sync::{mpsc, oneshot, watch};

use super::{
    command::{Command, OwnStatus, Reply},
    config::{Config, SnapshotResponder, StartError},
    driver,
    inbox::{self, Gossip, Inbox, MempoolQuery},
    info::NetworkInfo,
};
use crate::{
    address::PeerAddress,
    ban::{Ban, BanTarget, TimedBan},
    steward::Steward,
    sync::PeerReport,
    verdict::Verdict,
    wire::{
        Disagreement, Offer, Request, RequestError, Response, Status, Topic, mempool, snapshots,
    },
};

/// Room for a verdict on every queued gossip message, and for every request that sync can make.
const COMMAND_QUEUE: usize = 4096;
/// The codes that a block can get because its miner's upgrades had other values than ours.
const UPGRADABLE_RULES: [&str; 3] = ["bad_difficulty", "too_many_transactions", "bad_state_root"];

/// A handle to the running network. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Network {
    peer_id: PeerId,
    has_upgrades: bool,
    commands: mpsc::Sender<Command>,
    own_status: watch::Sender<OwnStatus>,
    info: watch::Sender<NetworkInfo>,
}

impl Network {
    /// Listens, and gives the caller the task that does the rest. No peer hears from us before that
    /// task runs, and it ends only when the last handle is dropped.
    pub async fn new(
        config: Config,
    ) -> Result<(Self, Inbox, impl Future<Output = ()> + Send + use<>), StartError> {
        let (commands, command_queue) = mpsc::channel(COMMAND_QUEUE);
        let (inbox_sender, inbox) = inbox::channel();
        let offer = Offer {
            services: Offer::BLOCKS | Offer::MEMPOOL,
            earliest_body: 0,
            has_caught_up: true,
        };
        let own_status = watch::Sender::new(OwnStatus { status: config.status, offer });
        let info = watch::Sender::new(NetworkInfo::default());
        let has_upgrades = !config.params.upgrades.is_empty();
        let driver =
            driver::start(config, inbox_sender, own_status.subscribe(), info.clone()).await?;
        let network = Self { peer_id: driver.peer_id(), has_upgrades, commands, own_status, info };
        Ok((network, inbox, driver.run(command_queue)))
    }

    /// Our peer id.
    pub fn peer_id(&self) -> PeerId {
        self.peer_id
    }

    /// Follows the network's state. It signals a change of the peers or the bans.
    pub fn info(&self) -> watch::Receiver<NetworkInfo> {
        self.info.subscribe()
    }

    /// The peers, as sync takes them.
    pub fn peer_reports(&self) -> Vec<PeerReport> {
        let own = self.own_status.borrow().status;
        let mut reports = Vec::new();
        for (&id, peer) in self.info.borrow().peers.iter().filter(|(_, peer)| !peer.is_excused) {
            let received_bytes = peer.traffic.received_bytes();
            // A peer that lacks an upgrade has no useful block from that height on. Once we have all
            // the blocks below it, the peer counts as level with us. Otherwise its claim of more
            // work would keep us from ever catching up.
            let status = match peer.disagreement {
                Some(Disagreement::PeerLacks(upgrade))
                    if own.height >= upgrade - 1 && peer.status.height >= upgrade =>
                {
                    own
                }
                _ => peer.status,
            };
            reports.push(PeerReport { id, status, offer: peer.offer, received_bytes });
        }
        reports
    }

    /// Whether a peer is connected and has told us its status.
    pub fn has_peer(&self, peer: &PeerId) -> bool {
        self.info.borrow().peers.contains_key(peer)
    }

    /// Tells every peer of a new tip.
    pub fn set_status(&self, status: Status) {
        self.own_status.send_modify(|own| own.status = status);
    }

    /// Tells every peer whether this node has ever caught up. Until told, it says that it has.
    pub fn set_caught_up(&self, has_caught_up: bool) {
        self.own_status.send_modify(|own| own.offer.has_caught_up = has_caught_up);
    }

    /// Tells every peer the height from which this node holds every body.
    pub fn set_earliest_body(&self, height: u64) {
        self.own_status.send_modify(|own| own.offer.earliest_body = height);
    }

    /// Says which peers are on another branch. Others are dialled in their place.
    pub fn set_other_branches(&self, peers: &[PeerId]) {
        self.info.send_if_modified(|info| {
            for (id, peer) in &mut info.peers {
                peer.is_on_other_branch = peers.contains(id);
            }
            false
        });
    }

    /// Tells every peer that this node serves snapshots, through `responder`.
    pub fn serve_snapshots(&self, responder: SnapshotResponder) {
        self.send(Command::ServeSnapshots(responder));
        self.own_status.send_modify(|own| own.offer.services |= Offer::SNAPSHOTS);
    }

    /// Gives this steward the checkpoints that peers send, and passes its latest on to them.
    pub fn follow_steward(&self, steward: Steward) {
        self.send(Command::FollowSteward(steward));
    }

    /// Asks a connected peer.
    pub async fn request(&self, peer: PeerId, request: Request) -> Result<Response, RequestError> {
        self.ask(|reply| Command::Request(peer, request, reply)).await
    }

    /// Asks a connected peer that offers [`Offer::SNAPSHOTS`].
    pub async fn ask_snapshot(
        &self,
        peer: PeerId,
        question: snapshots::Question,
    ) -> Result<snapshots::Answer, RequestError> {
        self.ask(|reply| Command::AskSnapshot(peer, question, reply)).await
    }

    /// Asks a connected peer that offers [`Offer::MEMPOOL`].
    pub async fn ask_mempool(
        &self,
        peer: PeerId,
        question: mempool::Question,
    ) -> Result<mempool::Answer, RequestError> {
        self.ask(|reply| Command::AskMempool(peer, question, reply)).await
    }

    /// Answers a question from the [`Inbox`].
    pub fn answer_mempool(&self, query: MempoolQuery, answer: mempool::Answer) {
        self.send(Command::AnswerMempool(query.channel, answer));
    }

    /// Gossips a message of our own. With no peers it is lost; status and sync make up for that.
    pub fn publish(&self, topic: Topic, payload: Vec<u8>) {
        self.send(Command::Publish(topic, payload));
    }

    /// Forwards a gossip message to other peers, or drops it.
    pub fn judge(&self, mut gossip: Gossip, verdict: Verdict) {
        // Gossipsub has its own copy, so this one need not wait in the queue.
        gossip.payload = Vec::new();
        self.send(Command::Judge(gossip, verdict));
    }

    /// Disconnects a peer and refuses it, and its address unless that is loopback, for an hour.
    pub fn ban(&self, ban: Ban) {
        if self.excuse(&ban) {
            tracing::info!(peer = %ban.peer, "a peer with other upgrades is not banned: {}", ban.reason);
            return;
        }
        // It leaves the list at once, so that what it has already sent is not looked at.
        self.info.send_if_modified(|info| info.peers.remove(&ban.peer).is_some());
        self.send(Command::Ban(ban));
    }

    /// A peer that says it has passed an upgrade with other values breaks our rules in good faith.
    /// It stays connected, so that the operator can see why, and sync asks it nothing more.
    fn excuse(&self, ban: &Ban) -> bool {
        if !self.has_upgrades || !UPGRADABLE_RULES.contains(&ban.code) {
            return false;
        }
        self.info.send_if_modified(|info| {
            let Some(peer) = info.peers.get_mut(&ban.peer) else { return false };
            peer.is_excused |= peer.disagreement == Some(Disagreement::OtherPast);
            peer.is_excused
        })
    }

    async fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T, RequestError> {
        let (reply, answer) = oneshot::channel();
        self.send(command(reply));
        answer.await.unwrap_or(Err(RequestError::Closed))
    }

    fn send(&self, command: Command) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.commands.try_send(command) {
            tracing::debug!("the network's command queue is full");
        }
    }
}

/// The operator's commands. When one returns, [`Network::info`] shows its effect. Each gives `None`
/// if the network has stopped.
impl Network {
    /// Connects to a peer, and stays connected until [`Network::drop_peer`] or the end of the run.
    pub async fn add_peer(&self, address: PeerAddress) -> Option<Result<(), String>> {
        self.send_and_wait(|reply| Command::AddPeer(address, reply)).await
    }

    /// Disconnects a peer, and does not dial it for a while. Says whether it was connected or
    /// added.
    pub async fn drop_peer(&self, peer: PeerId) -> Option<bool> {
        self.send_and_wait(|reply| Command::DropPeer(peer, reply)).await
    }

    /// Puts a ban in force, in place of any other of its target.
    pub async fn impose(&self, ban: TimedBan) -> Option<()> {
        self.send_and_wait(|reply| Command::Impose(ban, reply)).await
    }

    /// Lifts a ban, and says whether there was one.
    pub async fn unban(&self, target: BanTarget) -> Option<bool> {
        self.send_and_wait(|reply| Command::Unban(target, reply)).await
    }

    /// Unlike [`Self::send`], this waits for room in a full queue.
    async fn send_and_wait<T>(
        &self,
        command: impl FnOnce(oneshot::Sender<T>) -> Command,
    ) -> Option<T> {
        let (reply, result) = oneshot::channel();
        self.commands.send(command(reply)).await.ok()?;
        result.await.ok()
    }
}
