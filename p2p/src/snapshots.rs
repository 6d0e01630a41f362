//! The messages with which a newcomer fetches all headers, and the accounts at one of them.

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{
    Account, Address, Branch, ChainSpec, Entry, Hash, Header, Linked, Params, RuleError, encode,
};

use crate::{
    limits::{CHUNK_ACCOUNTS, MAX_BRIEF_HEADERS, MAX_CHUNKS},
    wire::at_most,
};

/// A header's first byte says that it has a `tx_root`, and which miner it pays: one of the latest
/// by its number, or a new one that follows.
const HAS_TRANSACTIONS: u8 = 0x80;
const NEW_MINER: u8 = 0x7f;

/// Blocks between two snapshots: eight epochs.
pub fn interval(spec: &ChainSpec) -> u64 {
    8 * u64::from(spec.epoch_length)
}

/// The latest multiple of [`interval`] that is an epoch or more below a tip. It is served, with the one before.
pub fn latest_height(spec: &ChainSpec, tip_height: u64) -> u64 {
    tip_height.saturating_sub(spec.epoch_length.into()) / interval(spec) * interval(spec)
}

/// What a newcomer asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Question {
    /// The headers of your best chain above this height.
    Headers(u64),
    /// The manifest of the accounts after this block.
    Manifest(Hash),
    /// The chunk of those with this number.
    Chunk(Hash, u32),
}

/// The answer to the [`Question`] of the same name.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Answer {
    /// Fewer than [`MAX_BRIEF_HEADERS`] means that the last is our tip.
    Headers(BriefHeaders),
    /// The manifest.
    Manifest(Manifest),
    /// The accounts.
    Chunk(Chunk),
    /// Ask again later.
    Busy,
    /// We do not have that.
    Unavailable,
}

/// Accounts in ascending order of address.
pub type Chunk = Vec<(Address, Account)>;

/// All accounts in ascending order, cut after every [`CHUNK_ACCOUNTS`].
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
#[non_exhaustive]
pub struct Manifest {
    /// How many there are.
    pub accounts: u64,
    /// The hash of each chunk.
    pub chunks: Vec<Hash>,
}

/// Consecutive headers, without what follows from their parents.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct BriefHeaders {
    parent: Hash,
    last: Hash,
    bytes: Vec<u8>,
}

fn malformed(reason: &str) -> RuleError {
    RuleError::Malformed { reason: reason.into() }
}

impl Question {
    /// Decodes a question. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(Self::deserialize(&mut bytes)?)
    }
}

impl Answer {
    /// The size of the largest: a manifest.
    pub(crate) const MAX_SIZE: usize = 13 + MAX_CHUNKS * size_of::<Hash>();

    /// Decodes an answer within the limits. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        let answer = Self::deserialize(&mut bytes)?;
        match &answer {
            Self::Manifest(Manifest { accounts, chunks })
                if accounts.div_ceil(CHUNK_ACCOUNTS as u64) != chunks.len() as u64 =>
            {
                return Err(malformed("a manifest has the wrong number of chunks"));
            }
            Self::Manifest(manifest) => at_most("chunks", manifest.chunks.len(), MAX_CHUNKS)?,
            Self::Chunk(chunk) => at_most("accounts", chunk.len(), CHUNK_ACCOUNTS)?,
            _ => {}
        }
        Ok(answer)
    }
}

impl Manifest {
    fn hash_of(chunk: &Chunk) -> Hash {
        Hash::tagged("zpu/chunk/", &[&encode(chunk)])
    }

    /// Names it.
    pub fn id(&self) -> Hash {
        Hash::tagged("zpu/manifest/", &[&encode(self)])
    }

    /// Adds the next chunk.
    pub fn push(&mut self, chunk: &Chunk) {
        self.accounts += chunk.len() as u64;
        self.chunks.push(Self::hash_of(chunk));
    }

    /// Whether this is its chunk with that number.
    pub fn lists(&self, index: u32, chunk: &Chunk) -> bool {
        self.chunks.get(index as usize) == Some(&Self::hash_of(chunk))
    }

