//! The branches that a node knows, and the blocks that its operator has excluded.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Hash;

/// The reply of `GET /v1/tips`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tips {
    /// The best chain, and then up to 100 other branches, heaviest first.
    pub tips: Vec<Tip>,
    /// The pins in force, lowest first.
    pub pins: Vec<PinnedBlock>,
    /// The excluded blocks.
    #[schema(value_type = Vec<String>)]
    pub exclusions: Vec<Hash>,
}

/// The last block of a branch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Tip {
    /// Its hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// Its height.
    pub height: u64,
    /// The work from genesis to it, in decimal digits.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String)]
    pub total_work: u128,
    /// Whether it is the best, or why not.
    pub state: TipState,
    /// The height of the last block that the branch shares with the best chain.
    pub fork_height: u64,
    /// How many blocks it has after that one.
    pub length: u64,
    /// The first of those.
    #[schema(value_type = Option<String>)]
    pub first_hash: Option<Hash>,
    /// The best chain's block at the same height, if it has one. Excluding it leads to this branch,
    /// unless another is heavier.
    #[schema(value_type = Option<String>)]
    pub rival_hash: Option<Hash>,
}

/// How a branch stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TipState {
    /// The node follows it.
    Best,
    /// It is lighter, or a pruned node cannot reach it.
    Side,
    /// One of its blocks breaks a rule.
    Invalid,
    /// One of its blocks is excluded.
    Excluded,
    /// It lacks a pin.
    Checkpoint,
}

/// A block that the best chain must contain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PinnedBlock {
    /// Its height.
    pub height: u64,
    /// Its hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// Whether the best chain has it.
    pub reached: bool,
}

/// The body of `POST /v1/exclusions`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewExclusion {
    /// The block to rule out, with all its descendants.
    #[schema(value_type = String)]
    pub hash: Hash,
}

/// What came of excluding or reconsidering a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ExclusionChange {
    /// The block.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// Whether the node has it stored.
    pub known: bool,
    /// False if it was excluded before, or if there was nothing to reconsider.
    pub changed: bool,
    /// The hash of the tip afterwards.
    #[schema(value_type = String)]
    pub best_hash: Hash,
    /// The height of that tip.
    pub height: u64,
    /// The best chain has an excluded block below those that the node keeps. It leaves that chain
    /// once it has replayed another from genesis.
    pub replays: bool,
}
