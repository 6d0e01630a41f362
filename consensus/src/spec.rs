//! The values that define a chain, and their limits.

use zpu_pow::Profile;

use crate::{
    Address, Block, Header, Pin, Rules, Upgrade, encode,
    version::{FIRST_VERSION, MAX_UPGRADES},
};

/// Heights and other counts stay below this, so that they fit TOML's integers.
const COUNT_LIMIT: u64 = 1 << 63;

/// The values that define a chain. Changing any of the fields up to `allocations` makes another.
///
/// The fields that an [`Upgrade`] may change hold their values at genesis. For any later block,
/// ask [`ChainSpec::rules`].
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
    /// The address whose signed pins nodes follow. Not part of the chain's identity.
    pub steward: Option<Address>,
    /// Blocks that the best chain must contain. Not part of the chain's identity.
    pub checkpoints: Vec<Pin>,
    /// Changes of the rules, at ascending heights. Not part of the chain's identity.
    pub upgrades: Vec<Upgrade>,
}

/// A field of a [`ChainSpec`] that is outside its limits.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` must {limit}")]
pub struct SpecError {
    /// The field's name.
    pub field: &'static str,
    limit: String,
}

pub(crate) fn require(field: &'static str, holds: bool, limit: &str) -> Result<(), SpecError> {
    if holds { Ok(()) } else { Err(SpecError { field, limit: limit.into() }) }
}

/// Checks the limits of the values that an upgrade may change.
fn check_rules(rules: &Rules) -> Result<(), SpecError> {
    require("block_time_ms", rules.block_time_ms >= 1, "be at least 1")?;
    let positive = 1..COUNT_LIMIT;
    let limit = "be from 1 to 2^63 - 1";
    require("base_difficulty", positive.contains(&rules.base_difficulty), limit)?;
    require("halving_interval", positive.contains(&rules.halving_interval), limit)?;
    let fits = rules.max_block_transactions as usize <= Block::MAX_TRANSACTIONS;
    require("max_block_transactions", fits, "be at most 16384")?;
    require("initial_reward", rules.initial_reward < 1 << 40, "be below 2^40")?;
    require("tail_reward", rules.tail_reward < 1 << 40, "be below 2^40")
}

impl ChainSpec {
    /// Checks every limit. `allocations` and `checkpoints` must be sorted, and no checkpoint may
    /// be there twice.
    pub(crate) fn check(&self) -> Result<(), SpecError> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let is_name = (1..=32).contains(&self.name.len()) && self.name.bytes().all(is_plain);
        require("name", is_name, "be 1 to 32 of a-z, 0-9 and -")?;
        require("pow_profile", self.pow_profile.is_known(), "be \"v01\" or \"dev\"")?;
        let timestamp = self.genesis_timestamp_ms;
        require("genesis_timestamp_ms", timestamp < Header::TIMESTAMP_LIMIT, "be below 2^48")?;
        require("epoch_length", self.epoch_length >= 1, "be at least 1")?;
        check_rules(&self.genesis_rules())?;
        self.check_allocations()?;
        self.check_checkpoints()?;
        self.check_upgrades()
    }

    fn check_allocations(&self) -> Result<(), SpecError> {
        let distinct = self.allocations.is_sorted_by(|(first, _), (second, _)| first < second);
        require("allocations", distinct, "name each address once")?;
        let total: u128 = self.allocations.iter().map(|&(_, amount)| u128::from(amount)).sum();
        require("allocations", total < 1 << 62, "sum to less than 2^62")?;
        let has_no_zero = self.allocations.iter().all(|&(_, amount)| amount > 0);
        require("allocations", has_no_zero, "each be above 0")
    }

    fn check_checkpoints(&self) -> Result<(), SpecError> {
        for (first, second) in self.checkpoints.iter().zip(self.checkpoints.iter().skip(1)) {
            if first.height == second.height {
                let limit = format!(
                    "not contradict each other, as {first} and {second} do: take the wrong one out"
                );
                return Err(SpecError { field: "checkpoints", limit });
            }
        }
        let fits = self.checkpoints.iter().all(|pin| pin.height < COUNT_LIMIT);
        require("checkpoints", fits, "have heights below 2^63")
    }

    fn check_upgrades(&self) -> Result<(), SpecError> {
        let count = self.upgrades.len();
        let limit = format!("be at most {MAX_UPGRADES}, and there are {count}");
        require("upgrades", count <= MAX_UPGRADES as usize, &limit)?;
        let mut rules = self.genesis_rules();
        for upgrade in &self.upgrades {
            let height = upgrade.height;
            let limit = format!("have heights from 1 to 2^63 - 1, and one has {height}");
            require("upgrades", (1..COUNT_LIMIT).contains(&height), &limit)?;
            let before = rules.first_height;
            let limit = format!("have strictly ascending heights, and {height} follows {before}");
            require("upgrades", height > before, &limit)?;
            rules = rules.upgraded(upgrade);
            check_rules(&rules).map_err(|SpecError { field, limit }| SpecError {
                field,
                limit: format!("{limit}, also in the upgrade at height {height}"),
            })?;
        }
        Ok(())
    }

    /// The rules before any upgrade.
    pub(crate) fn genesis_rules(&self) -> Rules {
        Rules {
            first_height: 0,
            version: FIRST_VERSION,
            block_time_ms: self.block_time_ms,
            base_difficulty: self.base_difficulty,
            max_block_transactions: self.max_block_transactions,
            initial_reward: self.initial_reward,
            halving_interval: self.halving_interval,
            tail_reward: self.tail_reward,
        }
    }

    /// The fields that define the chain, encoded.
    pub(crate) fn identity(&self) -> Vec<u8> {
        // A tuple is encoded as its fields in order, so the grouping adds no bytes.
        encode(&(
            (&self.name, self.pow_profile.id, self.genesis_timestamp_ms, self.block_time_ms),
            (self.base_difficulty, self.half_life_ms, self.stall_ms, self.max_future_ms),
            (self.epoch_length, self.epoch_lag, self.max_block_transactions),
            (self.initial_reward, self.halving_interval, self.tail_reward),
            &self.allocations,
        ))
    }

    /// The height of the ancestor whose hash seeds the weights of the block at `height`.
    pub fn anchor_height(&self, height: u64) -> u64 {
        let length = u64::from(self.epoch_length);
        let highest_allowed = height.saturating_sub(1 + u64::from(self.epoch_lag));
        highest_allowed - highest_allowed % length
    }
}
