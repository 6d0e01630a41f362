//! The stored blocks, the checks on the way in, and the only writer.
//!
//! It knows nothing of peers, the API or the pool. They follow its [`ChainUpdate`]s.

mod proofs;
mod snapshot;
mod stages;
mod stores;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use zpu_consensus::{Address, Branch, Entry, Fault, Hash, Params, RuleError, VerifiedBlock};
use zpu_storage::{Durability, Edit, Gauge, Receipt, Store, StoreError, View};

pub use self::snapshot::Snapshot;
pub(crate) use self::stages::at_tip;
use self::{
    proofs::Proofs,
    writer::{Outcome, Writer},
};

/// Blocks remembered as invalid without being stored, so that a repeat costs nothing.
const REMEMBERED_INVALID: usize = 4096;

/// Why a block was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    /// It breaks a rule.
    #[error(transparent)]
    Rule(#[from] RuleError),
    /// The database failed, which says nothing about the block.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node is shutting down.
    #[error("the node is stopping")]
    Stopping,
}

/// Where a block went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// It is the new tip.
    Tip,
    /// It is stored on a branch that is not the heaviest. Its state is checked if that changes.
    Side,
    /// It was stored before.
    Known,
}

/// How the writer behaves.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// A reorganisation that needs more bytes than this goes in several commits.
    pub commit_memory: usize,
    /// Once set, the writer stops at its next commit.
    pub stop: Arc<AtomicBool>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { commit_memory: 32 << 20, stop: Arc::default() }
    }
}

/// A change of tip that is on disk.
pub(crate) struct ChainUpdate {
    /// The chain after it.
    pub(crate) snapshot: Snapshot,
    pub(crate) old_tip: Entry,
    /// The lowest height at which the best chain changed branch, if it did.
    pub(crate) fork_height: Option<u64>,
    /// The senders in blocks that extended the tip.
    pub(crate) senders: Vec<Address>,
    /// The ids of their transactions.
    pub(crate) confirmed: Vec<Hash>,
}

/// What must keep in step with the tip.
pub(crate) trait Follower {
    /// Runs before readers can see the update.
    fn prepare(&mut self, update: &ChainUpdate) -> Result<(), StoreError>;

    /// Runs once they can.
    fn take(&mut self, update: ChainUpdate) -> Result<(), StoreError>;
}

/// The best chain, and the branches beside it.
pub(crate) struct Ledger {
    params: Arc<Params>,
    writer: Mutex<Writer>,
    stop: Arc<AtomicBool>,
    written: watch::Sender<Snapshot>,
    /// The same as `written`, except while a valid new tip is on its way to disk.
    latest: watch::Sender<Snapshot>,
    proofs: Proofs,
    invalid: Mutex<LruCache<Hash, RuleError>>,
    failure: watch::Sender<Option<StoreError>>,
    /// A tip that the disk had confirmed in an earlier run.
    pub(crate) last_receipt: Option<Receipt>,
    pub(crate) disk: Gauge,
    /// How often another database has taken the place of the live one.
    generation: AtomicU64,
    reorganisations: AtomicU64,
}

impl Ledger {
    /// Takes over a database, and finishes the reorganisation that it was left in, if any.
    pub(crate) fn open(
        params: Arc<Params>,
        store: Store,
        tuning: Tuning,
    ) -> Result<Self, ChainError> {
        let stop = tuning.stop.clone();
        let writer = Writer { params: params.clone(), store, tuning };
        writer.resume()?;
        let snapshot = Snapshot::new(writer.store.view()?);
        let ledger = Self {
            written: watch::Sender::new(snapshot.clone()),
            latest: watch::Sender::new(snapshot.clone()),
            last_receipt: writer.store.last_receipt(),
            disk: writer.store.gauge(),
            generation: AtomicU64::new(0),
            reorganisations: AtomicU64::new(0),
            writer: Mutex::new(writer),
            stop,
            proofs: Proofs::new(params.clone()),
            params,
            invalid: Mutex::new(LruCache::new(REMEMBERED_INVALID)),
            failure: watch::Sender::new(None),
        };
        ledger.proofs.pin(&ledger.tip_branch(&snapshot)?);
        Ok(ledger)
    }

    pub(crate) fn params(&self) -> &Arc<Params> {
        &self.params
    }

    /// The chain as it is on disk.
    pub(crate) fn written(&self) -> Snapshot {
        self.written.borrow().clone()
    }

    /// The chain to mine on and to serve to peers. Its tip has passed every rule, but may not be
    /// on disk yet. It has no history and no audit.
    pub(crate) fn latest(&self) -> Snapshot {
        self.latest.borrow().clone()
    }

