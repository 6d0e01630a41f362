//! The stored blocks, the checks on the way in, and the only writer.
//!
//! It knows nothing of peers, the API or the mempool. They follow its [`ChainUpdate`]s.

mod choice;
mod error;
mod lineage;
mod pinning;
mod proofs;
mod snapshot;
mod stages;
mod state;
mod stores;
mod update;
mod writer;

pub use self::{
    error::ChainError,
    snapshot::Snapshot,
    writer::{Placement, Tuning},
};
pub(crate) use self::{
    lineage::Lineages,
    stages::at_tip,
    state::Ledger,
    update::{Announce, ChainUpdate, Follower},
    writer::Course,
};
