//! libp2p, behind a handle that any thread can use.
//!
//! One task, the *driver*, owns the swarm. A [`Network`] handle sends it commands, and reads the
//! [`NetworkInfo`] that it keeps up to date. Gossip and questions about the mempool reach the node
//! through the bounded queues of an [`Inbox`], so a flood is dropped and does not pile up.

mod behaviour;
mod bootnodes;
mod census;
mod checkpoint_exchange;
mod codec;
mod command;
mod config;
mod dialler;
mod driver;
mod filtered;
mod frame;
mod gate;
mod gossip;
mod handle;
mod identity;
mod inbox;
mod info;
mod listed;
mod listen;
mod nat;
mod peer;
mod probe;
mod reachability;
mod reservations;
mod resolve;
mod tasks;
mod unsent;

pub use self::{
    census::{Answer, Census, CensusConfig, Sighting, take_census},
    config::{Config, Responder, SavedPeers, SnapshotResponder, StartError},
    handle::Network,
    inbox::{Gossip, Inbox, MempoolQuery},
    info::{FailedDial, NetworkInfo, PeerInfo, Reach, Search},
};
