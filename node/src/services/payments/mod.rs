//! How a payment reaches every miner: by gossip when it is new, and by comparing pools after that.

pub(super) mod compare;
pub(super) mod gossip;
pub(super) mod repeat;
