//! The one way in for every block, whatever its source, and the state that results.

mod import;
mod payments;
mod proofs;
mod recent;
mod snapshot;
mod stages;
mod writer;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{broadcast, watch};
use zpu_api::{Event, Reorganised};
use zpu_consensus::{Branch, Fault, Params, RuleError, VerifiedBlock};
use zpu_storage::{Durability, Store, StoreError};

pub(crate) use self::stages::at_tip;
pub use self::{import::ImportError, snapshot::Snapshot};
use self::{
    proofs::Proofs,
    recent::Recent,
    writer::{Outcome, Writer},
};
use crate::mempool::Mempool;

/// Blocks remembered as invalid without being stored, so that a repeat costs nothing.
const REMEMBERED_INVALID: usize = 4096;
/// Events that a slow listener may fall behind by before it misses some.
const EVENT_QUEUE: usize = 4096;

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

/// The best chain, the branches beside it and the pool of transactions on top.
pub struct Chain {
    params: Arc<Params>,
    writer: Mutex<Writer>,
    stop: Arc<AtomicBool>,
    /// Changes only while `pool` is locked, so whoever holds the pool sees the state under it.
    snapshot: watch::Sender<Snapshot>,
    pool: Mutex<Mempool>,
    proofs: Proofs,
    invalid: Mutex<Recent<RuleError>>,
    events: broadcast::Sender<Event>,
    failure: watch::Sender<Option<StoreError>>,
}

impl Chain {
    /// Takes over a database, and finishes the reorganisation that it was left in, if any.
    pub fn open(params: Arc<Params>, store: Store, tuning: Tuning) -> Result<Self, ChainError> {
        let stop = tuning.stop.clone();
        let writer = Writer { params: params.clone(), store, tuning };
        writer.resume()?;
        let chain = Self {
            snapshot: watch::Sender::new(Snapshot::new(writer.store.view()?)),
            writer: Mutex::new(writer),
            stop,
            pool: Mutex::default(),
            proofs: Proofs::new(params.clone()),
            params,
            invalid: Mutex::new(Recent::new(REMEMBERED_INVALID)),
            events: broadcast::Sender::new(EVENT_QUEUE),
            failure: watch::Sender::new(None),
        };
        chain.proofs.pin(&chain.tip_branch(&chain.snapshot())?);
        Ok(chain)
    }

    /// The chain's rules.
    pub fn params(&self) -> &Arc<Params> {
        &self.params
    }

    /// The chain as it is now. Reading it never waits for the writer.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.borrow().clone()
    }

    /// Follows the snapshots.
    pub(crate) fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshot.subscribe()
    }

    /// Follows tips, reorganisations and new transactions.
    pub(crate) fn events(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    /// The pool, and the state that it stands on.
    pub(crate) fn pool(&self) -> (MutexGuard<'_, Mempool>, Snapshot) {
        (self.pool.lock(), self.snapshot())
    }

    /// Hands consecutive blocks to the writer, and says where the last went. At a block that
    /// breaks a rule, those before it stay.
    pub fn connect(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
    ) -> Result<Placement, ChainError> {
        let writer = self.writer.lock();
        if self.stop.load(Ordering::Relaxed) {
            return Err(ChainError::Stopping);
        }
        let outcome = self.watch(writer.connect(blocks, durability))?;
        let result = outcome.result.clone();
        self.watch(
            writer.store.view().and_then(|view| self.publish(Snapshot::new(view), outcome)),
        )?;
        result.map_err(|(hash, error)| {
            self.remember(hash, &error);
            error.into()
        })
    }

    fn publish(&self, snapshot: Snapshot, outcome: Outcome) -> Result<(), StoreError> {
        let (old_tip, tip) = (*self.snapshot().tip(), *snapshot.tip());
        if tip == old_tip {
            self.snapshot.send_replace(snapshot);
            return Ok(());
        }
        self.proofs.pin(&self.tip_branch(&snapshot)?);
        let fork_height = outcome.fork_height.filter(|height| *height < old_tip.height());
        {
            let mut pool = self.pool.lock();
            let senders = if outcome.fork_height.is_some() { None } else { Some(outcome.senders) };
            pool.follow(senders, |addresses| snapshot.accounts(addresses))?;
            self.snapshot.send_replace(snapshot.clone());
        }
        if let Some(fork_height) = fork_height {
            let reverted = old_tip.height() - fork_height;
            tracing::info!(
                fork_height,
                reverted,
                height = tip.height(),
                "changed to a heavier branch"
            );
            let (old_tip, new_tip) = (old_tip.hash, tip.hash);
            self.emit(|| {
                Event::Reorganisation(Reorganised { old_tip, new_tip, fork_height, reverted })
            });
        }
        let summary = snapshot.summary(&self.params, &tip)?;
        self.emit(|| Event::Tip(summary));
        self.restore(outcome.reverted.into())
    }

    fn emit(&self, event: impl FnOnce() -> Event) {
        if self.events.receiver_count() > 0 {
            self.events.send(event()).ok();
        }
    }

    fn remember(&self, hash: zpu_consensus::Hash, error: &RuleError) {
        if error.fault() == Fault::Block {
            self.invalid.lock().insert(hash, error.clone());
        }
    }

    pub(crate) fn tip_branch(&self, snapshot: &Snapshot) -> Result<Branch, StoreError> {
        let branch = Branch::at(&self.params, snapshot, &snapshot.tip().hash)?;
        branch.ok_or_else(|| StoreError::Damaged("an ancestor of the tip is missing".into()))
    }

    /// Passes a result on. If it is a failure of the database, the node stops.
    pub(crate) fn watch<T>(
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
        let first = failures.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        first.expect("the sender lives as long as the chain")
    }

    /// Waits for the writer, and makes all that it wrote durable. No block is taken afterwards.
    pub fn close(&self) -> Result<(), StoreError> {
        self.stop.store(true, Ordering::Relaxed);
        self.writer.lock().store.close()
    }
}
