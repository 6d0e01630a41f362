//! The messages with which nodes exchange their status, headers and bodies.
//!
//! Whatever follows a message's known fields is ignored, so that a later version can add fields.

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Entry, Hash, Header, RuleError, Transaction};

use super::{
    list::{at_most, malformed, read_count, read_transactions},
    upgrades::Upgrades,
};
use crate::limits::{MAX_BODIES, MAX_HEADERS, MAX_LOCATOR, MAX_RESPONSE_SIZE, ROOM_TO_GROW};

/// The tags of the responses that hold a list, as the order of [`Response`]'s variants gives them.
const HEADERS_TAG: u8 = 1;
const BODIES_TAG: u8 = 2;
const TRANSACTIONS_TAG: u8 = 3;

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

/// What a node says that it can do for its peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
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
    /// The bit for comparing mempools.
    pub const MEMPOOL: u64 = 2;
    /// The bit for snapshots.
    pub const SNAPSHOTS: u64 = 4;
}

/// All that a node says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatusMessage {
    /// Its tip.
    pub status: Status,
    /// What it serves.
    pub offer: Offer,
    /// Its time in milliseconds since 1970, if it tells it. It serves only to warn of a wrong
    /// clock.
    pub clock_ms: Option<u64>,
    /// What it knows of upgrades. It is sent only after a time, and never by release 0.2.0.
    pub upgrades: Option<Upgrades>,
}

/// Unlike borsh's own `Option`, the last two fields have no tag: each is there, or the message ends
/// before it.
impl BorshSerialize for StatusMessage {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.status.serialize(writer)?;
        self.offer.serialize(writer)?;
        let Some(clock_ms) = self.clock_ms else { return Ok(()) };
        clock_ms.serialize(writer)?;
        let Some(upgrades) = self.upgrades else { return Ok(()) };
        upgrades.serialize(writer)
    }
}

impl BorshDeserialize for StatusMessage {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let status = Status::deserialize_reader(reader)?;
        let offer = Offer::deserialize_reader(reader)?;
        let clock_ms = u64::deserialize_reader(reader).ok();
        let upgrades = clock_ms.and_then(|_| Upgrades::deserialize_reader(reader).ok());
        Ok(Self { status, offer, clock_ms, upgrades })
    }
}

/// A question to one peer.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Request {
    /// This is our status; what is yours?
    Status(StatusMessage),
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
    /// Our status.
    Status(StatusMessage),
    /// Consecutive headers. Fewer than [`MAX_HEADERS`] means that the last is our tip.
    Headers(Vec<Header>),
    /// The first bodies asked for, up to one that we lack or that does not fit.
    Bodies(Vec<Vec<Transaction>>),
    /// All the transactions asked for, or none.
    Transactions(Vec<Transaction>),
    /// Any request may get this: ask again later.
    Busy,
}

/// Why a request got no response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    /// The peer made no progress for [`crate::limits::REQUEST_TIMEOUT`].
    #[error("it did not answer in time")]
    Timeout,
    /// The connection or the stream failed.
    #[error("the connection failed")]
    Closed,
}

impl Request {
    /// Decodes a request within the limits.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        let request = Self::deserialize(&mut bytes)?;
        match &request {
            Self::Status(_) => {}
            Self::Headers(locator) => at_most("hashes", locator.len(), MAX_LOCATOR)?,
            Self::Bodies(hashes) => at_most("hashes", hashes.len(), MAX_BODIES)?,
            Self::Transactions(_, indexes) => {
                if !indexes.is_sorted_by(|earlier, later| earlier < later) {
                    return Err(malformed("indexes do not ascend"));
                }
            }
        }
        Ok(request)
    }

    /// The most bytes that a response to this may have. So a peer cannot make us hold megabytes in
    /// answer to a small question.
    pub fn response_limit(&self) -> usize {
        const TAG_AND_TIP: usize = 1 + size_of::<Hash>() + size_of::<u64>() + size_of::<u128>();
        const TAG_AND_COUNT: usize = 1 + size_of::<u32>();
        let known_fields = match self {
            Self::Status(_) => TAG_AND_TIP,
            Self::Headers(_) => TAG_AND_COUNT + MAX_HEADERS * Header::SIZE,
            Self::Bodies(_) => MAX_RESPONSE_SIZE,
            Self::Transactions(_, indexes) => TAG_AND_COUNT + indexes.len() * Transaction::SIZE,
        };
        known_fields + ROOM_TO_GROW
    }
}

impl Response {
    /// Decodes a response within the limits. Headers and transactions of an unknown layout end it.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        match bytes {
            [HEADERS_TAG, list @ ..] => decode_headers(list).map(Self::Headers),
            [BODIES_TAG, list @ ..] => decode_bodies(list).map(Self::Bodies),
            [TRANSACTIONS_TAG, list @ ..] => decode_all_or_none(list).map(Self::Transactions),
            _ => Ok(Self::deserialize(&mut bytes)?),
        }
    }

    /// Whether it is a list of headers with one of a later version than the first.
    pub(crate) fn has_later_header(&self) -> bool {
        let Self::Headers(headers) = self else { return false };
        headers.iter().any(|header| is_later(header.version))
    }
}

/// Only the spec says whether such a version is that of an upgrade, or may have another layout.
fn is_later(version: u32) -> bool {
    version > Header::FIRST_VERSION
}

/// Reads every header in our layout, until the bytes run out. From a header of a later version on,
/// that is nobody's fault: the rules refuse a version that they do not know, and read no further.
/// If that header is itself cut short, it is given as one that has only its version.
fn decode_headers(mut bytes: &[u8]) -> Result<Vec<Header>, RuleError> {
    let count = read_count(&mut bytes, "headers", MAX_HEADERS)?;
    let mut headers: Vec<Header> = Vec::new();
    for _ in 0..count {
        let version = Header::encoded_version(bytes).unwrap_or(0);
        match Header::deserialize(&mut bytes) {
            Ok(header) => headers.push(header),
            Err(_) if headers.iter().any(|header| is_later(header.version)) => break,
            Err(_) if is_later(version) => {
                headers.push(Header { version, ..Header::default() });
                break;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(headers)
}

/// A body with a transaction of an unknown kind counts as not sent, and so do the bodies after it.
fn decode_bodies(mut bytes: &[u8]) -> Result<Vec<Vec<Transaction>>, RuleError> {
    // The message's size does not bound this enough: an empty body takes 4 bytes, and 24 in memory.
    let count = read_count(&mut bytes, "bodies", MAX_BODIES)?;
    let mut bodies = Vec::new();
    for _ in 0..count {
        let body = read_transactions(&mut bytes, usize::MAX)?;
        if !body.is_whole {
            break;
        }
        bodies.push(body.items);
    }
    Ok(bodies)
}

/// A list with a transaction of an unknown kind counts as empty.
fn decode_all_or_none(mut bytes: &[u8]) -> Result<Vec<Transaction>, RuleError> {
    let list = read_transactions(&mut bytes, usize::MAX)?;
    Ok(if list.is_whole { list.items } else { Vec::new() })
}
