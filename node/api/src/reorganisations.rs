//! The record of the times that blocks have left a node's best chain.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

/// A payment that a reorganisation took out of the best chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RevertedPayment {
    /// Its id.
    #[schema(value_type = String)]
    pub id: Hash,
    /// The sender.
    #[schema(value_type = String)]
    pub from: Address,
    /// The recipient.
    #[schema(value_type = String)]
    pub to: Address,
    /// Units that the recipient had got.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
    /// The height of its block on the old branch.
    pub height: u64,
    /// It could not return to the mempool: another payment had its nonce, or there was no room.
    pub lost: bool,
}

/// One reorganisation, as things stood just after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReorganisationRecord {
    /// 1 for the first that the node recorded.
    pub number: u64,
    /// When it happened by the node's clock, in milliseconds since 1970.
    pub time_ms: u64,
    /// The height of the last block that both branches share.
    pub fork_height: u64,
    /// How many blocks left the best chain.
    pub reverted: u64,
    /// The sum of their difficulties.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub reverted_work: u128,
    /// The tip before it.
    #[schema(value_type = String)]
    pub old_tip: Hash,
    /// The tip after it.
    #[schema(value_type = String)]
    pub new_tip: Hash,
    /// That tip's height.
    pub new_height: u64,
    /// How many payments of the reverted blocks the new branch lacked.
    pub unconfirmed: u64,
    /// How many of those could not return to the mempool.
    pub lost: u64,
    /// Up to 100 of the unconfirmed payments, the lost ones first.
    pub payments: Vec<RevertedPayment>,
}

/// A page of the record, and its sums.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reorganisations {
    /// Newest first.
    pub reorganisations: Vec<ReorganisationRecord>,
    /// How many the node has ever recorded.
    pub total: u64,
    /// How many there are on all pages.
    pub kept: usize,
    /// The most blocks that one of those reverted.
    pub deepest: u64,
    /// The blocks of the latest `stale_window` heights that were on this node's best chain, and are
    /// off it.
    pub stale_blocks: u64,
    /// Their share of all the blocks of those heights, from 0 to 1.
    pub stale_rate: f64,
    /// 1,000, or the tip's height if that is less.
    pub stale_window: u64,
}
