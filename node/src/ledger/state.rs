//! The ledger itself: what readers see of it, and how blocks reach the writer.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use hashlink::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use zpu_consensus::{Branch, Fault, Hash, Params, Pins, RuleError, VerifiedBlock};
use zpu_storage::{DiskUsage, Durability, Edit, Receipt, Store, StoreError, View};

use super::{
    error::ChainError,
    proofs::Proofs,
    snapshot::Snapshot,
    update::{Announce, ChainUpdate, Follower},
    writer::{Connected, Course, Placement, Tuning, Writer},
};

/// Blocks remembered as invalid without being stored, so that a repeat costs nothing.
const REMEMBERED_INVALID: usize = 4096;

/// The best chain, and the branches beside it.
pub(crate) struct Ledger {
    pub(super) params: Arc<Params>,
    pub(super) writer: Mutex<Writer>,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) written: watch::Sender<Snapshot>,
    /// The same as `written`, except while a valid new tip is on its way to disk.
    pub(super) latest: watch::Sender<Snapshot>,
    pub(super) proofs: Proofs,
    pub(super) invalid: Mutex<LruCache<Hash, RuleError>>,
    pub(super) failure: watch::Sender<Option<StoreError>>,
    last_receipt: Mutex<Option<Receipt>>,
    pub(crate) disk: DiskUsage,
    /// How often another database has taken the place of the live one.
    pub(super) generation: AtomicU64,
    pub(super) reorganisations: AtomicU64,
}

impl Ledger {
    /// Takes over a database, and finishes the reorganisation that it was left in, if any.
    pub(crate) fn open(
        params: Arc<Params>,
        store: Store,
        tuning: Tuning,
    ) -> Result<Self, ChainError> {
        let stop = tuning.stop.clone();
        store.index_branch_ends()?;
        // The reorganisation may be to a lighter branch.
        let is_reorganising = store.view()?.reorganisation()?.is_some();
        let last_receipt = store.last_receipt().filter(|_| !is_reorganising);
        let writer = Writer::new(params.clone(), store, tuning);
        writer.resume()?;
        let snapshot = writer.snapshot()?;
        let ledger = Self {
            written: watch::Sender::new(snapshot.clone()),
            latest: watch::Sender::new(snapshot.clone()),
            last_receipt: Mutex::new(last_receipt),
            disk: writer.store.disk_usage(),
            generation: AtomicU64::new(0),
            reorganisations: AtomicU64::new(0),
            writer: Mutex::new(writer),
            stop,
            proofs: Proofs::new(params.clone()),
            params,
            invalid: Mutex::new(LruCache::new(REMEMBERED_INVALID)),
            failure: watch::Sender::new(None),
        };
        ledger.proofs.keep_weights_after(&ledger.tip_branch(&snapshot)?);
        Ok(ledger)
    }

    pub(crate) fn params(&self) -> &Arc<Params> {
        &self.params
    }

    /// A tip that the disk had confirmed in an earlier run, unless the node has since chosen a
    /// lighter chain.
    pub(crate) fn last_receipt(&self) -> Option<Receipt> {
        *self.last_receipt.lock()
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
    /// Each step of `follower` holds up the writer.
    pub(crate) fn connect(
        &self,
        blocks: &[VerifiedBlock],
        course: Course,
        durability: Durability,
        announce: Announce,
        follower: &mut impl Follower,
    ) -> Result<Placement, ChainError> {
        let mut writer = self.writer.lock();
        self.check_running()?;
        let before_commit = |view: &View, pins: &Arc<Pins>| {
            if let Announce::WhenValid(announce) = announce {
                self.latest.send_replace(Snapshot::new(view.clone(), pins.clone())?);
                announce();
            }
            Ok(())
        };
        let connected = writer.connect(blocks, course, durability, before_commit);
        let published = connected.and_then(|outcome| {
            let result = outcome.result.clone();
            self.publish(writer.snapshot()?, outcome, follower)?;
            Ok(result)
        });
        // After a write that failed.
        let written = self.written();
        self.latest.send_if_modified(|latest| {
            let is_modified = !latest.is(&written);
            *latest = written;
            is_modified
        });
        self.stop_on_failure(published)?.map_err(|(hash, error)| {
            self.remember(hash, &error);
            error.into()
        })
    }

    pub(super) fn publish(
        &self,
        snapshot: Snapshot,
        outcome: Connected,
        follower: &mut impl Follower,
    ) -> Result<(), StoreError> {
        let old_tip = *self.written().tip();
        if *snapshot.tip() == old_tip {
            self.show(snapshot);
            return Ok(());
        }
        self.proofs.keep_weights_after(&self.tip_branch(&snapshot)?);
        let Connected { fork_height, senders, confirmed, .. } = outcome;
        let update = ChainUpdate { snapshot, old_tip, fork_height, senders, confirmed };
        follower.prepare(&update)?;
        self.show(update.snapshot.clone());
        if update.fork_height.is_some() {
            self.reorganisations.fetch_add(1, Ordering::Release);
        }
        follower.take(update)
    }

    /// Shows readers a chain that is on disk.
    pub(super) fn show(&self, snapshot: Snapshot) {
        if self.written().tip().outweighs(snapshot.tip()) {
            *self.last_receipt.lock() = None;
        }
        self.latest.send_replace(snapshot.clone());
        self.written.send_replace(snapshot);
    }

    pub(super) fn check_running(&self) -> Result<(), ChainError> {
        if self.stop.load(Ordering::Relaxed) { Err(ChainError::Stopping) } else { Ok(()) }
    }

    pub(super) fn remember(&self, hash: Hash, error: &RuleError) {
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
            self.failure.send_modify(|first| {
                first.get_or_insert_with(|| error.clone());
            });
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
