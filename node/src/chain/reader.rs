//! The handle for those who only look at the chain: the API, the warnings and the miners' accounts.

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, MutexGuard};
use tokio::sync::broadcast;
use zpu_api::Tips;
use zpu_consensus::{Hash, Params};
use zpu_storage::{Receipt, StoreError};

use super::state::{Chain, Notice};
use crate::{
    latency::Latencies, ledger::Snapshot, mempool::Mempool, reorganisations::ReorganisationLog,
};

/// Reads the chain and the mempool. It never waits for the writer.
#[derive(Clone)]
pub(crate) struct ChainReader {
    chain: Arc<Chain>,
}

impl ChainReader {
    pub(crate) fn new(chain: Arc<Chain>) -> Self {
        Self { chain }
    }

    pub(crate) fn params(&self) -> &Arc<Params> {
        self.chain.params()
    }

    /// The chain as it is on disk.
    pub(crate) fn snapshot(&self) -> Snapshot {
        self.chain.snapshot()
    }

    /// Locks the mempool.
    pub(crate) fn mempool(&self) -> MappedMutexGuard<'_, Mempool> {
        self.chain.mempool()
    }

    /// Locks the mempool, and gives the state that it stands on.
    pub(crate) fn mempool_with_snapshot(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        self.chain.mempool_with_snapshot()
    }

    /// Follows tips, reorganisations and new transactions.
    pub(crate) fn notices(&self) -> broadcast::Receiver<Notice> {
        self.chain.notices.subscribe()
    }

    pub(crate) fn latencies(&self) -> &Latencies {
        &self.chain.latencies
    }

    /// The size of the database.
    pub(crate) fn disk_bytes(&self) -> u64 {
        self.chain.ledger.disk.bytes()
    }

    /// A tip that the disk had confirmed in an earlier run.
    pub(crate) fn last_receipt(&self) -> Option<Receipt> {
        self.chain.ledger.last_receipt()
    }

    /// The ends of the stored branches. It reads a branch that is new to it to its fork.
    pub(crate) fn tips(&self) -> Result<Tips, StoreError> {
        self.chain.tips()
    }

    /// What the operator should know of a contradiction among the pins.
    pub(crate) fn pin_dispute(&self) -> Option<String> {
        self.chain.pin_dispute()
    }

    /// Locks the record of reorganisations.
    pub(crate) fn reorganisation_log(&self) -> MutexGuard<'_, ReorganisationLog> {
        self.chain.reorganisation_log.lock()
    }

    /// When a block arrived, if it is among the latest that this run has seen arrive.
    pub(crate) fn first_seen_ms(&self, hash: &Hash) -> Option<u64> {
        self.chain.arrivals.lock().first_seen_ms(hash)
    }

    /// Stops the node, because a read has found the database failing.
    pub(crate) fn report_failure(&self, error: StoreError) {
        self.chain.ledger.stop_on_failure::<()>(Err(error)).ok();
    }
}
