//! Accounts, transactions and the pool.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use zpu_consensus::{Address, Hash, Transaction};

/// The lowest fee that nodes relay, in units. At this fee a full block costs about one reward.
pub const RELAY_FLOOR: u64 = 100_000;

/// An account at the tip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Account {
    /// Its address.
    #[schema(value_type = String)]
    pub address: Address,
    /// Units held; one ZPU is 10^8.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub balance: u64,
    /// Transactions confirmed.
    pub nonce: u64,
    /// The nonce for a new transaction, counting those in the pool.
    pub next_nonce: u64,
    /// Units that its pooled transactions will spend, fees included.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub pending_out: u128,
    /// Units that the chain's spec gave it, which its history does not list.
    #[serde(default, with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub genesis_balance: u64,
}

/// A transaction's fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Transfer {
    /// Its id.
    #[schema(value_type = String)]
    pub id: Hash,
    /// The sender.
    #[schema(value_type = String)]
    pub from: Address,
    /// The recipient.
    #[schema(value_type = String)]
    pub to: Address,
    /// Units that the recipient gets.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
    /// Units that the miner gets.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub fee: u64,
    /// How many transactions the sender made before.
    pub nonce: u64,
    /// The sender's signature.
    #[serde(with = "hex")]
    #[schema(value_type = String, pattern = "^([0-9a-fA-F]{2})*$")]
    pub signature: Vec<u8>,
}

impl Transfer {
    /// The fields of the transaction with this id.
    pub fn new(id: Hash, transaction: &Transaction) -> Self {
        let &Transaction { from, to, amount, fee, nonce, signature } = transaction;
        Self { id, from, to, amount, fee, nonce, signature: signature.to_vec() }
    }
}

/// How far a transaction has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TransactionStatus {
    /// It is pooled, and can be mined.
    Pending,
    /// It is pooled, and waits for an earlier nonce, or for money that a reorganisation took away.
    Queued,
    /// It is on the best chain.
    Confirmed,
}

/// A submitted transaction is pooled, or was confirmed before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TransactionReceipt {
    /// Its id.
    #[schema(value_type = String)]
    pub id: Hash,
    /// How far it has come.
    pub status: TransactionStatus,
}

/// How long a node keeps a nonce for the wallet that has reserved it.
pub const RESERVATION_SECONDS: u64 = 5;

/// A nonce is reserved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ReservationReceipt {
    /// For how long, from the first request for it.
    pub seconds: u64,
}

/// What a trial is signed for, in place of its chain's genesis hash, so that it is valid on no chain.
pub fn trial_genesis(genesis: &Hash) -> Hash {
    Hash::tagged("zpu/trial/", &[&genesis.0])
}

/// Where a sibling goes in a Merkle node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// Before the running hash.
    Left,
    /// After it.
    Right,
}

/// One step from a transaction's id towards `tx_root`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ProofStep {
    /// Where the sibling goes.
    pub side: Side,
    /// The sibling.
    #[schema(value_type = String)]
    pub hash: Hash,
}

/// Where a transaction is confirmed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Inclusion {
    /// The block's hash.
    #[schema(value_type = String)]
    pub hash: Hash,
    /// The block's height.
    pub height: u64,
    /// The block's timestamp.
    pub timestamp_ms: u64,
    /// The block's Merkle root.
    #[schema(value_type = String)]
    pub tx_root: Hash,
    /// The transaction's place in the block.
    pub index: u32,
}

/// A transaction, and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TransactionInfo {
    /// Its fields.
    #[serde(flatten)]
    pub transfer: Transfer,
    /// How far it has come.
    pub status: TransactionStatus,
    /// Where it is confirmed.
    pub block: Option<Inclusion>,
    /// 1 in the tip, and 0 in the pool.
    pub confirmations: u64,
    /// Its block is at or below a pin, so no amount of work can revert it.
    #[serde(default, rename = "final")]
    pub is_final: bool,
    /// The work of its block and all later ones. Work is safety; depth is not.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub work_since: u128,
    /// The way to its block's `tx_root`, lowest step first.
    pub merkle_proof: Option<Vec<ProofStep>>,
}

/// How an item changed an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HistoryKind {
    /// It paid another address.
    Sent,
    /// Another address paid it.
    Received,
    /// It paid itself, and lost the fee.
    SentToSelf,
    /// It mined a block.
    Reward,
}

/// A transfer or a reward on the best chain.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistoryEntry {
    /// How it changed the account.
    pub kind: HistoryKind,
    /// The block's height.
    pub height: u64,
    /// The block's hash.
    #[schema(value_type = String)]
    pub block_hash: Hash,
    /// The block's timestamp.
    pub timestamp_ms: u64,
    /// The transaction's id; null for a reward.
    #[schema(value_type = Option<String>)]
    pub id: Option<Hash>,
    /// The other address; null for a reward.
    #[schema(value_type = Option<String>)]
    pub counterparty: Option<Address>,
    /// Units transferred, or the reward with the block's fees.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub amount: u64,
    /// The transaction's fee; 0 for a reward.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub fee: u64,
}

/// A page of an address's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Newest first.
    pub items: Vec<HistoryEntry>,
    /// The `cursor` of the next page, if there is one.
    pub next: Option<String>,
    /// The `cursor` of the page of newer items, if there are any.
    #[serde(default)]
    pub previous: Option<String>,
    /// The node knows of nothing below this height; 0 in an archive.
    #[serde(default)]
    pub earliest_body: u64,
}

/// A transaction in the pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PooledTransfer {
    /// Its fields.
    #[serde(flatten)]
    pub transfer: Transfer,
    /// `pending` or `queued`.
    pub status: TransactionStatus,
}

/// The pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Mempool {
    /// Transactions that can be mined.
    pub pending: usize,
    /// Transactions that wait for an earlier nonce.
    pub queued: usize,
    /// The most that the pool holds.
    pub capacity: usize,
    /// The lowest fee that the pool takes now.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub minimum_fee: u64,
    /// A fee that is enough for the next block, as the pool stands.
    #[serde(with = "crate::decimal")]
    #[schema(value_type = String, pattern = "^[0-9]+$")]
    pub fee_estimate: u64,
    /// A page of them, 100 by default, in the order of mining, then those queued.
    pub transactions: Vec<PooledTransfer>,
    /// How many there are on all pages.
    #[serde(default)]
    pub matching: usize,
}
