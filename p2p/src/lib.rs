//! ZPU's wire protocol, discovery, gossip and sync.
//!
//! [`Network`] runs libp2p and moves [`wire`] messages. [`sync`] decides what to ask of whom, and
//! does no I/O. Neither can change the chain: they read it through [`ChainView`].

mod address;
mod compact;
pub mod limits;
mod network;
mod serve;
pub mod sync;
pub mod wire;

pub use address::{PeerAddress, PeerAddressError, Scope};
pub use compact::CompactBlock;
pub use libp2p::{Multiaddr, PeerId};
pub use network::{
    Ban, Config, Gossip, Inbox, Network, NetworkInfo, PeerInfo, RequestError, Responder, StartError,
};
pub use serve::{ChainView, respond};
