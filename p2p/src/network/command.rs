//! What a handle tells the driver. Each command belongs to the handle's method of the same name.

use libp2p::{PeerId, request_response::ResponseChannel};
use tokio::sync::oneshot;

use super::{config::SnapshotResponder, inbox::Gossip};
use crate::{
    address::PeerAddress,
    ban::{Ban, BanTarget, TimedBan},
    steward::Steward,
    verdict::Verdict,
    wire::{Offer, Request, RequestError, Response, Status, Topic, mempool, snapshots},
};

/// What we tell our peers of ourselves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct OwnStatus {
    pub(super) status: Status,
    pub(super) offer: Offer,
}

/// Where a peer's answer goes. Dropping it counts as [`RequestError::Closed`].
pub(super) type Reply<T> = oneshot::Sender<Result<T, RequestError>>;

pub(crate) enum Command {
    Request(PeerId, Request, Reply<Response>),
    Publish(Topic, Vec<u8>),
    Judge(Gossip, Verdict),
    Ban(Ban),
    AskMempool(PeerId, mempool::Question, Reply<mempool::Answer>),
    AnswerMempool(ResponseChannel<Vec<u8>>, mempool::Answer),
    ServeSnapshots(SnapshotResponder),
    AskSnapshot(PeerId, snapshots::Question, Reply<snapshots::Answer>),
    FollowSteward(Steward),
    AddPeer(PeerAddress, oneshot::Sender<Result<(), String>>),
    DropPeer(PeerId, oneshot::Sender<bool>),
    Impose(TimedBan, oneshot::Sender<()>),
    Unban(BanTarget, oneshot::Sender<bool>),
}
