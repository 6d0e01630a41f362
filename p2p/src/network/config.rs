//! What the network needs in order to start, and why it may fail to.

use std::sync::Arc;

use libp2p::{Multiaddr, PeerId};
use zpu_consensus::Params;

use crate::{
    address::PeerAddress,
    ban::TimedBan,
    wire::{Request, Response, Status, snapshots},
};

/// Answers every request but `Status`. It runs on a thread that may block.
pub type Responder = Arc<dyn Fn(Request) -> Response + Send + Sync>;

/// Answers questions about snapshots, on a thread that may block.
pub type SnapshotResponder = Arc<dyn Fn(snapshots::Question) -> snapshots::Answer + Send + Sync>;

/// How to join a network.
pub struct Config {
    /// The chain, whose genesis hash names the network.
    pub params: Arc<Params>,
    /// The ed25519 seed behind our peer id.
    pub identity: [u8; 32],
    /// Where to listen. With none, we only dial out.
    pub listen: Vec<PeerAddress>,
    /// Where others reach us, if that is not where we listen.
    pub external: Vec<PeerAddress>,
    /// Peers to dial while we have few others.
    pub bootnodes: Vec<PeerAddress>,
    /// What an earlier run knew of peers.
    pub saved: SavedPeers,
    /// Whether to find and dial more peers.
    pub discovery: bool,
    /// Whether to find peers on the local network by multicast.
    pub mdns: bool,
    /// Whether to ask the router to forward our ports.
    pub upnp: bool,
    /// The open files that peers who dial us may take.
    pub inbound_sockets: usize,
    /// Our tip at the start.
    pub status: Status,
    /// Answers peers.
    pub responder: Responder,
}

/// What one run knows of peers that is worth keeping for the next.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SavedPeers {
    /// The addresses of known peers, each ending in its peer's id.
    pub addresses: Vec<Multiaddr>,
    /// The known peers that have answered a dial.
    pub tried: Vec<PeerId>,
    /// The known peers to dial first.
    pub anchors: Vec<PeerId>,
    /// The bans in force, oldest first.
    pub bans: Vec<TimedBan>,
}

/// Why the network cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Another program has this port.
    #[error("port {1} is in use, perhaps by another node ({0}): choose another with --listen")]
    PortInUse(PeerAddress, u16),
    /// The address cannot be listened on, for this reason.
    #[error("cannot listen on {0}: {1}")]
    Listen(PeerAddress, String),
    /// libp2p refused its settings.
    #[error("cannot set up the network: {0}")]
    Setup(String),
}

impl StartError {
    pub(super) fn setup(error: impl ToString) -> Self {
        Self::Setup(error.to_string())
    }
}
