//! Replies with every field that the node gives. Each holds a plainer type of the same route, and
//! what it adds has a default when the node is of an earlier release.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::Hash;

use crate::{Account, Block, Farm, History, Mempool, Mining, Reach, Rig, Status};

/// Something that needs the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for the cause, such as `clock`.
    pub code: String,
    /// The cause and the next step, for people.
    pub message: String,
}

impl Warning {
    /// A warning with this code and message.
    pub fn new(code: &str, message: String) -> Self {
        Self { code: code.into(), message }
    }
}

/// The node's state, and what needs its operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StatusDetail {
    /// The state.
    #[serde(flatten)]
    pub status: Status,
    /// Each is there for as long as its cause.
    #[serde(default)]
    pub warnings: Vec<Warning>,
    /// Whether strangers can dial the node.
    #[serde(default)]
    pub reach: Reach,
    /// What to do so that they can, if they cannot.
    #[serde(default)]
    pub reach_advice: Option<String>,
    /// The height from which the node holds every body; 0 in an archive.
    #[serde(default)]
    pub earliest_body: u64,
    /// False from joining by a snapshot until every block below it has been verified.
    #[serde(default = "yes")]
    pub fully_verified: bool,
    /// The size of the database.
    #[serde(default)]
    pub disk_bytes: u64,
    /// The long piece of work that the node is at, if any.
    #[serde(default)]
    pub phase: Option<Phase>,
}

fn yes() -> bool {
    true
}

/// A step of joining from a snapshot, or of verifying old blocks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Phase {
    /// `headers`, `proofs`, `state`, `check`, `verify` or `fork`.
    pub name: String,
    /// The same for people.
    pub description: String,
    /// Of `total`.
    pub done: u64,
    /// In headers, proofs, chunks or blocks.
    pub total: u64,
    /// At the pace so far.
    pub seconds_left: Option<f64>,
}

/// A page of an address's history, and where that ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct HistoryPage {
    /// The page.
    #[serde(flatten)]
    pub history: History,
    /// The node knows of nothing below this height; 0 in an archive.
    #[serde(default)]
    pub earliest_body: u64,
}

impl From<History> for HistoryPage {
    fn from(history: History) -> Self {
        Self { history, earliest_body: 0 }
    }
}

impl From<Status> for StatusDetail {
    fn from(status: Status) -> Self {
        Self {
            status,
            warnings: Vec::new(),
            reach: Reach::Unknown,
            reach_advice: None,
            earliest_body: 0,
            fully_verified: true,
            disk_bytes: 0,
            phase: None,
        }
    }
}

/// A block, and its fees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct BlockDetail {
    /// The block.
    #[serde(flatten)]
    pub block: Block,
    /// The fees of all its transactions. Its miner gets them while it is on the best chain.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub fees: u128,
}

impl From<Block> for BlockDetail {
    fn from(block: Block) -> Self {
        Self { block, fees: 0 }
    }
}

/// An account, and what it began with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct AccountDetail {
    /// The account.
    #[serde(flatten)]
    pub account: Account,
    /// Units that the chain's spec gave it, which its history does not list.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub genesis_balance: u64,
}

impl From<Account> for AccountDetail {
    fn from(account: Account) -> Self {
        Self { account, genesis_balance: 0 }
    }
}

/// The pool, with one page of its transactions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MempoolPage {
    /// The pool.
    #[serde(flatten)]
    pub pool: Mempool,
    /// How many there are on all pages.
    #[serde(default)]
    pub matching: usize,
}

impl From<Mempool> for MempoolPage {
    fn from(pool: Mempool) -> Self {
        Self { matching: pool.transactions.len(), pool }
    }
}

/// What a found block paid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Reward {
    /// The block's hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// Its reward and fees, which count only while it is on the best chain.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
}

impl Reward {
    /// The block with this hash paid `amount`.
    pub fn new(hash: Hash, amount: u64) -> Self {
        Self { hash, amount }
    }
}

/// The node's own mining, and what it has earned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MiningDetail {
    /// The workers and their blocks.
    #[serde(flatten)]
    pub pool: Mining,
    /// When the counts and `earned` began, in milliseconds since 1970: at the node's start.
    #[serde(default)]
    pub since_ms: Option<u64>,
    /// Rewards and fees of the found blocks that are on the best chain.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub earned: u128,
    /// For the blocks in `found`.
    #[serde(default)]
    pub rewards: Vec<Reward>,
    /// Every rig that the node remembers, by name.
    #[serde(default)]
    pub rigs: Vec<Rig>,
    /// The workers and the rigs together.
    #[serde(default)]
    pub farm: Farm,
}

impl From<Mining> for MiningDetail {
    fn from(pool: Mining) -> Self {
        let (rewards, rigs, farm) = Default::default();
        Self { pool, since_ms: None, earned: 0, rewards, rigs, farm }
    }
}
