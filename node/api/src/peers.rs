//! Being reached, and managing peers and bans.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Peers;

/// What peers on the internet have found when they dialled the node back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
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

/// A ban in force.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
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
#[non_exhaustive]
pub struct FailedDial {
    /// What was dialled.
    pub address: String,
    /// Why it failed.
    pub reason: String,
    /// When, in milliseconds since 1970.
    pub at_ms: u64,
}

/// The node's peers, with those that it refuses or cannot reach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PeersDetail {
    /// The connected peers.
    #[serde(flatten)]
    pub peers: Peers,
    /// Every ban in force, oldest first.
    #[serde(default)]
    pub bans: Vec<Ban>,
    /// The latest failure of each of the last 64 addresses, and of each bootnode.
    #[serde(default)]
    pub failed_dials: Vec<FailedDial>,
}

impl From<Peers> for PeersDetail {
    fn from(peers: Peers) -> Self {
        Self { peers, bans: Vec::new(), failed_dials: Vec::new() }
    }
}

/// A peer to connect to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NewPeer {
    /// As for `--bootnodes`.
    pub address: String,
}

/// A ban to impose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct NewBan {
    /// A peer id or an IP address.
    pub target: String,
    /// For how long; a day by default.
    #[serde(default)]
    pub seconds: Option<u32>,
}
