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
    Ok(BlockSummary { confirmations, ..of_tip(chain, entry, snapshot.transaction_count(entry)?) })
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
        transaction_count,
        first_seen_ms: chain.first_seen_ms(&entry.hash),
    }
}
