//! Sums over the best chain: the supply, series over time, miners' shares and the largest accounts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Address;

/// A span of time that ends at the tip's timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    /// 60 steps of a minute.
    Hour,
    /// 288 steps of 5 minutes.
    #[default]
    Day,
    /// 168 steps of an hour.
    Week,
    /// 180 steps of 4 hours.
    Month,
    /// Up to 300 steps, from the first block on.
    All,
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::All => "all",
        })
    }
}

/// Which blocks the figures count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    /// The node is still counting. Until it is done, no miners and no accounts are listed.
    pub building: bool,
    /// The share of the chain that the series count, from 0 to 1.
    pub progress: f64,
    /// The last block that the series count.
    pub to_height: u64,
    /// Payments and fees are known from this block on. It is 1, unless the node lacked a body when
    /// it came to count it.
    pub payments_from_height: u64,
    /// That block's timestamp, if it exists yet.
    pub payments_from_ms: Option<u64>,
}

/// A coming halving or upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleChange {
    /// The first block after the change.
    pub height: u64,
    /// That block's reward, in units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub reward: u64,
    /// The intended seconds between blocks from then on.
    pub block_time_s: f64,
}

/// The supply, and what will change it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// The tip's height.
    pub height: u64,
    /// The sum of all balances, in units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub supply: u128,
    /// How many accounts exist, once they are counted.
    pub accounts: Option<u64>,
    /// The next block's reward, in units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub reward: u64,
    /// The intended seconds from the tip to the next block.
    pub block_time_s: f64,
    /// When that reward halves, unless it never does or an upgrade comes first.
    pub next_halving: Option<RuleChange>,
    /// The first upgrade above the tip.
    pub next_upgrade: Option<RuleChange>,
    /// Which blocks are counted.
    pub coverage: Coverage,
}

/// The blocks whose timestamps lie in one step of time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SeriesPoint {
    /// When the step starts, in milliseconds since 1970.
    pub start_ms: u64,
    /// How many there are.
    pub blocks: u64,
    /// The height of the last block before the step's end.
    pub height: u64,
    /// The sum of their difficulties.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub work: u128,
    /// Their mean difficulty over their mean block time.
    pub attempts_per_s: Option<f64>,
    /// Their mean difficulty.
    pub difficulty: Option<f64>,
    /// The mean seconds from their parents to them. Block 1 has none.
    pub block_time_s: Option<f64>,
    /// How many payments they hold, if that is known.
    pub payments: Option<u64>,
    /// The sum of those payments' fees, in units as a decimal string.
    #[schema(pattern = "^[0-9]+$")]
    pub fees: Option<String>,
    /// The sum of all balances at the step's end, in units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub supply: u128,
}

/// A period in equal steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Series {
    /// The period.
    pub period: Period,
    /// The length of a step.
    pub step_ms: u64,
    /// Oldest first. The last holds the tip.
    pub points: Vec<SeriesPoint>,
    /// Which blocks are counted.
    pub coverage: Coverage,
}

/// One miner's part of a period's blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MinerShare {
    /// The address that its blocks pay.
    #[schema(value_type = String)]
    pub address: Address,
    /// How many it mined.
    pub blocks: u64,
    /// Their share, from 0 to 1.
    pub share: f64,
    /// Whether that is over half.
    pub majority: bool,
}

/// Who mined the blocks of a period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MinerShares {
    /// The period.
    pub period: Period,
    /// When it starts, in milliseconds since 1970, once its blocks are counted.
    pub start_ms: Option<u64>,
    /// All its blocks.
    pub blocks: u64,
    /// Those who mined the most, the largest first.
    pub miners: Vec<MinerShare>,
    /// The blocks of all other miners.
    pub other_blocks: u64,
    /// Which blocks are counted.
    pub coverage: Coverage,
}

/// One account's part of the supply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccountShare {
    /// Its address.
    #[schema(value_type = String)]
    pub address: Address,
    /// In units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub balance: u64,
    /// Its share, from 0 to 1.
    pub share: f64,
}

/// The largest accounts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LargestAccounts {
    /// The tip's height.
    pub height: u64,
    /// The sum of all balances, in units.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub supply: u128,
    /// How many accounts exist, once they are counted.
    pub accounts: Option<u64>,
    /// The largest first.
    pub largest: Vec<AccountShare>,
    /// Which blocks are counted.
    pub coverage: Coverage,
}
