//! Decoding lists that a peer has sent.
//!
//! A list's count is checked before its items are read, so a false count reserves no memory. A list
//! may hold an item of a later version, which is nobody's fault. That item's size is unknown, so
//! the list is read up to it.

use borsh::BorshDeserialize;
use zpu_consensus::{RuleError, Transaction};

/// The first byte of a transfer, which is the only kind of transaction that this version knows.
const TRANSFER_KIND: u8 = 0;

/// The items of a list, up to the first that is of a later version.
#[derive(Debug, PartialEq, Eq)]
pub struct List<T> {
    /// The items that could be read.
    pub items: Vec<T>,
    /// Whether those are all of them.
    pub is_whole: bool,
}

pub(super) fn malformed(reason: &str) -> RuleError {
    RuleError::Malformed { reason: reason.into() }
}

/// Refuses a `count` of `what` that is above `limit`.
pub(super) fn at_most(what: &str, count: usize, limit: usize) -> Result<(), RuleError> {
    if count > limit {
        return Err(malformed(&format!("{count} {what}, above {limit}")));
    }
    Ok(())
}

/// Takes a list's count off the front of `bytes`.
pub(super) fn read_count(bytes: &mut &[u8], what: &str, limit: usize) -> Result<usize, RuleError> {
    let count = u32::deserialize(bytes)? as usize;
    at_most(what, count, limit)?;
    Ok(count)
}

/// Takes a list of transactions off the front of `bytes`. If it is not whole, nothing after it can
/// be read.
pub(super) fn read_transactions(
    bytes: &mut &[u8],
    limit: usize,
) -> Result<List<Transaction>, RuleError> {
    let count = read_count(bytes, "transactions", limit)?;
    let mut items = Vec::new();
    for _ in 0..count {
        if bytes.first().is_some_and(|&kind| kind != TRANSFER_KIND) {
            return Ok(List { items, is_whole: false });
        }
        items.push(Transaction::deserialize(bytes)?);
    }
    Ok(List { items, is_whole: true })
}
