//! What a census finds. All that a node says of itself is a claim, and nothing here is checked.

use std::collections::BTreeMap;

use libp2p::{Multiaddr, PeerId};

use crate::wire::StatusMessage;

/// The result of a walk.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Every node that has answered, or that another has named.
    pub nodes: BTreeMap<PeerId, Sighting>,
    /// For each bootnode's address that did not answer, a sentence that says why.
    pub bootnode_errors: Vec<String>,
    /// More nodes were named than the walk may keep.
    pub is_cut_short: bool,
}

/// One node.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// Where it is said to be, without its id. Each starts with an IP address.
    pub addresses: Vec<Multiaddr>,
    /// Those of them at which it has answered.
    pub reached_at: Vec<Multiaddr>,
    /// What it said, if it was reached.
    pub answer: Option<Answer>,
    /// Why the first of its addresses that failed did so, in printable ASCII.
    pub failure: Option<String>,
}

/// What a node of this network said in a visit.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Its software, in at most 64 characters of printable ASCII.
    pub agent: Option<String>,
    /// Its tip and services. A node without a free slot does not tell them.
    pub status: Option<StatusMessage>,
    /// It has no slot for another peer.
    pub is_full: bool,
}
