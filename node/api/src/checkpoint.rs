//! The steward's latest checkpoint.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

/// What the node has made of a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckpointState {
    /// Its block is on the best chain.
    Final,
    /// The node has not reached its block.
    Waiting,
    /// It contradicts the operator's own pins or exclusions, which hold.
    Overruled,
}

/// The latest pin that the steward has signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CheckpointInfo {
    /// A later checkpoint has a greater one. It is usually the time, in milliseconds since 1970.
    pub sequence: u64,
    /// The pinned block's height.
    pub height: u64,
    /// The pinned block's hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// The checkpoint's 112 bytes, in hex.
    #[serde(with = "hex")]
    #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
    pub raw: Vec<u8>,
    /// Who has signed it.
    #[schema(value_type = String)]
    pub steward: Address,
    /// What the node has made of it.
    pub state: CheckpointState,
}
