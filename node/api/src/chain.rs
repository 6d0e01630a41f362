//! The API's types for blocks, as they are read and submitted.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

use crate::payments::Transfer;

/// A block's header, and its place in the chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlockSummary {
    /// The block's hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// The header's version.
    pub version: u32,
    /// The number of ancestors.
    pub height: u64,
    /// The previous block's hash.
    #[schema(value_type = String)]
    pub parent: Hash,
    /// The Merkle root of the transaction ids.
    #[schema(value_type = String)]
    pub tx_root: Hash,
    /// The hash of all accounts after this block.
    #[schema(value_type = String)]
    pub state_root: Hash,
    /// Who got the reward and the fees.
    #[schema(value_type = String)]
    pub miner: Address,
    /// Milliseconds since 1970.
    pub timestamp_ms: u64,
    /// The expected number of attempts to find it.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub difficulty: u64,
    /// The winning attempt.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub nonce: u64,
    /// The sum of the difficulties up to it.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub total_work: u128,
    /// The new units that it paid, without fees.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub reward: u64,
    /// 1 for the tip, and 0 off the best chain.
    pub confirmations: u64,
    /// It is on the best chain, at or below a pin, so no amount of work can revert it.
    #[serde(default, rename = "final")]
    pub is_final: bool,
    /// How many transactions it has.
    pub transaction_count: usize,
    /// When it reached this node, by the node's clock. Only the latest 32,768 blocks that have
    /// arrived since the node's start have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seen_ms: Option<u64>,
}

/// A block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Block {
    /// Its header and place.
    #[serde(flatten)]
    pub summary: BlockSummary,
    /// Its transactions: all, or those that `offset` and `limit` select.
    pub transactions: Vec<Transfer>,
    /// The fees of all its transactions. Its miner gets them while it is on the best chain.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub fees: u128,
}

/// A page of the best chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Blocks {
    /// Highest first.
    pub blocks: Vec<BlockSummary>,
}

/// An encoded block or transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Raw {
    /// The bytes, in hex.
    #[serde(with = "hex")]
    #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
    pub raw: Vec<u8>,
}

/// What became of a submitted block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlockStatus {
    /// It is the new tip.
    Tip,
    /// It is stored on a branch that is not the heaviest.
    Side,
    /// It was stored before.
    Known,
}

/// A submitted block is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlockReceipt {
    /// Its hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// What became of it.
    pub status: BlockStatus,
}
