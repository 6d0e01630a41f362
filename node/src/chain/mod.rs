//! The one way in for every block, whatever its source: a thin front over the ledger and the pool.

mod import;
mod peers;
mod reverted;
mod saving;

use std::sync::{Arc, OnceLock};

use parking_lot::{MappedMutexGuard, Mutex};
use rayon::prelude::*;
use tokio::sync::broadcast;
use zpu_consensus::{
    Block, Entry, Hash, Linked, Params, Proven, RuleError, Transaction, VerifiedBlock,
    VerifiedTransaction,
};
use zpu_storage::{Durability, Store, StoreError, View};

pub use self::import::ImportError;
use self::saving::Restored;
pub(crate) use self::{peers::announcement, reverted::DeepChange};
use crate::{
    latency::{Latencies, Stage},
    ledger::{ChainError, ChainUpdate, Follower, Ledger, Placement, Snapshot, Tuning, at_tip},
    mempool::{Admission, Mempool, PoolFile, Refusal, Restoration, SharedPool},
};

/// Notices that a slow listener may fall behind by before it misses some.
const NOTICE_QUEUE: usize = 4096;

/// What a listener is told. It holds no snapshot, which would keep old rows on disk.
#[derive(Clone)]
pub(crate) enum Notice {
    Tip { tip: Entry, transaction_count: usize },
    Reorganisation { old_tip: Hash, new_tip: Hash, fork_height: u64, reverted: u64 },
    Transaction(VerifiedTransaction),
}

/// The best chain, the branches beside it and the pool of transactions on top.
pub struct Chain {
    pub(crate) ledger: Ledger,
    pub(crate) mempool: SharedPool,
    /// Only a running node has one.
    pool_file: OnceLock<PoolFile>,
    restored: Mutex<Restored>,
    pub(crate) latencies: Latencies,
    pub(crate) last_deep_change: Mutex<Option<DeepChange>>,
    notices: broadcast::Sender<Notice>,
}

impl Chain {
    /// Takes over a database, and finishes the reorganisation that it was left in, if any.
    pub fn open(params: Arc<Params>, store: Store, tuning: Tuning) -> Result<Self, ChainError> {
        let ledger = Ledger::open(params.clone(), store, tuning)?;
        let notices = broadcast::Sender::new(NOTICE_QUEUE);
        let listeners = notices.clone();
        let on_added = move |added: &VerifiedTransaction| {
            listeners.send(Notice::Transaction(added.clone())).ok();
        };
        let mempool = SharedPool::new(params.genesis().hash, ledger.written(), Box::new(on_added));
        let chain = Self {
            ledger,
            mempool,
            pool_file: OnceLock::new(),
            restored: Mutex::default(),
            latencies: Latencies::default(),
            last_deep_change: Mutex::default(),
            notices,
        };
        // An earlier run may have ended before it could save these transactions.
        let snapshot = chain.snapshot();
        let stranded = snapshot.stranded()?;
        let has_stranded = !stranded.is_empty();
        chain.mempool.restore(stranded)?;
        let abandoned_tips = snapshot.abandoned()?;
        for old_tip in &abandoned_tips {
            chain.restore_branch(&snapshot, snapshot.stored(old_tip)?)?;
        }
        *chain.restored.lock() = Restored { abandoned_tips, has_stranded };
        Ok(chain)
    }

    /// The chain's rules.
    pub fn params(&self) -> &Arc<Params> {
        self.ledger.params()
    }

    /// The chain as it is now. Reading it never waits for the writer.
    pub fn snapshot(&self) -> Snapshot {
        self.ledger.written()
    }

