//! The orders that steer a test chain.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

/// An order to mine on `regtest`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RegtestMine {
    /// How many, from 1 to 10,000.
    pub blocks: u64,
    /// Who is paid; by default the node's `--coinbase`, or else dev account 0.
    #[serde(default)]
    #[schema(value_type = Option<String>)]
    pub address: Option<Address>,
}

/// An order to replace the latest blocks of `regtest` with a longer, empty branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RegtestReorg {
    /// How many blocks go, from 1 to 10,000.
    pub depth: u64,
}

/// The tip after such an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RegtestTip {
    /// Its height.
    pub height: u64,
    /// Its hash.
    #[schema(value_type = String)]
    pub best_hash: Hash,
}
