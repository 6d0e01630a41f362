//! What `/v1/events` sends.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Hash;

use crate::{chain::BlockSummary, payments::Transfer};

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
