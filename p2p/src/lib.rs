//! ZPU's wire protocol, discovery, gossip and sync.
//!
//! [`Network`] runs libp2p and moves [`wire`] messages. [`sync`] and [`relay`] decide what to ask
//! of whom and what to pass on, and do no I/O. None of them can change the chain.

mod address;
mod compact;
pub mod contacts;
mod in_flight;
pub mod limits;
mod network;
pub mod planner;
pub mod pools;
pub mod relay;
mod serve;
pub mod snapshots;
pub mod sync;
pub mod wire;

pub use address::{PeerAddress, PeerAddressError, Scope};
pub use compact::CompactBlock;
pub use in_flight::InFlight;
pub use libp2p::{Multiaddr, PeerId};
pub use network::{
    Ban, BanTarget, Config, FailedDial, Gossip, Inbox, Memory, Network, NetworkInfo, Observations,
    PeerInfo, PoolQuery, Reach, RequestError, Responder, Roster, SnapshotResponder, StartError,
    TimedBan,
};
pub use serve::{ChainView, respond};
