//! The node's peers and bans, and whether others can reach it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Hash;

/// What peers on the internet have found when they dialled the node back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// They got through.
    Direct,
    /// They did not, but can come through a relay.
    Relayed,
    /// They did not, and no relay has taken the node.
    Unreachable,
    /// None has tried.
    #[default]
    #[serde(other)]
    Unknown,
}

/// A connected peer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Peer {
    /// Its libp2p identity.
    pub peer_id: String,
    /// Its address on our connection.
    pub address: String,
    /// Whether we dialled it.
    pub outbound: bool,
    /// The software that it says it runs.
    pub agent: String,
    /// The last round trip.
    pub ping_ms: Option<u32>,
    /// The height that it claims.
    pub height: u64,
    /// The tip that it claims.
    #[schema(value_type = String)]
    pub best_hash: Hash,
    /// The work that it claims.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub total_work: u128,
    /// How its upgrades differ from those of this node's spec, if they do.
    #[serde(default)]
    pub rules_conflict: Option<String>,
    /// Why it does not keep an outbound slot, if it follows a chain that this node does not.
    #[serde(default)]
    pub set_aside: Option<String>,
}

/// A peer that broke a rule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BannedPeer {
    /// Its libp2p identity.
    pub peer_id: String,
    /// The rule's error code.
    pub code: String,
    /// What it did.
    pub reason: String,
}

/// The node's peers, with those that it refuses or cannot reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Peers {
    /// Those connected.
    pub peers: Vec<Peer>,
    /// The latest 100 bans, oldest first.
    pub banned: Vec<BannedPeer>,
    /// Every ban in force, oldest first.
    #[serde(default)]
    pub bans: Vec<Ban>,
    /// The latest failure of each of the last 64 addresses, and of each bootnode.
    #[serde(default)]
    pub failed_dials: Vec<FailedDial>,
}

/// A ban in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Ban {
    /// A peer id, an IPv4 address, or the start of an IPv6 /64.
    pub target: String,
    /// Its end, in milliseconds since 1970.
    pub until_ms: u64,
    /// Why.
    pub reason: String,
}

/// A dial that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FailedDial {
    /// What was dialled.
    pub address: String,
    /// Why it failed.
    pub reason: String,
    /// When, in milliseconds since 1970.
    pub at_ms: u64,
}

/// A peer to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NewPeer {
    /// As for `--bootnodes`.
    pub address: String,
}

/// A ban to impose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NewBan {
    /// A peer id or an IP address.
    pub target: String,
    /// For how long; a day by default.
    #[serde(default)]
    pub seconds: Option<u32>,
}
