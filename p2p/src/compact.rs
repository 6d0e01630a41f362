//! Blocks as gossip announces them.

use std::collections::HashMap;

use borsh::{BorshDeserialize, BorshSerialize};
use siphasher::sip::SipHasher13;
use zpu_consensus::{Block, Hash, Header, RuleError, Transaction};

use crate::wire::at_most;

/// A header, and eight bytes for each transaction.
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
        Self { header, short_ids: ids.iter().map(shortener(&header)).collect() }
    }

    /// Decodes exactly one announcement.
    pub fn decode(bytes: &[u8]) -> Result<Self, RuleError> {
        Header::check_version(bytes)?;
        let block: Self = borsh::from_slice(bytes)?;
        at_most("short ids", block.short_ids.len(), Block::MAX_TRANSACTIONS)?;
        Ok(block)
    }

    /// The block's transactions as far as `known` has them. Only `tx_root` can confirm them.
    pub fn rebuild<'a>(
        &self,
        known: impl Iterator<Item = (Hash, &'a Transaction)>,
    ) -> Vec<Option<Transaction>> {
        let mut body = vec![None; self.short_ids.len()];
        if !body.is_empty() {
            let places: HashMap<u64, usize> = self.short_ids.iter().copied().zip(0..).collect();
            let shorten = shortener(&self.header);
            for (id, transaction) in known {
                if let Some(&place) = places.get(&shorten(&id)) {
                    body[place] = Some(transaction.clone());
                }
            }
        }
        body
    }
}

fn shortener(header: &Header) -> impl Fn(&Hash) -> u64 + use<> {
    let hasher = SipHasher13::new_with_key(&header.hash().0.as_chunks().0[0]);
    move |id| hasher.hash(&id.0)
}
