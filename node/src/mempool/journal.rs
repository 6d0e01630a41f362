//! The bytes of `mempool.bin`: the whole mempool at one moment, and then what has changed since.
//!
//! It starts with [`MAGIC`] and a list of transactions. Each record after that is a group of
//! changes: its length and its CRC-32C as two `u32`, and then a list of [`Change`]s. A group counts
//! whole or not at all, so a crash cannot lose a payment and its replacement both.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use zpu_consensus::{Address, Transaction, encode};

const MAGIC: &[u8] = b"ZPUPOOL1";

/// A change of the mempool. A transaction that leaves because a block has used its nonce needs no
/// record, since the chain itself says so.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(super) enum Change {
    /// It takes the place of any other with its sender and nonce.
    Added(Transaction),
    Dropped {
        sender: Address,
        nonce: u64,
    },
}

/// What a file holds.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Contents {
    /// Each sender's in the order of their nonces.
    pub(super) transactions: Vec<Transaction>,
    /// The bytes at its end that are not a whole record.
    pub(super) unread: usize,
}

pub(super) fn encode_start(transactions: &[Transaction]) -> Vec<u8> {
    [MAGIC, &encode(&transactions)].concat()
}

pub(super) fn encode_record(changes: &[Change]) -> Vec<u8> {
    let list = encode(&changes);
    let length = list.len() as u32;
    [&length.to_le_bytes()[..], &crc32c::crc32c(&list).to_le_bytes(), &list].concat()
}

/// Gives nothing if the file's start is damaged.
pub(super) fn decode(bytes: &[u8]) -> Option<Contents> {
    let mut rest = bytes.strip_prefix(MAGIC)?;
    let first = Vec::<Transaction>::deserialize(&mut rest).ok()?;
    let mut pooled = BTreeMap::new();
    let mut apply = |change| match change {
        Change::Added(added) => drop(pooled.insert((added.from, added.nonce), added)),
        Change::Dropped { sender, nonce } => drop(pooled.remove(&(sender, nonce))),
    };
    for transaction in first {
        apply(Change::Added(transaction));
    }
    while let Some((changes, after)) = decode_record(rest) {
        for change in changes {
            apply(change);
        }
        rest = after;
    }
    Some(Contents { transactions: pooled.into_values().collect(), unread: rest.len() })
}

fn decode_record(bytes: &[u8]) -> Option<(Vec<Change>, &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (list, after) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    if crc32c::crc32c(list) != u32::from_le_bytes(*checksum) {
        return None;
    }
    Some((borsh::from_slice(list).ok()?, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payment(nonce: u64, fee: u64) -> Transaction {
        let from = Address([1; 32]);
        Transaction { from, to: Address([2; 32]), amount: 1, fee, nonce, signature: [3; 64] }
    }

    #[test]
    fn a_group_that_is_cut_or_zeroed_anywhere_counts_not_at_all() {
        let before = vec![payment(0, 1), payment(1, 1)];
        let start = encode_start(&before);
        let dropped = |nonce| Change::Dropped { sender: Address([1; 32]), nonce };
        let record = encode_record(&[dropped(1), dropped(0), Change::Added(payment(0, 2))]);
        let whole = [&start[..], &record].concat();
        assert_eq!(decode(&whole), Some(Contents { transactions: vec![payment(0, 2)], unread: 0 }));
        for end in start.len()..whole.len() {
            let unread = end - start.len();
            assert_eq!(
                decode(&whole[..end]),
                Some(Contents { transactions: before.clone(), unread })
            );
            let mut zeroed = whole.clone();
            zeroed[end..].fill(0);
            assert_eq!(decode(&zeroed).unwrap().transactions, before);
        }
        assert_eq!(decode(&start[..start.len() - 1]), None);
    }
}
