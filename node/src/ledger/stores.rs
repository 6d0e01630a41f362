//! Pruning the ledger's database, and putting another in its place.

use std::sync::atomic::Ordering;

use zpu_consensus::{ChainIndex, Hash, RuleError};
use zpu_storage::{OldDatabase, Reclaimer, Store, StoreError, View};

use super::{ChainError, ChainUpdate, Follower, Ledger, Snapshot};

impl Ledger {
    /// Lends the database, and holds up the writer meanwhile.
    pub(crate) fn with_store<T>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, StoreError>,
    ) -> Result<T, ChainError> {
        let writer = self.writer.lock();
        self.check_running()?;
        self.stop_on_failure(work(&writer.store))
    }

    pub(crate) fn into_store(self) -> Store {
        self.writer.into_inner().store
    }

    /// Deletes what belongs to the blocks before the latest `kept`.
    pub(crate) fn prune(&self, kept: u64) -> Result<Reclaimer, ChainError> {
        self.with_store(|store| {
            let first_kept = (self.written().tip().height() + 1).saturating_sub(kept);
            let reclaimer = store.prune(first_kept)?;
            self.show(Snapshot::new(store.view()?, self.written().pins().clone())?);
            Ok(reclaimer)
        })
    }

    /// Promotes the spare, if `is_ready` says so while the writer waits. The old database is then
    /// left in `spare`.
    pub(crate) fn replace_store(
        &self,
        spare: &mut Store,
        old_database: OldDatabase,
        is_ready: impl FnOnce(&View, &Store) -> Result<bool, StoreError>,
        follower: &mut impl Follower,
    ) -> Result<bool, ChainError> {
        let store = &mut self.writer.lock().store;
        let old = self.written();
        self.check_running()?;
        if !is_ready(&old, spare)? {
            return Ok(false);
        }
        store.promote(spare, old_database)?;
        let snapshot = Snapshot::new(store.view()?, old.pins().clone())?;
        self.proofs.keep_weights_after(&self.tip_branch(&snapshot)?);
        let fork_height = Some(last_common_height(&old, &snapshot)?);
        let update = ChainUpdate {
            snapshot,
            old_tip: *old.tip(),
            fork_height,
            senders: Vec::new(),
            confirmed: Vec::new(),
        };
        follower.prepare(&update)?;
        self.generation.fetch_add(1, Ordering::Relaxed);
        self.show(update.snapshot.clone());
        follower.take(update)?;
        Ok(true)
    }

    /// It changes just before another database shows.
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    /// A block that has broken a rule here, and is on another database's best chain.
    pub(crate) fn refuted_block_of(
        &self,
        other: &View,
    ) -> Result<Option<(Hash, RuleError)>, StoreError> {
        for (hash, error) in self.invalid.lock().iter() {
            if let Some(entry) = other.entry(hash)?
                && other.is_best(&entry)?
            {
                return Ok(Some((*hash, error.clone())));
            }
        }
        Ok(None)
    }
}

/// The highest height at which two best chains have the same block, found by bisection.
fn last_common_height(one: &View, other: &View) -> Result<u64, StoreError> {
    let mut common = 0;
    let mut apart = one.tip().height().min(other.tip().height()) + 1;
    while apart - common > 1 {
        let middle = common.midpoint(apart);
        if one.best_hash(middle)? == other.best_hash(middle)? {
            common = middle;
        } else {
            apart = middle;
        }
    }
    Ok(common)
}
