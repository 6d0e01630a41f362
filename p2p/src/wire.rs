//! Version 1 of the messages between nodes. All are borsh, and as permanent as the chain's rules.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Entry, Hash, Header, RuleError, Transaction};

use crate::limits::{
    MAX_BODIES, MAX_GOSSIP_TRANSACTIONS, MAX_HEADERS, MAX_LOCATOR, MAX_RESPONSE_SIZE,
};

/// What starts every protocol and topic name of a network.
pub fn network_name(genesis: &Hash) -> String {
    format!("/zpu/1/{genesis}")
}

/// The name of the protocol that carries [`Request`] and [`Response`], each after a `u32` length.
pub fn request_protocol(genesis: &Hash) -> String {
    format!("{}/request", network_name(genesis))
}

/// The name under which Kademlia runs.
pub fn discovery_protocol(genesis: &Hash) -> String {
    format!("{}/kad", network_name(genesis))
}

/// A gossip topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Each message is a [`crate::CompactBlock`].
    Blocks,
    /// Each message is a list of transactions; see [`decode_transactions`].
    Transactions,
}

impl Topic {
    /// Its name on the network with this genesis hash.
    pub fn name(self, genesis: &Hash) -> String {
        let suffix = if self == Self::Blocks { "blocks" } else { "transactions" };
        format!("{}/{suffix}", network_name(genesis))
    }
}

/// What gossip calls a message. It covers the whole payload, or a damaged copy would make the real
/// one a duplicate.
pub fn message_id(topic: &str, payload: &[u8]) -> [u8; 20] {
    Hash::tagged(topic, &[payload]).0.as_chunks().0[0]
}

/// A node's claim about its tip. It decides whom we ask, and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Status {
    /// The tip's hash.
    pub best_hash: Hash,
    /// The tip's height.
    pub height: u64,
    /// The work of the whole chain.
    pub total_work: u128,
}

impl From<&Entry> for Status {
    fn from(tip: &Entry) -> Self {
        Self { best_hash: tip.hash, height: tip.height(), total_work: tip.total_work }
    }
}

/// A question to one peer.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Request {
    /// This is our tip; what is yours?
    Status(Status),
    /// The headers after the first of these hashes that is on your best chain.
    Headers(Vec<Hash>),
    /// The bodies of these blocks.
    Bodies(Vec<Hash>),
    /// The transactions at these indexes of this block.
    Transactions(Hash, Vec<u16>),
}

/// The answer to the [`Request`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Response {
    /// Our tip.
    Status(Status),
    /// Consecutive headers. Fewer than [`MAX_HEADERS`] means that the last is our tip.
    Headers(Vec<Header>),
    /// The first bodies asked for, up to one that we lack or that does not fit.
    Bodies(Vec<Vec<Transaction>>),
    /// All the transactions asked for, or none.
    Transactions(Vec<Transaction>),
    /// Any request may get this: ask again later.
    Busy,
}

pub(crate) fn at_most(what: &str, count: usize, limit: usize) -> Result<(), RuleError> {
    if count > limit {
        return Err(RuleError::Malformed { reason: format!("{count} {what}, above {limit}") });
    }
    Ok(())
}

impl Request {
    /// Decodes exactly one request within the limits.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        let request = borsh::from_slice(bytes)?;
        match &request {
            Self::Headers(locator) => at_most("hashes", locator.len(), MAX_LOCATOR)?,
            Self::Bodies(hashes) => at_most("hashes", hashes.len(), MAX_BODIES)?,
            Self::Transactions(_, indexes) if !indexes.is_sorted_by(|a, b| a < b) => {
                return Err(RuleError::Malformed { reason: "indexes do not ascend".into() });
            }
            Self::Status(_) | Self::Transactions(..) => {}
        }
        Ok(request)
    }

    /// The size of the largest response that answers this.
    pub(crate) fn response_limit(&self) -> usize {
        const TAG_AND_COUNT: usize = 5;
        match self {
            Self::Status(_) => 1 + size_of::<Hash>() + size_of::<u64>() + size_of::<u128>(),
            Self::Headers(_) => TAG_AND_COUNT + MAX_HEADERS * Header::SIZE,
            Self::Bodies(_) => MAX_RESPONSE_SIZE,
            Self::Transactions(_, indexes) => TAG_AND_COUNT + indexes.len() * Transaction::SIZE,
        }
    }
}

impl Response {
    /// Decodes exactly one response within the limits.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        // Counts are checked first: an empty body takes 4 bytes here and 24 in memory.
        let count = bytes.get(1..5).and_then(|it| it.try_into().ok()).map_or(0, u32::from_le_bytes);
        match bytes.first() {
            Some(1) => at_most("headers", count as usize, MAX_HEADERS)?,
            Some(2) => at_most("bodies", count as usize, MAX_BODIES)?,
            _ => {}
        }
        Ok(borsh::from_slice(bytes)?)
    }
}

/// Decodes a message of [`Topic::Transactions`].
pub fn decode_transactions(bytes: &[u8]) -> Result<Vec<Transaction>, RuleError> {
    at_most("transactions", bytes.len() / Transaction::SIZE, MAX_GOSSIP_TRANSACTIONS)?;
    Ok(borsh::from_slice(bytes)?)
}
