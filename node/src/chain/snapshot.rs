//! The chain at one moment, as peers and the API see it.

use std::{ops::Range, sync::Arc};

use zpu_api::BlockSummary;
use zpu_consensus::{ChainIndex, Entry, Hash, Header, Params, RuleError, Transaction};
use zpu_p2p::ChainView;
use zpu_storage::{StoreError, View};

/// A shared [`View`].
#[derive(Clone)]
pub struct Snapshot(Arc<View>);

impl Snapshot {
    pub(super) fn new(view: View) -> Self {
        Self(Arc::new(view))
    }

    pub(crate) fn summary(
        &self,
        params: &Params,
        entry: &Entry,
    ) -> Result<BlockSummary, StoreError> {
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
        Ok(BlockSummary {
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
            reward: if height == 0 { 0 } else { params.reward(height) },
            confirmations: if self.is_best(entry)? {
                self.0.tip().height() - height + 1
            } else {
                0
            },
            transaction_count: self.0.transaction_count(entry)?,
        })
    }
}

impl std::ops::Deref for Snapshot {
    type Target = View;

    fn deref(&self) -> &View {
        &self.0
    }
}

impl ChainIndex for Snapshot {
    type Error = StoreError;

    fn entry(&self, hash: &Hash) -> Result<Option<Entry>, StoreError> {
        self.0.entry(hash)
    }

    fn best_hash(&self, height: u64) -> Result<Option<Hash>, StoreError> {
        self.0.best_hash(height)
    }
}

impl ChainView for Snapshot {
    fn tip(&self) -> &Entry {
        self.0.tip()
    }

    fn invalidity(&self, hash: &Hash) -> Result<Option<RuleError>, StoreError> {
        self.0.invalidity(hash)
    }

    fn transaction_count(&self, entry: &Entry) -> Result<usize, StoreError> {
        self.0.transaction_count(entry)
    }

    fn transactions(
        &self,
        entry: &Entry,
        range: Range<usize>,
    ) -> Result<Vec<Transaction>, StoreError> {
        self.0.transactions(entry, range)
    }
}