    /// Follows tips, reorganisations and new transactions.
    pub(crate) fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }

    /// The pool, and the state that it stands on.
    pub(crate) fn pool(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        self.mempool.lock()
    }

    /// Offers a transaction to the pool.
    pub fn offer(
        &self,
        transaction: Transaction,
    ) -> Result<Result<Admission, Refusal>, StoreError> {
        self.mempool.offer(transaction)
    }

    /// Takes one whole block through every check, and stores it durably.
    pub fn submit(&self, block: Block, now_ms: u64) -> Result<Placement, ChainError> {
        self.submit_linked(self.ledger.link(&block.header, now_ms)?, block.transactions, drop)
    }

    /// Like [`Chain::submit`], after the cheap rules. If the block is the new tip, `announce` gets its announcement while
    /// the write is still to come.
    pub(crate) fn submit_linked(
        &self,
        header: Linked,
        body: Vec<Transaction>,
        announce: impl FnOnce(Vec<u8>),
    ) -> Result<Placement, ChainError> {
        self.connect_at_tip(self.prove_at_tip(header)?, body, announce)
    }

    /// Hands consecutive blocks to the writer, and says where the last went. At a block that
    /// breaks a rule, those before it stay.
    pub fn connect(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
    ) -> Result<Placement, ChainError> {
        self.write(blocks, durability, None::<fn()>)
    }

    /// Waits for the writer, and makes all that it wrote durable. No block is taken afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        self.ledger.close()
    }

    fn prove_at_tip(&self, header: Linked) -> Result<Proven, RuleError> {
        self.latencies.time(Stage::Proof, || self.ledger.prove_one(header))
    }

    fn connect_at_tip(
        &self,
        header: Proven,
        body: Vec<Transaction>,
        announce: impl FnOnce(Vec<u8>),
    ) -> Result<Placement, ChainError> {
        let block =
            self.latencies.time(Stage::Body, || at_tip(|| self.check_body(header, body)))?;
        let on_valid = || announce(announcement(&block));
        let write = || self.write(std::slice::from_ref(&block), Durability::Synced, Some(on_valid));
        self.latencies.time(Stage::Commit, write)
    }

    fn check_body(
        &self,
        header: Proven,
        body: Vec<Transaction>,
    ) -> Result<VerifiedBlock, RuleError> {
        self.ledger.check_body(header, body, |ids| {
            let (pool, _) = self.pool();
            ids.iter().map(|id| pool.get(id).cloned()).collect()
        })
    }

    fn check_bodies(
        &self,
        blocks: Vec<(Proven, Vec<Transaction>)>,
    ) -> Vec<Result<VerifiedBlock, RuleError>> {
        blocks.into_par_iter().map(|(header, body)| self.check_body(header, body)).collect()
    }

    fn write(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
        on_valid: Option<impl FnOnce()>,
    ) -> Result<Placement, ChainError> {
        let mut following = Following { chain: self, abandoned: None };
        let placement = self.ledger.connect(blocks, durability, on_valid, &mut following);
        following.finish(&self.snapshot())?;
        placement
    }

    /// See [`Ledger::replace_store`].
    pub(crate) fn replace_store(
        &self,
        spare: &mut Store,
        keeps_old: bool,
        is_ready: impl FnOnce(&View, &Store) -> Result<bool, StoreError>,
    ) -> Result<bool, ChainError> {
        // The old database's records of abandoned branches go with it.
        self.save_pool();
        let mut following = Following { chain: self, abandoned: None };
        let prepare = |old: &View, new: &Store| {
            if !is_ready(old, new)? {
                return Ok(false);
            }
            reverted::record_stranded(old, new)?;
            Ok(true)
        };
        let is_replaced = self.ledger.replace_store(spare, keeps_old, prepare, &mut following)?;
        following.finish(&spare.view()?)?;
        self.restored.lock().has_stranded |= is_replaced;
        Ok(is_replaced)
    }
}

/// Passes one update on to the pool and to listeners.
struct Following<'a> {
    chain: &'a Chain,
    abandoned: Option<Abandoned<'a>>,
}

/// A branch that has left the best chain.
struct Abandoned<'a> {
    old_tip: Entry,
    /// How many transactions the pool had dropped until then.
    dropped_before: u64,
    _restoration: Restoration<'a>,
}

impl Following<'_> {
    /// Reverted signatures are checked again, and the writer does not wait for that. `source` holds the old branch.
    fn finish(self, source: &View) -> Result<(), ChainError> {
        let Some(Abandoned { old_tip, dropped_before, _restoration }) = self.abandoned else {
            return Ok(());
        };
        self.chain.ledger.stop_on_failure(self.chain.finish_reorganisation(
            source,
            old_tip,
            dropped_before,
        ))
    }
}

impl Follower for Following<'_> {
    fn prepare(&mut self, update: &ChainUpdate) -> Result<(), StoreError> {
        if update.fork_height.is_some_and(|height| height < update.old_tip.height()) {
            let dropped_before = self.chain.pool().0.fates.total();
            let _restoration = self.chain.mempool.begin_restoration();
            self.abandoned =
                Some(Abandoned { old_tip: update.old_tip, dropped_before, _restoration });
        }
        self.chain.mempool.follow(update)
    }

    fn take(&mut self, update: ChainUpdate) -> Result<(), StoreError> {
        let (notices, old_tip, tip) = (&self.chain.notices, update.old_tip, *update.snapshot.tip());
        if let Some(fork_height) = update.fork_height.filter(|&height| height < old_tip.height()) {
            let reverted = old_tip.height() - fork_height;
            notices
                .send(Notice::Reorganisation {
                    old_tip: old_tip.hash,
                    new_tip: tip.hash,
                    fork_height,
                    reverted,
                })
                .ok();
        }
        let transaction_count = update.snapshot.transaction_count(&tip)?;
        notices.send(Notice::Tip { tip, transaction_count }).ok();
        Ok(())
    }
}
