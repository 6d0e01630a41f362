//! The report that the driver keeps up to date for the rest of the node.

use std::{collections::BTreeMap, sync::Arc};

use libp2p::{Multiaddr, PeerId};
use zpu_consensus::Entry;

use super::{config::SavedPeers, frame::Traffic};
use crate::{
    address::Scope,
    ban::Ban,
    sync::is_stranded,
    wire::{Disagreement, Offer, Status, Upgrades},
};

/// The state of the network. Peers and bans change at once, and the rest twice a second.
#[derive(Clone, Debug, Default)]
pub struct NetworkInfo {
    /// The connected peers that have told us their status.
    pub peers: BTreeMap<PeerId, PeerInfo>,
    /// Where others can dial us, each ending in our peer id.
    pub addresses: Vec<Multiaddr>,
    /// The widest scope from which a peer has dialled us.
    pub reached_from: Option<Scope>,
    /// Whether strangers can dial us.
    pub reach: Reach,
    /// What to keep for the next run.
    pub saved: SavedPeers,
    /// The latest 100 peers that were banned for breaking a rule, oldest first.
    pub recent_bans: Vec<Ban>,
    /// The latest failure of each of the last 64 addresses, oldest first. The bootnodes that cannot
    /// be joined follow them.
    pub failed_dials: Vec<FailedDial>,
    /// For each bootnode that is needed and cannot be joined, a sentence that says why.
    pub bootnode_errors: Vec<String>,
    /// How the search for a peer stands. It means something only while there is none.
    pub search: Search,
    /// How many of libp2p's tasks for connections have panicked.
    pub connection_panics: u64,
    /// Bytes of gossip and responses received, without framing.
    pub bytes_received: u64,
}

impl NetworkInfo {
    /// The lowest height from which some peer holds every body, unless there is no peer.
    pub fn earliest_body(&self) -> Option<u64> {
        self.peers.values().map(|peer| peer.offer.earliest_body).min()
    }

    /// Whether the peers are ahead of `tip`, and none of them has the next block.
    pub fn strands(&self, tip: &Entry) -> bool {
        let on_our_branch = self.peers.values().filter(|peer| !peer.is_on_other_branch);
        is_stranded(tip, on_our_branch.map(|peer| (peer.status, peer.offer)))
    }
}

/// Why a node has no peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// It knows of no node but itself.
    #[default]
    NoneKnown,
    /// No dial has failed yet.
    Connecting,
    /// Its dials fail.
    Unreachable,
    /// A bootnode has another genesis.
    OtherNetwork,
}

/// A connected peer that has told us its status.
#[derive(Clone, Debug)]
pub struct PeerInfo {
    /// Its address on a direct connection, or else on a relayed one.
    pub address: Multiaddr,
    /// Whether we dialled it.
    pub outbound: bool,
    /// The software that it says it runs.
    pub agent: String,
    /// The last round trip.
    pub ping_ms: Option<u32>,
    /// Its chain lacks one of our pins, or has a block that we have excluded.
    pub is_on_other_branch: bool,
    /// What it says of its upgrades, unless it is of a release without them.
    pub upgrades: Option<Upgrades>,
    /// How those differ from ours.
    pub disagreement: Option<Disagreement>,
    /// Its tip or ours has reached that difference.
    pub has_other_rules: bool,
    /// It has sent a block that only those other rules allow, and was not banned for it.
    pub(super) is_excused: bool,
    /// The tip that it claims.
    pub status: Status,
    /// What it says that it serves.
    pub offer: Offer,
    /// By how much its clock is ahead of ours, if it tells the time.
    pub clock_offset_ms: Option<i64>,
    pub(super) traffic: Arc<Traffic>,
}

/// What peers on the internet have found when they dialled us back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// None has tried.
    #[default]
    Unknown,
    /// They got through.
    Direct,
    /// They did not, but can come through a relay.
    Relayed,
    /// They did not, and no relay has taken us.
    Unreachable,
}

/// A dial that failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedDial {
    /// What was dialled.
    pub address: String,
    /// Why it failed.
    pub reason: String,
    /// When, in milliseconds since 1970.
    pub at_ms: u64,
}

impl PeerInfo {
    /// Why it does not keep an outbound slot, if it follows a chain that we do not.
    pub fn set_aside_reason(&self) -> Option<&'static str> {
        if self.has_other_rules {
            return Some("it follows other rules");
        }
        self.is_on_other_branch.then_some("its chain lacks a pin, or has an excluded block")
    }
}
