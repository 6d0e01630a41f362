//! The only writer: fork choice and reorganisations.
//!
//! Between two calls, every stored block's parent is stored, and no stored block that may be
//! valid outweighs the tip. So only the block at hand can become the tip, and if its branch
//! proves invalid, the old tip is still the heaviest valid block. A parent whose state pruning has
//! put out of reach counts as unknown.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use zpu_consensus::{Address, ChainIndex, Hash, Params, RuleError, Transaction, VerifiedBlock};
use zpu_storage::{Durability, Edit, Reorganisation, Store, StoreError, View};

use super::error::ChainError;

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

pub(super) struct Writer {
    pub(super) params: Arc<Params>,
    pub(super) store: Store,
    pub(super) tuning: Tuning,
}

/// What a call of [`Writer::connect`] did.
pub(super) struct Connected {
    /// Where the last block went, or the first that was refused.
    pub(super) result: Result<Placement, (Hash, RuleError)>,
    /// The lowest height at which the best chain changed branch.
    pub(super) fork_height: Option<u64>,
    /// The senders in blocks that extended the tip.
    pub(super) senders: Vec<Address>,
    /// The ids of their transactions.
    pub(super) confirmed: Vec<Hash>,
}

/// A way from one tip to another, not committed to its end.
struct Walk {
    edit: Edit,
    fork_height: u64,
}

/// How an attempt to change branch ended.
enum Switch {
    Done {
        fork_height: u64,
    },
    /// The new branch breaks this rule, and the old tip is the tip again.
    Refused(RuleError),
}

/// A block of a branch that broke a rule, with its descendants on that branch.
struct Invalid {
    error: RuleError,
    blocks: Vec<Hash>,
}

impl Writer {
    /// If the last block becomes the tip, `before_commit` sees the chain with it.
    pub(super) fn connect(
        &self,
        blocks: &[VerifiedBlock],
        durability: Durability,
        before_commit: impl FnOnce(&View),
    ) -> Result<Connected, ChainError> {
        let mut outcome = Connected {
            result: Ok(Placement::Known),
            fork_height: None,
            senders: Vec::new(),
            confirmed: Vec::new(),
        };
        let mut edit = self.store.edit()?;
        let mut changed = false;
        for block in blocks {
            let entry = block.entry();
            let parent = block.entry().header.parent;
            let result = if parent == edit.tip().hash && edit.invalidity(&entry.hash)?.is_none() {
                let applied = edit.apply(&self.params, entry, block.transactions(), block.ids())?;
                applied.map(|()| {
                    edit.store(block);
                    outcome
                        .senders
                        .extend(block.transactions().iter().map(|transaction| transaction.from));
                    outcome.confirmed.extend(block.ids());
                    Placement::Tip
                })
            } else if let Some(error) = edit.invalidity(&entry.hash)?.or(edit.invalidity(&parent)?)
            {
                Err(error)
            } else if edit.entry(&entry.hash)?.is_some() {
                Ok(Placement::Known)
            } else if edit.entry(&parent)?.is_none()
                || edit.is_pruned(entry)
                || (entry.outweighs(edit.tip()) && !edit.can_change_to(&edit.stored(&parent)?)?)
            {
                Err(RuleError::UnknownParent { parent })
            } else if !entry.outweighs(edit.tip()) {
                edit.store(block);
                Ok(Placement::Side)
            } else {
                let record = Reorganisation { from: edit.tip().hash, to: entry.hash };
                self.store.commit(edit, Durability::Lazy)?;
                edit = self.store.edit()?;
                edit.store(block);
                let switched = self.reorganise(edit, record)?;
                edit = self.store.edit()?;
                match switched {
                    Switch::Done { fork_height } => {
                        outcome.fork_height =
                            Some(fork_height.min(outcome.fork_height.unwrap_or(u64::MAX)));
                        Ok(Placement::Tip)
                    }
                    Switch::Refused(error) => Err(error),
                }
            };
            changed |= matches!(result, Ok(Placement::Tip | Placement::Side));
            outcome.result = result.map_err(|error| (entry.hash, error));
            if outcome.result.is_err() {
                break;
            }
        }
        if outcome.result == Ok(Placement::Tip) {
            before_commit(&edit);
        }
        if changed {
            self.store.commit(edit, durability)?;
        }
        Ok(outcome)
    }

    /// Finishes the reorganisation that the last run did not.
    pub(super) fn resume(&self) -> Result<(), ChainError> {
        let edit = self.store.edit()?;
        if let Some(record) = edit.reorganisation()? {
            tracing::info!(to = %record.to, "resuming an unfinished change of branch");
            if let Switch::Refused(error) = self.reorganise(edit, record)? {
                tracing::warn!(code = %error.code(), "the branch is invalid: {error}");
            }
        }
        Ok(())
    }

    /// Moves to `record.to`, or, if that proves invalid, back to `record.from`.
    fn reorganise(&self, edit: Edit, record: Reorganisation) -> Result<Switch, ChainError> {
        let (mut edit, switch) = match self.walk(edit, record, &record.to)? {
            Ok(Walk { mut edit, fork_height }) => {
                edit.add_abandoned(&record.from);
                (edit, Switch::Done { fork_height })
            }
            Err(Invalid { error, blocks }) => {
                // The overlay is gone. If no step was committed, there is no way back to go.
                let mut edit = self.store.edit()?;
                for hash in &blocks {
                    if edit.entry(hash)?.is_some() {
                        edit.mark_invalid(hash, &error);
                    }
                }
                let damaged = |invalid: Invalid| {
                    StoreError::Damaged(format!("the old branch fails: {}", invalid.error))
                };
                let way_back = self.walk(edit, record, &record.from)?.map_err(damaged)?;
                (way_back.edit, Switch::Refused(error))
            }
        };
        edit.set_reorganisation(None);
        self.store.commit(edit, Durability::Lazy)?;
        Ok(switch)
    }

    fn walk(
        &self,
        mut edit: Edit,
        record: Reorganisation,
        target: &Hash,
    ) -> Result<Result<Walk, Invalid>, ChainError> {
        // From the target down to the fork.
        let mut path = Vec::new();
        let mut fork = edit.stored(target)?;
        while !edit.is_best(&fork)? {
            if let Some(error) = edit.invalidity(&fork.hash)? {
                return Ok(Err(Invalid { error, blocks: path }));
            }
            path.push(fork.hash);
            fork = edit.stored(&fork.header.parent)?;
        }
        while edit.tip().hash != fork.hash {
            edit.revert()?;
            edit = self.step(edit, record)?;
        }
        while let Some(hash) = path.last() {
            let entry = edit.stored(hash)?;
            let transactions = edit.block(&entry)?.transactions;
            let ids = Transaction::ids(&transactions);
            if let Err(error) = edit.apply(&self.params, &entry, &transactions, &ids)? {
                return Ok(Err(Invalid { error, blocks: path }));
            }
            path.pop();
            edit = self.step(edit, record)?;
        }
        Ok(Ok(Walk { edit, fork_height: fork.height() }))
    }

    /// Commits a reorganisation's progress if it has grown large. Readers do not see it.
    fn step(&self, mut edit: Edit, record: Reorganisation) -> Result<Edit, ChainError> {
        let stopping = self.tuning.stop.load(Ordering::Relaxed);
        if edit.memory() <= self.tuning.commit_memory && !stopping {
            return Ok(edit);
        }
        edit.set_reorganisation(Some(record));
        self.store.commit(edit, Durability::Lazy)?;
        if stopping { Err(ChainError::Stopping) } else { Ok(self.store.edit()?) }
    }
}
