//! The rigs that mine to a node, and what they earn.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

const DAY_S: f64 = 86_400.0;

/// How a rig gets its work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RigProtocol {
    /// Its shares prove its rate.
    #[default]
    Stratum,
    /// It asks the API for work. It has no shares, and reports its rate itself.
    Http,
}

/// What a rig is doing, as its node sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RigState {
    /// Its work is coming in.
    Mining,
    /// It has just got work, and has shown none yet.
    Starting,
    /// It is connected, and the node has no work to give.
    NoWork,
    /// It is connected and has work, but shows none.
    Silent,
    /// It is not connected.
    #[default]
    Offline,
    /// It has been offline for a day.
    Retired,
}

/// What a rig on HTTP tells its node with each request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RigReport {
    /// Its name.
    pub name: String,
    /// Differs from run to run, and so tells rigs of one name apart.
    pub session: String,
    /// How long it has run.
    pub uptime_ms: u64,
    /// Those made on this node's work since its last request.
    pub attempts: u64,
}

/// What mining at a steady rate brings on average.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The mean time to a block.
    pub expected_block_s: Option<f64>,
    /// The rewards of a day, in units.
    pub expected_per_day: Option<u64>,
}

impl Outlook {
    /// That of a miner who finds this many blocks a second, with this reward each if it is known.
    pub fn new(blocks_per_s: f64, reward: Option<u64>) -> Self {
        if blocks_per_s <= 0.0 {
            return Self::default();
        }
        Self {
            expected_block_s: Some(blocks_per_s.recip()),
            expected_per_day: reward.map(|reward| (reward as f64 * blocks_per_s * DAY_S) as u64),
        }
    }
}

/// What became of a found block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlockFate {
    /// It is on the best chain.
    Accepted,
    /// Another branch replaced it.
    Orphaned,
}

/// A block that one of the node's workers or rigs found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FoundBlock {
    /// Its height.
    pub height: u64,
    /// Its hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// The number of the worker that found it, if one did.
    #[schema(required)]
    pub device: Option<usize>,
    /// The name of the rig that found it, if one did.
    #[serde(default)]
    pub rig: Option<String>,
    /// When, in milliseconds since 1970.
    pub found_at_ms: u64,
    /// What became of it.
    pub fate: BlockFate,
    /// Its reward and fees, which count only while it is on the best chain.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
}

/// A rig that has mined for the node. Its counts go on across restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rig {
    /// Names it in `DELETE /v1/rigs/{id}`.
    #[serde(default)]
    pub id: String,
    /// As the rig gave it. A second rig with the same name and address has ` (2)` after it.
    pub name: String,
    /// Who is paid.
    #[schema(value_type = String)]
    pub address: Address,
    /// How it gets its work.
    #[serde(default)]
    pub protocol: RigProtocol,
    /// What it is doing.
    #[serde(default)]
    pub state: RigState,
    /// Why, for people.
    #[serde(default)]
    pub reason: Option<String>,
    /// Whether it has a connection now, or has just asked for work.
    pub connected: bool,
    /// Whether its state is `silent`.
    pub silent: bool,
    /// Its rate over the last half hour; 0 unless it is mining.
    pub attempts_per_s: f64,
    /// The mean time to a block, at that rate and the present difficulty.
    #[serde(default)]
    pub expected_block_s: Option<f64>,
    /// What that earns in a day on average, without fees.
    #[serde(default, with = "crate::decimal::optional")]
    #[schema(value_type = Option<String>, pattern = "^[0-9]+$")]
    pub expected_per_day: Option<u64>,
    /// Its attempts a second in each of the last 60 whole minutes, oldest first.
    pub history: Vec<u64>,
    /// Valid shares.
    pub shares: u64,
    /// Shares whose job was void.
    pub stale: u64,
    /// Shares that missed their target, or came twice.
    pub invalid: u64,
    /// Its blocks that are on the best chain.
    pub blocks: u64,
    /// Its blocks that another branch replaced.
    #[serde(default)]
    pub orphaned: u64,
    /// Rewards and fees of its blocks that are on the best chain, but for `blocks_without_amount`.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub earned: u64,
    /// Those of `blocks` that release 0.2.0 counted. It did not record what they paid.
    #[serde(default)]
    pub blocks_without_amount: u64,
    /// When it last connected, sent a share or asked for work, in milliseconds since 1970.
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
    /// What that earns in a day on average, without fees.
    #[serde(default, with = "crate::decimal::optional")]
    #[schema(value_type = Option<String>, pattern = "^[0-9]+$")]
    pub expected_per_day: Option<u64>,
    /// Why the node gives no work, if so.
    #[serde(default)]
    pub no_work: Option<String>,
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
    /// The latest 256 blocks that were found, in the period or before it, newest first.
    #[serde(default)]
    pub found: Vec<FoundBlock>,
}
