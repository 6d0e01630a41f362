//! Every message between nodes, and the names of the protocols that carry them.
//!
//! The messages are borsh, and as permanent as the chain's rules. Each has one decoder, which
//! enforces its [limits](crate::limits). The node, the simulator and the fuzzers all use that one.
//! `docs/wire-protocol.md` describes the bytes, and `tests/wire.rs` pins them.

mod brief_headers;
pub mod checkpoints;
pub mod contacts;
mod gossip;
mod list;
pub mod mempool;
mod names;
mod requests;
pub mod snapshots;
mod upgrades;

pub use self::{
    gossip::{CompactBlock, decode_transactions},
    list::List,
    names::{NETWORK_PREFIX, Protocol, Topic, message_id, network_name},
    requests::{Offer, Request, RequestError, Response, Status, StatusMessage},
    upgrades::{Disagreement, Upgrades},
};
