//! What the driver keeps, and the steps that the handlers of several protocols share.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use libp2p::{
    Multiaddr, PeerId, Swarm,
    gossipsub::MessageId,
    request_response::{InboundRequestId, ResponseChannel},
    swarm::ConnectionId,
};
use tokio::{sync::watch, task::JoinSet};
use zpu_consensus::Params;

use super::questions::OpenQuestions;
use crate::{
    network::{
        behaviour::Behaviour,
        bootnodes::Bootnodes,
        codec::Envelope,
        command::OwnStatus,
        config::{Responder, SnapshotResponder},
        dialler::Dialler,
        gossip::Topics,
        inbox::InboxSender,
        info::{NetworkInfo, PeerInfo, Search},
        peer::{Departed, Peer},
        reachability::Reachability,
        reservations::Reservations,
        tasks::ConnectionTasks,
    },
    steward::Steward,
    wire::{Request, Response, mempool, snapshots},
};

pub(crate) struct Driver {
    pub(super) swarm: Swarm<Behaviour>,
    pub(super) params: Arc<Params>,
    /// The connected peers that have a slot, whether or not they have told us their status.
    pub(super) peers: HashMap<PeerId, Peer>,
    pub(super) guests: HashMap<ConnectionId, Guest>,
    pub(super) departed: Departed,
    pub(super) topics: Topics,
    /// The latest announcements that the node has dropped, which gossipsub has not been told of.
    pub(super) dropped_announcements: VecDeque<(PeerId, MessageId)>,
    pub(super) requests: RequestState,
    pub(super) mempool_questions: OpenQuestions<mempool::Question, mempool::Answer>,
    pub(super) snapshots: SnapshotState,
    pub(super) steward: Option<Steward>,
    pub(super) dialler: Dialler,
    pub(super) reachability: Reachability,
    pub(super) reservations: Reservations,
    pub(super) connection_tasks: ConnectionTasks,
    pub(super) bootnodes: Bootnodes,
    pub(super) inbox: InboxSender,
    pub(super) own_status: watch::Receiver<OwnStatus>,
    pub(super) info: watch::Sender<NetworkInfo>,
    pub(super) bytes_received: u64,
}

/// A connection that has no slot. It gets one answer with addresses.
pub(super) struct Guest {
    pub(super) address: Multiaddr,
    pub(super) is_answered: bool,
}

pub(super) type ResponseSender = ResponseChannel<Envelope<Response>>;

pub(super) struct RequestState {
    pub(super) responder: Responder,
    pub(super) asked: OpenQuestions<Request, Response>,
    /// Each peer's requests whose response is being read from the chain or sent.
    pub(super) serving: HashMap<PeerId, HashSet<InboundRequestId>>,
    /// The tasks that read those responses.
    pub(super) answers: JoinSet<(PeerId, ResponseSender, Response)>,
}

#[derive(Default)]
pub(super) struct SnapshotState {
    pub(super) responder: Option<SnapshotResponder>,
    pub(super) asked: OpenQuestions<snapshots::Question, snapshots::Answer>,
    /// Peers' questions whose answer is being read or sent.
    pub(super) serving: HashMap<InboundRequestId, PeerId>,
    /// The tasks that read and encode those answers.
    pub(super) answers: JoinSet<(ResponseChannel<Vec<u8>>, Vec<u8>)>,
}

impl Driver {
    pub(crate) fn peer_id(&self) -> PeerId {
        *self.swarm.local_peer_id()
    }

    /// Whether a peer has told us its status, and so is shown to the node.
    pub(super) fn has_joined(&self, id: &PeerId) -> bool {
        self.info.borrow().peers.contains_key(id)
    }

    /// Changes what the node sees of a peer, if it has joined.
    pub(super) fn update_peer_info(&self, id: &PeerId, change: impl FnOnce(&mut PeerInfo)) {
        self.info.send_if_modified(|info| {
            let Some(peer) = info.peers.get_mut(id) else { return false };
            change(peer);
            true
        });
    }

    /// Refreshes the parts of the report that are only polled, without waking its readers.
    pub(super) fn refresh_info(&self) {
        let addresses = self.reachability.own_addresses(&self.swarm);
        let saved = self.dialler.saved_with(self.swarm.behaviour().gate.bans.all().to_vec());
        let mut failed_dials = Vec::from(self.dialler.failed_dials.clone());
        failed_dials.extend(self.bootnodes.failed_dials(&self.info.borrow().peers));
        let has_enough = self.dialler.planner.has_enough();
        let bootnode_errors = self.bootnodes.errors(has_enough, &self.info.borrow().peers);
        let search = self.bootnodes.search().unwrap_or(if saved.addresses.is_empty() {
            Search::NoneKnown
        } else if failed_dials.is_empty() {
            Search::Connecting
        } else {
            Search::Unreachable
        });
        self.info.send_if_modified(|info| {
            info.search = search;
            info.connection_panics = self.connection_tasks.panics();
            info.addresses = addresses;
            info.reach = self.reachability.reach();
            info.saved = saved;
            info.failed_dials = failed_dials;
            info.bootnode_errors = bootnode_errors;
            info.bytes_received = self.bytes_received;
            false
        });
    }

    /// Counts a message that was dropped for passing a rate, and disconnects a peer that sends too
    /// many.
    pub(super) fn on_excess(&mut self, id: PeerId) {
        let Some(peer) = self.peers.get_mut(&id) else { return };
        if !peer.allowance.excess.take(1, Instant::now()) {
            tracing::warn!(peer = %id, "disconnecting a peer that keeps sending too much");
            self.disconnect(id);
        }
    }

    pub(super) fn disconnect(&mut self, id: PeerId) {
        // An error means that it is not connected.
        self.swarm.disconnect_peer_id(id).ok();
        self.remove_peer(id);
    }

    /// Forgets a peer whose last connection is closed or closing.
    pub(super) fn remove_peer(&mut self, id: PeerId) {
        let Some(peer) = self.peers.remove(&id) else { return };
        self.dialler.on_disconnected(&id);
        self.reachability.on_disconnected(&mut self.swarm, &id);
        self.departed.push(id, &peer);
        let had_joined = self.info.send_if_modified(|info| info.peers.remove(&id).is_some());
        if had_joined {
            tracing::info!(peer = %id, "peer disconnected");
        }
    }
}
