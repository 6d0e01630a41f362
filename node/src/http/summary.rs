//! A block as the API shows it in lists and events.

use zpu_api::BlockSummary;
use zpu_consensus::{ChainIndex, Entry, Header};
use zpu_storage::StoreError;

use crate::{chain::ChainReader, ledger::Snapshot};

pub(super) fn of_stored(
    chain: &ChainReader,
    snapshot: &Snapshot,
    entry: &Entry,
) -> Result<BlockSummary, StoreError> {
    let confirmations =
        if snapshot.is_best(entry)? { snapshot.tip().height() - entry.height() + 1 } else { 0 };
    let is_final = is_final(snapshot, entry)?;
    Ok(BlockSummary {
        confirmations,
        is_final,
        ..of_tip(chain, entry, snapshot.transaction_count(entry)?)
    })
}

/// Whether a block is on the best chain, at or below a pin.
pub(super) fn is_final(snapshot: &Snapshot, entry: &Entry) -> Result<bool, StoreError> {
    let is_low_enough = snapshot.final_height().is_some_and(|height| entry.height() <= height);
    Ok(is_low_enough && snapshot.is_best(entry)?)
}

pub(super) fn of_tip(chain: &ChainReader, entry: &Entry, transaction_count: usize) -> BlockSummary {
    let Header {
        version,
        height,
        parent,
        tx_root,
        state_root,
        miner,
        timestamp_ms,
        difficulty,
        nonce,
    } = entry.header;
    BlockSummary {
        hash: entry.hash,
        version,
        height,
        parent,
        tx_root,
        state_root,
        miner,
        timestamp_ms,
        difficulty,
        nonce,
        total_work: entry.total_work,
        reward: if height == 0 { 0 } else { chain.params().reward(height) },
        confirmations: 1,
        is_final: chain.snapshot().fit().last_reached == Some(entry.into()),
        transaction_count,
        first_seen_ms: chain.first_seen_ms(&entry.hash),
    }
}
