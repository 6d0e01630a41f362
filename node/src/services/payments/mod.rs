//! How a payment reaches every miner: by gossip when it is new, and by comparing mempools after
//! that.

pub(super) mod compare;
pub(super) mod gossip;