    /// Checks the form of a chunk that it lists. A failure is the manifest's fault.
    pub fn check(&self, index: u32, chunk: &Chunk) -> Result<(), RuleError> {
        let due = self
            .accounts
            .saturating_sub(u64::from(index) * CHUNK_ACCOUNTS as u64)
            .min(CHUNK_ACCOUNTS as u64);
        if chunk.len() as u64 != due {
            return Err(malformed("a chunk has the wrong number of accounts"));
        }
        // Rule: the accumulator binds a set, so nothing may be in it twice, or add nothing.
        if !chunk.is_sorted_by(|a, b| a.0 < b.0)
            || !chunk.iter().all(|(_, account)| account.exists())
        {
            return Err(malformed("a chunk's addresses do not ascend, or an account is empty"));
        }
        Ok(())
    }
}

impl BriefHeaders {
    /// Shortens the descendants of `parent`.
    pub fn new(parent: &Entry, entries: &[Entry]) -> Self {
        let (mut bytes, mut miners, mut last) = (Vec::new(), Vec::new(), parent);
        for entry in entries {
            let Header { tx_root, state_root, miner, timestamp_ms, nonce, .. } = entry.header;
            let known = miners.iter().position(|known| *known == miner);
            let flag = if tx_root == Hash::ZERO { 0 } else { HAS_TRANSACTIONS };
            bytes.push(flag | known.map_or(NEW_MINER, |number| number as u8));
            if known.is_none() {
                bytes.extend(miner.0);
            }
            move_to_front(&mut miners, miner);
            if flag != 0 {
                bytes.extend(tx_root.0);
            }
            write_number(&mut bytes, timestamp_ms - last.header.timestamp_ms);
            bytes.extend(state_root.0.into_iter().chain(nonce.to_le_bytes()));
            last = entry;
        }
        Self { parent: parent.hash, last: last.hash, bytes }
    }

    /// The hash of the block before the first.
    pub fn parent(&self) -> Hash {
        self.parent
    }

    /// Restores them, runs the cheap rules, and moves `branch` on. They end at one that is too early.
    pub fn link(
        &self,
        params: &Params,
        branch: &mut Branch,
        now_ms: u64,
    ) -> Result<Vec<Linked>, RuleError> {
        let (mut linked, mut miners, bytes) = (Vec::new(), Vec::new(), &mut &self.bytes[..]);
        while !bytes.is_empty() {
            at_most("headers", linked.len() + 1, MAX_BRIEF_HEADERS)?;
            let (first, parent) = (u8::deserialize(bytes)?, branch.last());
            let miner = match first & !HAS_TRANSACTIONS {
                NEW_MINER => Address::deserialize(bytes)?,
                number => {
                    *miners.get(usize::from(number)).ok_or_else(|| malformed("an unknown miner"))?
                }
            };
            move_to_front(&mut miners, miner);
            let tx_root =
                if first & HAS_TRANSACTIONS == 0 { Hash::ZERO } else { Hash::deserialize(bytes)? };
            let timestamp_ms = parent.header.timestamp_ms.saturating_add(read_number(bytes)?);
            let (state_root, nonce) = <_>::deserialize(bytes)?;
            let header = Header {
                version: Header::VERSION,
                height: parent.height() + 1,
                parent: parent.hash,
                tx_root,
                state_root,
                miner,
                timestamp_ms,
                difficulty: params.difficulty(parent, timestamp_ms),
                nonce,
            };
            match branch.extend(params, &header, now_ms) {
                Err(RuleError::TooEarly { .. }) => return Ok(linked),
                extended => linked.push(extended?),
            }
        }
        if branch.last().hash == self.last {
            Ok(linked)
        } else {
            Err(malformed("headers do not end at their stated hash"))
        }
    }
}

fn move_to_front(miners: &mut Vec<Address>, miner: Address) {
    miners.retain(|known| *known != miner);
    miners.truncate(usize::from(NEW_MINER) - 1);
    miners.insert(0, miner);
}

/// Seven bits a byte, lowest first. The top bit says that more follow.
fn write_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_number(bytes: &mut &[u8]) -> Result<u64, RuleError> {
    let mut number = 0;
    for shift in (0..56).step_by(7) {
        let byte = u8::deserialize(bytes)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(malformed("a timestamp is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(params: &Params, miners: u64) -> Vec<Entry> {
        let (mut branch, mut random) = (Branch::genesis(params), fastrand::Rng::with_seed(1));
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
