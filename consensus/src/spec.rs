//! The values that define a chain, and their limits.

use zpu_pow::Profile;

use crate::{Address, Block, Header, encode};

/// The values that define a chain. Changing any of the fields up to `allocations` makes another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainSpec {
    /// 1 to 32 of `a-z`, `0-9` and `-`.
    pub name: String,
    /// The size of the proof of work.
    pub pow_profile: Profile,
    /// The genesis block's timestamp.
    pub genesis_timestamp_ms: u64,
    /// The intended time between blocks.
    pub block_time_ms: u32,
    /// The difficulty of a chain that is on schedule, and the lowest there is.
    pub base_difficulty: u64,
    /// The lead over the schedule that doubles the difficulty; 0 fixes the difficulty.
    pub half_life_ms: u32,
    /// How late a block must be before its own timestamp lowers its difficulty.
    pub stall_ms: u32,
    /// How far ahead of a node's clock a timestamp may be.
    pub max_future_ms: u32,
    /// Blocks that share one set of weights.
    pub epoch_length: u32,
    /// Blocks between an anchor and the first use of its weights.
    pub epoch_lag: u32,
    /// The most transactions in a block.
    pub max_block_transactions: u32,
    /// The first blocks' reward.
    pub initial_reward: u64,
    /// Blocks between halvings of the reward.
    pub halving_interval: u64,
    /// The lowest reward.
    pub tail_reward: u64,
    /// The balances at genesis, in any order.
    pub allocations: Vec<(Address, u64)>,
    /// Peers to dial first. Not part of the chain's identity.
    pub bootnodes: Vec<String>,
    /// A chain with less work is not fetched from peers. Not part of the chain's identity.
    pub minimum_total_work: u128,
}

/// A field of a [`ChainSpec`] that is outside its limits.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` must {limit}")]
pub struct SpecError {
    /// The field's name.
    pub field: &'static str,
    limit: &'static str,
}

fn require(field: &'static str, holds: bool, limit: &'static str) -> Result<(), SpecError> {
    if holds { Ok(()) } else { Err(SpecError { field, limit }) }
}

impl ChainSpec {
    /// Checks every limit. `allocations` must be sorted.
    pub(crate) fn check(&self) -> Result<(), SpecError> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let is_name = (1..=32).contains(&self.name.len()) && self.name.bytes().all(is_plain);
        require("name", is_name, "be 1 to 32 of a-z, 0-9 and -")?;
        require("pow_profile", self.pow_profile.is_known(), "be \"v01\" or \"dev\"")?;
        let timestamp = self.genesis_timestamp_ms;
        require("genesis_timestamp_ms", timestamp < Header::TIMESTAMP_LIMIT, "be below 2^48")?;
        require("block_time_ms", self.block_time_ms >= 1, "be at least 1")?;
        require("epoch_length", self.epoch_length >= 1, "be at least 1")?;

        let positive = 1..1 << 63;
        let limit = "be from 1 to 2^63 - 1";
        require("base_difficulty", positive.contains(&self.base_difficulty), limit)?;
        require("halving_interval", positive.contains(&self.halving_interval), limit)?;
        let fits = self.max_block_transactions as usize <= Block::MAX_TRANSACTIONS;
        require("max_block_transactions", fits, "be at most 16384")?;
        require("initial_reward", self.initial_reward < 1 << 40, "be below 2^40")?;
        require("tail_reward", self.tail_reward < 1 << 40, "be below 2^40")?;

        let distinct = self.allocations.is_sorted_by(|(first, _), (second, _)| first < second);
        require("allocations", distinct, "name each address once")?;
        let total: u128 = self.allocations.iter().map(|&(_, amount)| u128::from(amount)).sum();
        require("allocations", total < 1 << 62, "sum to less than 2^62")?;
        let has_no_zero = self.allocations.iter().all(|&(_, amount)| amount > 0);
        require("allocations", has_no_zero, "each be above 0")
    }

    /// The fields that define the chain, encoded.
    pub(crate) fn identity(&self) -> Vec<u8> {
        encode(&(
            (&self.name, self.pow_profile.id, self.genesis_timestamp_ms, self.block_time_ms),
            (self.base_difficulty, self.half_life_ms, self.stall_ms, self.max_future_ms),
            (self.epoch_length, self.epoch_lag, self.max_block_transactions),
            (self.initial_reward, self.halving_interval, self.tail_reward),
            &self.allocations,
        ))
    }

    /// The new units that the block at `height` pays its miner.
    pub fn reward(&self, height: u64) -> u64 {
        let halvings = height.saturating_sub(1) / self.halving_interval;
        let halved = if halvings < 64 { self.initial_reward >> halvings } else { 0 };
        halved.max(self.tail_reward)
    }

    /// The height of the ancestor whose hash seeds the weights of the block at `height`.
    pub fn anchor_height(&self, height: u64) -> u64 {
        let length = u64::from(self.epoch_length);
        height.saturating_sub(1 + u64::from(self.epoch_lag)) / length * length
    }
}
