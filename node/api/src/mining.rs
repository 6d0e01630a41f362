//! Work for miners, and the node's own mining.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash};

use crate::farm::{Farm, FoundBlock, Rig};

/// The sizes of the proof of work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Profile {
    /// 1 for `v01`, 2 for `dev`.
    pub id: u32,
    /// Inputs of the first layer.
    pub d_in: u32,
    /// Width of the hidden layers.
    pub hidden: u32,
    /// Hidden layers after the first.
    pub n_hidden: u32,
    /// Outputs of the last layer.
    pub d_out: u32,
    /// The first layer's shift.
    pub shift_in: u32,
    /// The hidden layers' shift.
    pub shift_hidden: u32,
}

/// A block to mine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Work {
    /// Always 1.
    pub api_version: u32,
    /// Names this work in a submission.
    pub work_id: String,
    /// The profile's id.
    pub version: u32,
    /// The sizes of the proof of work.
    pub profile: Profile,
    /// The block's height.
    pub height: u64,
    /// The block's parent. When it changes, older work is stale.
    #[schema(value_type = String)]
    pub parent: Hash,
    /// The header's first 156 bytes.
    #[serde(with = "hex")]
    #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
    pub header_without_nonce: Vec<u8>,
    /// What attempts start from.
    #[schema(value_type = String)]
    pub challenge: Hash,
    /// A digest below this wins; big-endian.
    #[schema(value_type = String)]
    pub target: Hash,
    /// The seed of the weights.
    #[schema(value_type = String)]
    pub epoch_seed: Hash,
    /// The next epoch's seed, once it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub next_epoch_seed: Option<Hash>,
    /// The block's reward, without fees.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::decimal::optional")]
    #[schema(value_type = Option<String>, pattern = "^[0-9]+$")]
    pub reward: Option<u64>,
}

/// A winning nonce.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submission {
    /// The work that it solves.
    pub work_id: String,
    /// The nonce.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub nonce: u64,
}

/// What became of a submission.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SubmissionReply {
    /// Whether its block is the new tip.
    pub accepted: bool,
    /// The block's hash, if accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub block_hash: Option<Hash>,
    /// Its reward and fees, if accepted.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::decimal::optional")]
    #[schema(value_type = Option<String>, pattern = "^[0-9]+$")]
    pub amount: Option<u64>,
    /// If not: a code (`stale`, `bad_request` or a rule's), a colon and the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// One of the node's workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Device {
    /// Its number.
    pub index: usize,
    /// The device or the command.
    pub name: String,
    /// What drives it.
    pub backend: String,
    /// A card's bus address.
    #[serde(default)]
    pub pci: Option<String>,
    /// The matrix path that it uses.
    pub path: Option<String>,
    /// `starting`, `idle`, `mining`, `failed` or `stopped`.
    pub state: String,
    /// What it is doing or waiting for.
    pub detail: Option<String>,
    /// Its recent rate.
    pub attempts_per_s: f64,
    /// Its power draw, where that can be read.
    pub power_w: Option<f64>,
    /// Its temperature, likewise.
    pub temperature_c: Option<f64>,
    /// Blocks that it found.
    pub accepted: u64,
    /// How often it failed.
    pub errors: u64,
    /// The latest failure.
    pub last_error: Option<String>,
}

/// What a found block paid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Reward {
    /// The block's hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// Its reward and fees, which count only while it is on the best chain.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
}

/// The node's own mining, its rigs, and what they have earned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mining {
    /// Whether it was started with `--mine`.
    pub enabled: bool,
    /// Whether its workers have work now.
    pub mining: bool,
    /// Whether the operator has paused them.
    #[serde(default)]
    pub paused: bool,
    /// Who is paid.
    #[schema(value_type = Option<String>)]
    pub coinbase: Option<Address>,
    /// The recent rate of all workers.
    pub attempts_per_s: f64,
    /// Blocks that its workers have found since `since_ms`, orphaned ones included.
    pub accepted: u64,
    /// Solutions refused since the node's start.
    pub rejected: u64,
    /// Solutions that came after a new tip, likewise.
    pub stale: u64,
    /// Accepted blocks that another branch replaced.
    pub orphaned: u64,
    /// The workers.
    pub devices: Vec<Device>,
    /// The workers' blocks among `farm.found`.
    pub found: Vec<FoundBlock>,
    /// When the node's workers first mined, in milliseconds since 1970.
    #[serde(default)]
    pub since_ms: Option<u64>,
    /// Rewards and fees of their blocks that are on the best chain.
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
