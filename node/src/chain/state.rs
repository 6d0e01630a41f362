//! What a [`Chain`] is made of, how it opens, and what can be read from it.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use parking_lot::{MappedMutexGuard, Mutex};
use tokio::sync::{broadcast, watch};
use zpu_consensus::{Branch, Entry, Hash, Params, VerifiedTransaction};
use zpu_storage::{Store, StoreError, View};

use super::{arrivals::Arrivals, pin_sources::PinSources};
use crate::{
    clock,
    latency::Latencies,
    ledger::{ChainError, Ledger, Lineages, Snapshot, Tuning},
    mempool::{Mempool, MempoolFile, SharedMempool},
    reorganisations::ReorganisationLog,
};

/// A listener that falls more notices behind than this misses some.
const NOTICE_QUEUE: usize = 4096;

/// What a listener is told. It holds no snapshot, which would keep old rows on disk.
#[derive(Clone)]
pub(crate) enum Notice {
    Tip { tip: Entry, transaction_count: usize },
    Reorganisation { old_tip: Hash, new_tip: Hash, fork_height: u64, reverted: u64 },
    Transaction(VerifiedTransaction),
}

/// Records of the database whose payments are back in the mempool, and may not be in its file yet.
#[derive(Default)]
pub(super) struct Restored {
    pub(super) abandoned_tips: Vec<Hash>,
    /// The database lists payments that only the database before it had confirmed.
    pub(super) has_stranded: bool,
}

/// The best chain, the branches beside it and the mempool of transactions on top.
pub struct Chain {
    pub(super) ledger: Ledger,
    pub(super) mempool: SharedMempool,
    /// Only a running node has one.
    pub(super) mempool_file: OnceLock<MempoolFile>,
    pub(super) restored: Mutex<Restored>,
    pub(crate) latencies: Latencies,
    pub(super) reorganisation_log: Mutex<ReorganisationLog>,
    pub(super) arrivals: Mutex<Arrivals>,
    pub(super) pin_sources: PinSources,
    /// The lineages of the branches that `/v1/tips` has last listed.
    pub(super) listed_lineages: Mutex<Lineages>,
    pub(super) notices: broadcast::Sender<Notice>,
}

impl Chain {
    /// Takes over a database, and finishes the reorganisation that it was left in, if any.
    pub fn open(params: Arc<Params>, store: Store, tuning: Tuning) -> Result<Self, ChainError> {
        store.adopt_upgrades(&params)?;
        let ledger = Ledger::open(params.clone(), store, tuning)?;
        let notices = broadcast::Sender::new(NOTICE_QUEUE);
        let listeners = notices.clone();
        let on_added = move |added: &VerifiedTransaction| {
            listeners.send(Notice::Transaction(added.clone())).ok();
        };
        let mempool =
            SharedMempool::new(params.genesis().hash, ledger.written(), Box::new(on_added));
        let chain = Self {
            ledger,
            mempool,
            mempool_file: OnceLock::new(),
            restored: Mutex::default(),
            latencies: Latencies::default(),
            reorganisation_log: Mutex::default(),
            arrivals: Mutex::default(),
            pin_sources: PinSources::default(),
            listed_lineages: Mutex::default(),
            notices,
        };
        // An earlier run may have ended before it could save these transactions.
        let snapshot = chain.snapshot();
        let stranded = snapshot.stranded()?;
        let has_stranded = !stranded.is_empty();
        chain.mempool.restore(stranded)?;
        let abandoned_tips = snapshot.abandoned()?;
        for old_tip in &abandoned_tips {
            chain.restore_abandoned(old_tip)?;
        }
        *chain.restored.lock() = Restored { abandoned_tips, has_stranded };
        Ok(chain)
    }

    /// Keeps the record of reorganisations in this file. It comes before the mempool's first save,
    /// which deletes the database's marks of abandoned branches.
    pub(crate) fn keep_reorganisations_in(&self, path: PathBuf) {
        self.reorganisation_log.lock().keep_in(path, clock::unix_ms());
    }

    /// The chain's rules.
    pub fn params(&self) -> &Arc<Params> {
        self.ledger.params()
    }

    /// The chain as it is now. Reading it never waits for the writer.
    pub fn snapshot(&self) -> Snapshot {
        self.ledger.written()
    }

    /// Locks the mempool.
    pub(crate) fn mempool(&self) -> MappedMutexGuard<'_, Mempool> {
        self.mempool.lock()
    }

    /// Locks the mempool, and gives the state that it stands on.
    pub(crate) fn mempool_with_snapshot(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        self.mempool.lock_with_snapshot()
    }

    /// The chain to mine on and to serve to peers. Its tip is valid, but may not be on disk yet.
    pub(crate) fn latest(&self) -> Snapshot {
        self.ledger.latest()
    }

    /// Follows [`Chain::snapshot`].
    pub(crate) fn follow_written(&self) -> watch::Receiver<Snapshot> {
        self.ledger.follow_written()
    }

    /// Follows [`Chain::latest`].
    pub(crate) fn follow_latest(&self) -> watch::Receiver<Snapshot> {
        self.ledger.follow_latest()
    }

    /// What the rules need to know of the blocks up to the tip of `view`.
    pub(crate) fn tip_branch(&self, view: &View) -> Result<Branch, StoreError> {
        self.ledger.tip_branch(view)
    }

    /// Derives the current and the next epoch's weights ahead of their first block.
    pub(crate) fn prepare_weights(&self) {
        self.ledger.prepare_weights();
    }

    /// Runs work that reads or writes the database by itself. If the database fails, the node stops.
    pub(crate) fn access<T, E: Into<ChainError>>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, ChainError> {
        self.ledger.stop_on_failure(work(self))
    }

    /// Waits for the first failure of the database.
    pub(crate) async fn failure(&self) -> StoreError {
        self.ledger.failure().await
    }
}
