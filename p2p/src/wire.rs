//! The messages between nodes. All are borsh, and as permanent as the chain's rules.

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

/// The name of the second request protocol. Its messages are the first's, but a status is followed
/// by an [`Offer`], and whatever else follows a message is ignored.
pub fn second_request_protocol(genesis: &Hash) -> String {
    format!("{}/2", request_protocol(genesis))
}

/// The name of the protocol on which peers compare their pools.
pub fn pool_protocol(genesis: &Hash) -> String {
    format!("{}/pool", network_name(genesis))
}

/// The name of the protocol on which peers give each other addresses.
pub fn contacts_protocol(genesis: &Hash) -> String {
    format!("{}/contacts", network_name(genesis))
}

/// The name of the protocol that carries snapshots.
pub fn snapshot_protocol(genesis: &Hash) -> String {
    format!("{}/snapshot", network_name(genesis))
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

/// What a node says of itself beside its tip, on the second request protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub struct Offer {
    /// A bit for each thing that it serves. Unknown bits are ignored.
    pub services: u64,
    /// The height from which it holds every body.
    pub earliest_body: u64,
    /// Whether it has ever caught up with the network.
    pub has_caught_up: bool,
}

impl Offer {
    /// The bit of [`Offer::services`] for headers and bodies.
    pub const BLOCKS: u64 = 1;
    /// The bit for comparing pools.
    pub const POOL: u64 = 2;
    /// The bit for snapshots.
    pub const SNAPSHOTS: u64 = 4;
}

/// What a node that speaks only the first protocol is taken to offer.
impl Default for Offer {
    fn default() -> Self {
        Self { services: Self::BLOCKS, earliest_body: 0, has_caught_up: true }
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
        exactly(bytes, Self::read)
    }

    /// Takes one request within the limits off the front of `bytes`.
    pub(crate) fn read(bytes: &mut &[u8]) -> Result<Self, RuleError> {
        let request = Self::deserialize(bytes)?;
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

fn exactly<M>(
    mut bytes: &[u8],
    read: fn(&mut &[u8]) -> Result<M, RuleError>,
) -> Result<M, RuleError> {
    let message = read(&mut bytes)?;
    at_most("bytes after the message", bytes.len(), 0)?;
    Ok(message)
}

/// Takes a list's items up to one of a later version. Its size is unknown, so nothing after it can
/// be read: the rest of `bytes` is dropped, and `false` says that the list is not whole.
fn read_known<T: BorshDeserialize>(
    bytes: &mut &[u8],
    (what, limit): (&str, usize),
    is_later: impl Fn(&[u8]) -> bool,
) -> Result<(Vec<T>, bool), RuleError> {
    let count = u32::deserialize(bytes)? as usize;
    at_most(what, count, limit)?;
    let mut items = Vec::new();
    while items.len() < count {
        if is_later(bytes) {
            *bytes = &[];
            return Ok((items, false));
        }
        items.push(T::deserialize(bytes)?);
    }
    Ok((items, true))
}

pub(crate) fn read_transactions(
    bytes: &mut &[u8],
    limit: usize,
) -> Result<(Vec<Transaction>, bool), RuleError> {
    // A transfer, the only kind so far, starts with a zero.
    read_known(bytes, ("transactions", limit), |rest| rest.first().is_some_and(|&kind| kind != 0))
}

/// A header of a later version is given as one with only its version, which the rules refuse as
/// nobody's fault.
fn read_headers(bytes: &mut &[u8]) -> Result<Vec<Header>, RuleError> {
    let later = |rest: &[u8]| {
        rest.first_chunk().filter(|start| u32::from_le_bytes(**start) > Header::VERSION).copied()
    };
    let list = *bytes;
    let (mut headers, is_whole) =
        read_known(bytes, ("headers", MAX_HEADERS), |rest| later(rest).is_some())?;
    if !is_whole {
        let mut blank = [0; Header::SIZE];
        blank[..4].copy_from_slice(&list[4 + headers.len() * Header::SIZE..][..4]);
        headers.push(borsh::from_slice(&blank)?);
    }
    Ok(headers)
}

/// A body with a transaction of an unknown kind counts as not sent, as do those after it.
fn read_bodies(bytes: &mut &[u8]) -> Result<Vec<Vec<Transaction>>, RuleError> {
    // The count is checked first: an empty body takes 4 bytes here and 24 in memory.
    let count = u32::deserialize(bytes)? as usize;
    at_most("bodies", count, MAX_BODIES)?;
    let mut bodies = Vec::new();
    while bodies.len() < count
        && let (body, true) = read_transactions(bytes, usize::MAX)?
    {
        bodies.push(body);
    }
    Ok(bodies)
}

impl Response {
    /// Decodes exactly one response within the limits. What a later version has added to it, a
    /// header or a transaction, ends it.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        exactly(bytes, Self::read)
    }

    /// Takes one response within the limits off the front of `bytes`.
    pub(crate) fn read(bytes: &mut &[u8]) -> Result<Self, RuleError> {
        let Some((tag @ 1..=3, list)) = bytes.split_first() else {
            return Ok(Self::deserialize(bytes)?);
        };
        *bytes = list;
        Ok(match tag {
            1 => Self::Headers(read_headers(bytes)?),
            2 => Self::Bodies(read_bodies(bytes)?),
            _ => match read_transactions(bytes, usize::MAX)? {
                (all, true) => Self::Transactions(all),
                (_, false) => Self::Transactions(Vec::new()),
            },
        })
    }
}

/// Decodes a message of [`Topic::Transactions`], all of whose transactions must be of a known kind.
pub fn decode_transactions(bytes: &[u8]) -> Result<Vec<Transaction>, RuleError> {
    match decode_known_transactions(bytes)? {
        (all, true) => Ok(all),
        (_, false) => Err(RuleError::Malformed { reason: "unknown transaction kind".into() }),
    }
}

/// Decodes a message of [`Topic::Transactions`] up to a transaction of an unknown kind, and says
/// whether that was all of it.
pub fn decode_known_transactions(bytes: &[u8]) -> Result<(Vec<Transaction>, bool), RuleError> {
    exactly(bytes, |bytes| read_transactions(bytes, MAX_GOSSIP_TRANSACTIONS))
}
