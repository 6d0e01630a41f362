//! The rigs that mine to a node, and what they earn.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Address;

/// A rig that has mined by Stratum. Its counts go on across restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rig {
    /// As the rig gave it.
    pub name: String,
    /// Who is paid.
    #[schema(value_type = String)]
    pub address: Address,
    /// Whether it has a connection now.
    pub connected: bool,
    /// Whether it is connected, and its shares have stopped.
    pub silent: bool,
    /// What its shares of the last half hour prove; 0 unless they still come.
    pub attempts_per_s: f64,
    /// Its attempts a second in each of the last 60 whole minutes, oldest first.
    pub history: Vec<u64>,
    /// Valid shares.
    pub shares: u64,
    /// Shares whose job was void.
    pub stale: u64,
    /// Shares that missed their target, or came twice.
    pub invalid: u64,
    /// Blocks accepted.
    pub blocks: u64,
    /// When it last connected or sent a share, in milliseconds since 1970.
    pub last_seen_ms: u64,
}

/// The node's own workers and its rigs together, over the last 24 hours at most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Farm {
    /// Whether the node serves Stratum.
    pub stratum: bool,
    /// When the period began, in milliseconds since 1970.
    pub since_ms: u64,
    /// The present rate.
    pub attempts_per_s: f64,
    /// The mean time to a block, at that rate and the present difficulty.
    pub expected_block_s: Option<f64>,
    /// Rewards and fees of the period's blocks that are on the best chain.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub earned: u128,
    /// Blocks found in the period.
    pub blocks: u64,
    /// Those of them that another branch replaced.
    pub orphaned: u64,
    /// What the period's attempts find on average.
    pub expected_blocks: f64,
    /// `blocks` over `expected_blocks`; above 1 is lucky.
    pub luck: Option<f64>,
}
