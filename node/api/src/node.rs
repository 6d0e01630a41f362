//! The node itself: status, peers, events and errors.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

use crate::{BlockSummary, Transfer};

/// Where the node stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SyncState {
    /// It has no peers.
    Waiting,
    /// It has peers, and lacks blocks.
    Syncing,
    /// It has caught up.
    Synced,
}

/// From where peers have dialled the node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reachable {
    /// No peer has, or only from this machine.
    Unknown,
    /// From a private address.
    LocalNetwork,
    /// From a public address.
    Internet,
}

/// The node's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Status {
    /// The software's version.
    pub version: String,
    /// The chain's name.
    pub chain: String,
    /// The hash that identifies the network.
    #[schema(value_type = String)]
    pub genesis_hash: Hash,
    /// `v01` or `dev`.
    pub pow_profile: String,
    /// The intended time between blocks.
    pub block_time_s: f64,
    /// The tip's height.
    pub height: u64,
    /// The tip's hash.
    #[schema(value_type = String)]
    pub best_hash: Hash,
    /// The hash of all accounts at the tip.
    #[schema(value_type = String)]
    pub state_root: Hash,
    /// The sum of the best chain's difficulties.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub total_work: u128,
    /// The difficulty of a block found now.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub difficulty: u64,
    /// The time since the tip's timestamp.
    pub tip_age_s: f64,
    /// The network's rate over the last 60 blocks, up to now; null at genesis.
    pub network_attempts_per_s: Option<f64>,
    /// The expected time to the next block at that rate.
    pub expected_next_block_s: Option<f64>,
    /// Whether the node has caught up.
    pub sync: SyncState,
    /// The height claimed by the peer that the node is syncing from.
    pub sync_target_height: Option<u64>,
    /// How many peers are connected.
    pub peers: usize,
    /// The node's libp2p identity.
    pub peer_id: String,
    /// Where others can dial it, each ending in `/p2p/ID`.
    pub listen_addrs: Vec<String>,
    /// Whether it is reachable from outside.
    pub reachable: Reachable,
    /// Whether its own workers are mining now.
    pub mining: bool,
    /// Who is paid for work that names no address.
    #[schema(value_type = Option<String>)]
    pub coinbase: Option<Address>,
    /// How many transactions are pooled.
    pub mempool: usize,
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

/// The node's peers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Peers {
    /// Those connected.
    pub peers: Vec<Peer>,
    /// The latest 100 bans, oldest first.
    pub banned: Vec<BannedPeer>,
}

/// A change of branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reorganised {
    /// The tip before.
    #[schema(value_type = String)]
    pub old_tip: Hash,
    /// The tip now.
    #[schema(value_type = String)]
    pub new_tip: Hash,
    /// The height of the last block that both share.
    pub fork_height: u64,
    /// How many blocks left the best chain.
    pub reverted: u64,
}

/// A server-sent event. Its name is its `type`, and its data is this object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// There is a new tip. While syncing, many blocks pass between two of these.
    Tip(BlockSummary),
    /// Blocks left the best chain. A `tip` follows.
    Reorganisation(Reorganised),
    /// A transaction entered the pool.
    Transaction(Transfer),
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorDetail {
    /// A stable name for the cause.
    pub code: String,
    /// The cause, for people.
    pub message: String,
}

/// The body of every reply with a 4xx or 5xx status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ErrorReply {
    /// What went wrong.
    pub error: ErrorDetail,
}

/// The reply of a probe that passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// Always true.
    pub ok: bool,
}
