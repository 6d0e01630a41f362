//! ZPU's wire protocol, discovery, gossip and sync.
//!
//! - [`wire`] defines every message and its bytes.
//! - [`Network`] runs libp2p and moves those messages.
//! - [`discovery`] decides whom to dial.
//! - [`sync`] decides which headers and bodies to ask for, and from whom.
//! - [`relay`] decides which announced blocks to check and pass on.
//!
//! The last three do no I/O, so the simulator can run them in virtual time. Nothing in this crate
//! can change the chain.

mod address;
mod ban;
pub mod discovery;
mod in_flight;
pub mod limits;
mod network;
pub mod relay;
mod serve;
mod steward;
pub mod sync;
mod verdict;
pub mod wire;

pub use address::{PeerAddress, PeerAddressError, Scope, group_of};
pub use ban::{Ban, BanTarget, TimedBan};
pub use in_flight::InFlight;
pub use libp2p::{Multiaddr, PeerId};
pub use network::{
    Answer, Census, CensusConfig, Config, FailedDial, Gossip, Inbox, MempoolQuery, Network,
    NetworkInfo, PeerInfo, Reach, Responder, SavedPeers, Search, Sighting, SnapshotResponder,
    StartError, take_census,
};
pub use serve::{ChainView, respond};
pub use steward::{NotSigned, Steward};
pub use verdict::Verdict;
pub use wire::{CompactBlock, RequestError};
