//! Which peers to dial and which to leave. It does no I/O: the network carries out its steps.
//!
//! An attacker can take all of a node's inbound slots, so the outbound peers are what keeps the
//! node on the honest chain. These rules make it hard to take the outbound slots too:
//!
//! - Each outbound peer is in another subnet, and one subnet gets a small part of the address book.
//! - Half of the dials prefer a peer that has answered before to one that we have only heard of.
//! - After a restart the node first dials two peers of its last run, which are called *anchors*.

mod book;
mod planner;

pub(crate) use self::planner::retry_wait_ms;
pub use self::planner::{Planner, Step};
