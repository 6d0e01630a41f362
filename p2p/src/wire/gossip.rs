//! The messages of gossip: compact blocks, and lists of transactions.

use std::collections::HashMap;

use borsh::{BorshDeserialize, BorshSerialize};
use siphasher::sip::SipHasher13;
use zpu_consensus::{Block, Hash, Header, RuleError, Transaction};

use super::list::{List, at_most, read_transactions};
use crate::limits::MAX_GOSSIP_TRANSACTIONS;

/// A block's announcement: its header, and eight bytes for each transaction.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct CompactBlock {
    /// The header.
    pub header: Header,
    /// SipHash-1-3 of each transaction's id, keyed with the first 16 bytes of the block's hash so
    /// that nobody can prepare collisions.
    pub short_ids: Vec<u64>,
}

impl CompactBlock {
    /// The announcement of the block with this header and these transaction ids.
    pub fn new(header: Header, ids: &[Hash]) -> Self {
        let hasher = short_id_hasher(&header);
        Self { header, short_ids: ids.iter().map(|id| hasher.hash(&id.0)).collect() }
    }

    /// Decodes exactly one announcement.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        let block: Self = borsh::from_slice(bytes)?;
        at_most("short ids", block.short_ids.len(), Block::MAX_TRANSACTIONS)?;
        Ok(block)
    }

    /// The block's transactions as far as `known` has them. Only `tx_root` can confirm them.
    pub fn rebuild<'a>(
        &self,
        known: impl Iterator<Item = (Hash, &'a Transaction)>,
    ) -> Vec<Option<Transaction>> {
        if self.short_ids.is_empty() {
            return Vec::new();
        }
        let index_of: HashMap<u64, usize> = self.short_ids.iter().copied().zip(0..).collect();
        let hasher = short_id_hasher(&self.header);
        let mut body = vec![None; self.short_ids.len()];
        for (id, transaction) in known {
            if let Some(&index) = index_of.get(&hasher.hash(&id.0)) {
                body[index] = Some(transaction.clone());
            }
        }
        body
    }
}

fn short_id_hasher(header: &Header) -> SipHasher13 {
    let mut key = [0; 16];
    key.copy_from_slice(&header.hash().0[..16]);
    SipHasher13::new_with_key(&key)
}

/// Decodes a gossiped list of transactions, up to one of an unknown kind.
pub fn decode_transactions(mut bytes: &[u8]) -> Result<List<Transaction>, RuleError> {
    let list = read_transactions(&mut bytes, MAX_GOSSIP_TRANSACTIONS)?;
    if list.is_whole {
        at_most("bytes after the message", bytes.len(), 0)?;
    }
    Ok(list)
}
