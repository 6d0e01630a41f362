//! Blocks from gossip, as a state machine: an [`Input`] and the time go in, and [`Output`]s come
//! out.
//!
//! A block is rebuilt from the mempool, checked, and only then forwarded. Announcing a block costs
//! a peer almost nothing, so whatever cannot be settled at small cost is dropped. If a dropped
//! block matters, its sender's status says so, and sync fetches it.

mod interface;
mod machine;
mod stage;

pub use self::{
    interface::{Id, Input, Job, Output, PartialBlock, RelayChain},
    machine::Relay,
};
