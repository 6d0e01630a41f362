//! Tells when a node has fallen behind all the blocks that its peers keep.

use zpu_consensus::Entry;

use crate::wire::{Offer, Status};

/// Whether the peers have a heavier chain, and every one of them has pruned the block after `tip`.
///
/// This goes by claims, which is safe only because it takes *every* peer: one honest peer near our
/// tip rules it out, and peers that all lie could as well stop the node by leaving it.
pub fn is_stranded(tip: &Entry, peers: impl IntoIterator<Item = (Status, Offer)>) -> bool {
    let mut is_any_ahead = false;
    for (status, offer) in peers {
        let is_ahead = status.total_work > tip.total_work;
        // Another newcomer says nothing about the network.
        if !is_ahead && !offer.has_caught_up {
            continue;
        }
        if offer.earliest_body <= tip.height() + 1 {
            return false;
        }
        is_any_ahead |= is_ahead;
    }
    is_any_ahead
}
