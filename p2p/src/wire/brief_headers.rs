//! Consecutive headers, written without the fields that follow from their parents.
//!
//! A node that joins from a snapshot fetches every header of the chain. In this form one takes
//! about 45 bytes, against 164.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Address, Branch, Entry, Hash, Header, Linked, Params, RuleError};

use super::list::{at_most, malformed};
use crate::limits::MAX_BRIEF_HEADERS;

/// The top bit of a header's first byte says that a `tx_root` follows.
const HAS_TRANSACTIONS: u8 = 0x80;
/// The other bits are the miner's place among the recent miners, or this if its address follows.
const NEW_MINER: u8 = 0x7f;
/// The top bit of each byte of a number says that more bytes follow.
const MORE_FOLLOWS: u8 = 0x80;

/// Consecutive headers, without what follows from their parents.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct BriefHeaders {
    parent: Hash,
    last: Hash,
    bytes: Vec<u8>,
}

/// The distinct miners of the headers so far, the latest first.
#[derive(Default)]
struct RecentMiners(Vec<Address>);

impl RecentMiners {
    fn place_of(&self, miner: Address) -> Option<u8> {
        let place = self.0.iter().position(|recent| *recent == miner)?;
        Some(place as u8)
    }

    fn at(&self, place: u8) -> Option<Address> {
        self.0.get(usize::from(place)).copied()
    }

    fn move_to_front(&mut self, miner: Address) {
        self.0.retain(|recent| *recent != miner);
        self.0.insert(0, miner);
        self.0.truncate(usize::from(NEW_MINER));
    }
}

impl BriefHeaders {
    /// Shortens the descendants of `parent`.
    pub fn new(parent: &Entry, entries: &[Entry]) -> Self {
        let mut bytes = Vec::new();
        let mut miners = RecentMiners::default();
        let mut last = parent;
        for entry in entries {
            write_header(&mut bytes, &entry.header, last, &mut miners);
            last = entry;
        }
        Self { parent: parent.hash, last: last.hash, bytes }
    }

    /// The hash of the block before the first.
    pub fn parent(&self) -> Hash {
        self.parent
    }

    /// Restores the headers, runs the cheap rules on them, and extends `branch` with them. The list
    /// ends before a header that is too early.
    pub fn link(
        &self,
        params: &Params,
        branch: &mut Branch,
        now_ms: u64,
    ) -> Result<Vec<Linked>, RuleError> {
        let mut linked = Vec::new();
        let mut miners = RecentMiners::default();
        let mut bytes = &self.bytes[..];
        while !bytes.is_empty() {
            at_most("headers", linked.len() + 1, MAX_BRIEF_HEADERS)?;
            let header = read_header(&mut bytes, params, branch.last(), &mut miners)?;
            match branch.extend(params, &header, now_ms) {
                Ok(header) => linked.push(header),
                Err(RuleError::TooEarly { .. }) => return Ok(linked),
                Err(error) => return Err(error),
            }
        }
        if branch.last().hash != self.last {
            return Err(malformed("headers do not end at their stated hash"));
        }
        Ok(linked)
    }
}

fn write_header(bytes: &mut Vec<u8>, header: &Header, parent: &Entry, miners: &mut RecentMiners) {
    let place = miners.place_of(header.miner);
    miners.move_to_front(header.miner);
    let has_transactions = header.tx_root != Hash::ZERO;

    let mut first_byte = place.unwrap_or(NEW_MINER);
    if has_transactions {
        first_byte |= HAS_TRANSACTIONS;
    }
    bytes.push(first_byte);
    if place.is_none() {
        bytes.extend(header.miner.0);
    }
    if has_transactions {
        bytes.extend(header.tx_root.0);
    }
    write_number(bytes, header.timestamp_ms - parent.header.timestamp_ms);
    bytes.extend(header.state_root.0);
    bytes.extend(header.nonce.to_le_bytes());
}

fn read_header(
    bytes: &mut &[u8],
    params: &Params,
    parent: &Entry,
    miners: &mut RecentMiners,
) -> Result<Header, RuleError> {
    let first_byte = u8::deserialize(bytes)?;
    let miner = match first_byte & !HAS_TRANSACTIONS {
        NEW_MINER => Address::deserialize(bytes)?,
        place => miners.at(place).ok_or_else(|| malformed("an unknown miner"))?,
    };
    miners.move_to_front(miner);
    let has_transactions = first_byte & HAS_TRANSACTIONS != 0;
    let tx_root = if has_transactions { Hash::deserialize(bytes)? } else { Hash::ZERO };
    let timestamp_ms = parent.header.timestamp_ms.saturating_add(read_number(bytes)?);
    let state_root = Hash::deserialize(bytes)?;
    let nonce = u64::deserialize(bytes)?;
    Ok(Header {
        version: params.rules(parent.height() + 1).version,
        height: parent.height() + 1,
        parent: parent.hash,
        tx_root,
        state_root,
        miner,
        timestamp_ms,
        difficulty: params.difficulty(parent, timestamp_ms),
        nonce,
    })
}

/// Writes seven bits a byte, the lowest first.
fn write_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= u64::from(MORE_FOLLOWS) {
        bytes.push(number as u8 | MORE_FOLLOWS);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_number(bytes: &mut &[u8]) -> Result<u64, RuleError> {
    let mut number = 0;
    for shift in (0..56).step_by(7) {
        let byte = u8::deserialize(bytes)?;
        number |= u64::from(byte & !MORE_FOLLOWS) << shift;
        if byte & MORE_FOLLOWS == 0 {
            return Ok(number);
        }
    }
    Err(malformed("a timestamp is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(params: &Params, miners: u64) -> Vec<Entry> {
        let mut branch = Branch::genesis(params);
        let mut random = fastrand::Rng::with_seed(1);
        let mut next = || {
            let parent = *branch.last();
            let timestamp_ms = parent.header.timestamp_ms + random.u64(1..20_000);
            let header = Header {
                height: parent.height() + 1,
                parent: parent.hash,
                tx_root: Hash([u8::from(random.u8(..20) == 0); 32]),
                miner: Address([random.u64(..miners) as u8; 32]),
                timestamp_ms,
                difficulty: params.difficulty(&parent, timestamp_ms),
                nonce: random.u64(..),
                ..parent.header
            };
            *branch.extend(params, &header, u64::MAX).unwrap()
        };
        (0..2000).map(|_| next()).collect()
    }

    #[test]
    fn headers_take_about_45_bytes_and_come_back_whole_or_not_at_all() {
        let params = zpu_genesis::builtin("dev").unwrap();
        let link =
            |brief: &BriefHeaders| brief.link(&params, &mut Branch::genesis(&params), u64::MAX);
        for (miners, most_bytes) in [(20, 46), (256, 64)] {
            let entries = entries(&params, miners);
            let mut brief = BriefHeaders::new(params.genesis(), &entries);
            assert!(brief.bytes.len() < most_bytes * entries.len(), "{}", brief.bytes.len());
            assert!(link(&brief).unwrap().iter().map(|linked| **linked).eq(entries));
            brief.bytes[5000] ^= 1;
            assert!(link(&brief).is_err());
        }
    }
}
