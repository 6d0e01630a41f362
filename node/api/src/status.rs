//! The node itself: its state, and what needs its operator.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};
use zpu_support::time::format_duration;

use crate::peers::Reach;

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
    /// The intended time from the tip to the next block.
    pub block_time_s: f64,
    /// The version of the tip's header: 1, plus the number of upgrades that it has passed.
    #[serde(default = "first_version")]
    pub rules_version: u32,
    /// The height of the spec's first upgrade above the tip.
    #[serde(default)]
    pub next_upgrade: Option<u64>,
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
    /// Each is there for as long as its cause.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// Whether strangers can dial the node.
    #[serde(default)]
    pub reach: Reach,
    /// What to do so that they can, if they cannot.
    #[serde(default)]
    pub reach_advice: Option<String>,
    /// The height of the highest pin that the best chain has. That block and those below are final.
    #[serde(default)]
    pub final_height: Option<u64>,
    /// The address whose signed pins the node follows, if any.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub steward: Option<Address>,
    /// How many blocks the node's operator has excluded.
    #[serde(default)]
    pub exclusions: u64,
    /// The height from which the node holds every body; 0 in an archive.
    #[serde(default)]
    pub earliest_body: u64,
    /// False from the first stage of a join from a snapshot until every block below it has been verified.
    #[serde(default = "is_verified_by_default")]
    pub fully_verified: bool,
    /// The size of the database.
    #[serde(default)]
    pub disk_bytes: u64,
    /// The long piece of work that the node is at, if any.
    #[serde(default)]
    pub phase: Option<Phase>,
    /// How fast a sync stores blocks; null until that is steady, and without a peer.
    #[serde(default)]
    pub sync_blocks_per_s: Option<f64>,
    /// The time to `sync_target_height` at that rate.
    #[serde(default)]
    pub sync_seconds_left: Option<f64>,
    /// What holds up a node that is not synced; null while its work goes on.
    #[serde(default)]
    pub waiting_for: Option<Cause>,
    /// Why the node has no peers; null while it has one.
    #[serde(default)]
    pub no_peers: Option<Cause>,
    /// The node's clock, in milliseconds since 1970.
    #[serde(default)]
    pub time_ms: u64,
}

/// A node that does not say so has no way to join from a snapshot.
fn is_verified_by_default() -> bool {
    true
}

/// Something that needs the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    /// A stable name for the cause, such as `clock`.
    pub code: String,
    /// The cause and the next step, for people.
    pub message: String,
}

/// Why the node waits, or has no peers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    /// A stable name for it.
    pub code: CauseCode,
    /// The cause and the next step, for people.
    pub message: String,
}

/// Those from `peer` to `checkpoint` are for `waiting_for`, and the others for `no_peers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CauseCode {
    /// Any peer. `no_peers` says why there is none.
    Peer,
    /// A peer that has caught up with the network.
    CaughtUpPeer,
    /// A peer that delivers a snapshot.
    Snapshot,
    /// A peer that has not pruned the next block.
    ArchivePeer,
    /// The blocks of a chain that a peer has claimed.
    Blocks,
    /// A chain with every pin and no excluded block.
    Checkpoint,
    /// The node starts a network, and nobody has joined.
    Bootstrap,
    /// It knows of no other node.
    NoneKnown,
    /// Its first dials are under way.
    Connecting,
    /// Its dials fail.
    Unreachable,
    /// A bootnode has another genesis.
    OtherNetwork,
    /// A cause that a later version has added.
    #[serde(other)]
    Other,
}

/// A step of joining from a snapshot, or of verifying old blocks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Phase {
    /// `headers`, `proofs`, `state`, `check`, `verify`, `fork` or `backfill`.
    pub name: String,
    /// The same for people.
    pub description: String,
    /// Its place among the `stages` of a join from a snapshot, from 1; null for other work.
    #[serde(default)]
    pub stage: Option<u8>,
    /// How many stages a join has.
    #[serde(default)]
    pub stages: Option<u8>,
    /// Of `total`.
    pub done: u64,
    /// In headers, proofs, chunks or blocks.
    pub total: u64,
    /// The time that this phase has left; null until its rate is steady, and without a peer.
    pub seconds_left: Option<f64>,
}

impl Phase {
    /// All of it in one line, for people.
    pub fn summary(&self) -> String {
        let stage = match (self.stage, self.stages) {
            (Some(stage), Some(stages)) => format!("stage {stage} of {stages}, "),
            _ => String::new(),
        };
        let left = match self.seconds_left {
            Some(seconds) => format!(", {} left", format_duration(seconds)),
            None => String::new(),
        };
        format!("{stage}{}: {} of {}{left}", self.description, self.done, self.total)
    }
}

/// The reply of a probe that passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// Always true.
    pub ok: bool,
}

/// What the page needs to know of the listener that serves it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Site {
    /// Whether this is the public listener of `--explorer`, which has no private routes.
    pub explorer: bool,
    /// The host's `--faucet-url`.
    pub faucet_url: Option<String>,
}

/// Release 0.2.0 gives no version, and knows only this one.
fn first_version() -> u32 {
    zpu_consensus::Header::FIRST_VERSION
}
