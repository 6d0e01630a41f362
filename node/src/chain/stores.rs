//! What snapshots and pruning need of a chain: its database, and the proofs of old headers.

use zpu_consensus::{Hash, Linked, Proven, RuleError};
use zpu_storage::{OldDatabase, Reclaimer, Store, StoreError, View};

use super::{following::Following, reverted, state::Chain};
use crate::ledger::ChainError;

impl Chain {
    /// Lends the database, and holds up the writer meanwhile.
    pub(crate) fn with_store<T>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, StoreError>,
    ) -> Result<T, ChainError> {
        self.ledger.with_store(work)
    }

    pub(crate) fn into_store(self) -> Store {
        self.ledger.into_store()
    }

    /// Deletes what belongs to the blocks before the latest `kept`.
    pub(crate) fn prune(&self, kept: u64) -> Result<Reclaimer, ChainError> {
        let reclaimer = self.ledger.prune(kept)?;
        self.mempool.refresh(self.snapshot());
        Ok(reclaimer)
    }

    /// Puts the spare in the place of the live database, if `is_ready` says so while the writer waits.
    pub(crate) fn replace_store(
        &self,
        spare: &mut Store,
        old_database: OldDatabase,
        is_ready: impl FnOnce(&View, &Store) -> Result<bool, StoreError>,
    ) -> Result<bool, ChainError> {
        // The old database's records of abandoned branches go with it.
        self.wait_restored();
        self.save_mempool();
        let mut following = Following::new(self);
        let prepare = |old: &View, new: &Store| {
            if !is_ready(old, new)? {
                return Ok(false);
            }
            reverted::record_stranded(old, new)?;
            Ok(true)
        };
        let is_replaced =
            self.ledger.replace_store(spare, old_database, prepare, &mut following)?;
        following.finish(&spare.view()?)?;
        if is_replaced {
            self.restored.lock().has_stranded = true;
            // A branch that was out of reach may be within it.
            self.choose_again()?;
        }
        Ok(is_replaced)
    }

    /// It changes just before another database takes the place of the live one.
    pub(crate) fn generation(&self) -> u64 {
        self.ledger.generation()
    }

    /// How often the best chain has changed branch. It rises once readers can see the change.
    pub(crate) fn reorganisations(&self) -> u64 {
        self.ledger.reorganisations()
    }

    /// Appends the headers to `proven`, up to the first bad proof.
    pub(crate) fn prove(
        &self,
        headers: &[Linked],
        proven: &mut Vec<Proven>,
    ) -> Result<(), RuleError> {
        self.ledger.prove(headers, proven)
    }

    /// Remembers this many more proofs than usual.
    pub(crate) fn remember_more_proofs(&self, count: usize) {
        self.ledger.remember_more_proofs(count);
    }

    /// A block that has broken a rule here, and is on another database's best chain.
    pub(crate) fn refuted_block_of(
        &self,
        other: &View,
    ) -> Result<Option<(Hash, RuleError)>, StoreError> {
        self.ledger.refuted_block_of(other)
    }
}