    pub(crate) fn follow_written(&self) -> watch::Receiver<Snapshot> {
        self.written.subscribe()
    }

    /// It changes when a tip is valid, and again when that is written.
    pub(crate) fn follow_latest(&self) -> watch::Receiver<Snapshot> {
        self.latest.subscribe()
    }

    /// Hands consecutive blocks to the writer, and says where the last went. At a block that
    /// breaks a rule, those before it stay.
    ///
    /// If the last is the new tip, `on_valid` runs before its write. Each step of `follower` holds up the writer.
    pub(crate) fn connect(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
        on_valid: Option<impl FnOnce()>,
        follower: &mut impl Follower,
    ) -> Result<Placement, ChainError> {
        let writer = self.writer.lock();
        if self.stop.load(Ordering::Relaxed) {
            return Err(ChainError::Stopping);
        }
        let before_commit = |view: &View| {
            if let Some(on_valid) = on_valid {
                self.latest.send_replace(Snapshot::new(view.clone()));
                on_valid();
            }
        };
        let published = writer.connect(blocks, durability, before_commit).and_then(|outcome| {
            let result = outcome.result.clone();
            self.publish(Snapshot::new(writer.store.view()?), outcome, follower)?;
            Ok(result)
        });
        // After a side block, and after a write that failed.
        let written = self.written();
        self.latest
            .send_if_modified(|latest| !std::mem::replace(latest, written.clone()).is(&written));
        self.stop_on_failure(published)?.map_err(|(hash, error)| {
            self.remember(hash, &error);
            error.into()
        })
    }

    fn publish(
        &self,
        snapshot: Snapshot,
        outcome: Outcome,
        follower: &mut impl Follower,
    ) -> Result<(), StoreError> {
        let old_tip = *self.written().tip();
        if *snapshot.tip() == old_tip {
            self.written.send_replace(snapshot);
            return Ok(());
        }
        self.proofs.pin(&self.tip_branch(&snapshot)?);
        let Outcome { fork_height, senders, confirmed, .. } = outcome;
        let update = ChainUpdate { snapshot, old_tip, fork_height, senders, confirmed };
        follower.prepare(&update)?;
        self.latest.send_replace(update.snapshot.clone());
        self.written.send_replace(update.snapshot.clone());
        if update.fork_height.is_some() {
            self.reorganisations.fetch_add(1, Ordering::Release);
        }
        follower.take(update)
    }

    fn remember(&self, hash: Hash, error: &RuleError) {
        if error.fault() == Fault::Block {
            self.invalid.lock().insert(hash, error.clone());
        }
    }

    pub(crate) fn tip_branch(&self, snapshot: &View) -> Result<Branch, StoreError> {
        let branch = Branch::at(&self.params, snapshot, &snapshot.tip().hash)?;
        branch.ok_or_else(|| StoreError::Damaged("an ancestor of the tip is missing".into()))
    }

    /// Passes a result on. If it is a failure of the database, the node stops.
    pub(crate) fn stop_on_failure<T>(
        &self,
        result: Result<T, impl Into<ChainError>>,
    ) -> Result<T, ChainError> {
        let result = result.map_err(Into::into);
        if let Err(ChainError::Store(error)) = &result {
            self.failure.send_modify(|first| *first = first.take().or(Some(error.clone())));
            self.stop.store(true, Ordering::Relaxed);
        }
        result
    }

    /// Waits for the first failure of the database.
    pub(crate) async fn failure(&self) -> StoreError {
        let mut failures = self.failure.subscribe();
        let first = failures.wait_for(Option::is_some).await.ok().and_then(|first| first.clone());
        first.expect("the sender lives as long as the chain")
    }

    /// Durably commits a change that leaves the blocks as they are. It works after a halt too.
    pub(crate) fn amend(
        &self,
        change: impl FnOnce(&mut Edit) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let store = &self.writer.lock().store;
        let mut edit = store.edit()?;
        change(&mut edit)?;
        store.commit(edit, Durability::Synced)
    }

    /// How often the best chain has changed branch. It rises once readers can see the change.
    pub(crate) fn reorganisations(&self) -> u64 {
        self.reorganisations.load(Ordering::Acquire)
    }

    /// Waits for the writer. No block is taken afterwards.
    pub(crate) fn halt(&self) {
        self.stop.store(true, Ordering::Relaxed);
        drop(self.writer.lock());
    }

    /// Halts, and makes all that was written durable.
    pub(crate) fn close(&self) -> Result<(), StoreError> {
        self.halt();
        self.writer.lock().store.close()
    }
}
