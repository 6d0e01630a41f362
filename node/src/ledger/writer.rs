//! The only writer: fork choice and reorganisations.
//!
//! A block outranks the tip if its chain has more of the pins, or as many and more work. Between two
//! calls, every stored block's parent is stored, and no stored block that may be valid and that the
//! pins allow outranks the tip. So only the block at hand can become the tip, and if its branch
//! proves invalid, the old tip is still the best. A parent whose state pruning has put out of reach
//! counts as unknown.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use zpu_consensus::{
    Address, ChainIndex, Entry, Fit, Hash, Params, Pins, RuleError, Transaction, VerifiedBlock,
};
use zpu_storage::{Durability, Edit, Reorganisation, Store, StoreError, View};

use super::{choice::better_tip, error::ChainError, lineage::Lineages, snapshot::Snapshot};

/// Where a block went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// It is the new tip.
    Tip,
    /// It is stored on a branch that is not the best. Its state is checked if that changes.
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
    pins: Arc<Pins>,
    /// The fit of the last block that was judged, so that a long branch is not read for each of its
    /// blocks.
    last_fit: Option<(Hash, Fit)>,
    /// Whether [`Writer::choose`] has run. Until then the tip is the choice of an earlier run.
    pub(super) has_chosen: bool,
}

/// Whether blocks are known to be on the way to the pins that the best chain lacks. Others do not
/// take the tip from its branch by their work alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Course {
    ToPins,
    Unknown,
}

/// What is to be done with a block.
enum Verdict {
    Refuse(RuleError),
    Known,
    ExtendTip,
    StoreAside,
    ChangeBranch,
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

impl Connected {
    fn new() -> Self {
        Self {
            result: Ok(Placement::Known),
            fork_height: None,
            senders: Vec::new(),
            confirmed: Vec::new(),
        }
    }

    fn note_fork(&mut self, height: u64) {
        self.fork_height = Some(height.min(self.fork_height.unwrap_or(u64::MAX)));
    }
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
    /// It has no pins yet.
    pub(super) fn new(params: Arc<Params>, store: Store, tuning: Tuning) -> Self {
        Self { params, store, tuning, pins: Arc::default(), last_fit: None, has_chosen: false }
    }

    /// The last commit.
    pub(super) fn snapshot(&self) -> Result<Snapshot, StoreError> {
        Snapshot::new(self.store.view()?, self.pins.clone())
    }

    /// [`Writer::choose`] must follow, unless the tip is known to be the best under these too.
    pub(super) fn set_pins(&mut self, pins: Arc<Pins>) {
        self.pins = pins;
        self.last_fit = None;
    }

    /// If the last block becomes the tip, `before_commit` sees the chain with it.
    pub(super) fn connect(
        &mut self,
        blocks: &[VerifiedBlock],
        course: Course,
        durability: Durability,
        before_commit: impl FnOnce(&View, &Arc<Pins>) -> Result<(), StoreError>,
    ) -> Result<Connected, ChainError> {
        let mut outcome = Connected::new();
        let mut edit = self.store.edit()?;
        let mut changed = false;
        for block in blocks {
            let entry = block.entry();
            let result = match self.judge(&edit, entry, course)? {
                Verdict::Refuse(error) => Err(error),
                Verdict::Known => Ok(Placement::Known),
                Verdict::ExtendTip => {
                    let transactions = block.transactions();
                    edit.apply(&self.params, entry, transactions, block.ids())?.map(|()| {
                        edit.store(block);
                        outcome.senders.extend(transactions.iter().map(|payment| payment.from));
                        outcome.confirmed.extend(block.ids());
                        Placement::Tip
                    })
                }
                Verdict::StoreAside => {
                    edit.store(block);
                    edit.add_branch_end(entry);
                    Ok(Placement::Side)
                }
                Verdict::ChangeBranch => {
                    let record = Reorganisation { from: edit.tip().hash, to: entry.hash };
                    self.store.commit(edit, Durability::Lazy)?;
                    edit = self.store.edit()?;
                    edit.store(block);
                    edit.add_branch_end(entry);
                    let switched = self.reorganise(edit, record)?;
                    edit = self.store.edit()?;
                    match switched {
                        Switch::Done { fork_height } => {
                            outcome.note_fork(fork_height);
                            Ok(Placement::Tip)
                        }
                        Switch::Refused(error) => Err(error),
                    }
                }
            };
            changed |= matches!(result, Ok(Placement::Tip | Placement::Side));
            outcome.result = result.map_err(|error| (entry.hash, error));
            if outcome.result.is_err() {
                break;
            }
        }
        if outcome.result == Ok(Placement::Tip) {
            before_commit(&edit, &self.pins)?;
        }
        if changed {
            self.store.commit(edit, durability)?;
        }
        Ok(outcome)
    }

    fn judge(&mut self, view: &View, entry: &Entry, course: Course) -> Result<Verdict, StoreError> {
        let parent = entry.header.parent;
        let unknown_parent = Verdict::Refuse(RuleError::UnknownParent { parent });
        let extends_tip = parent == view.tip().hash;
        if let Some(error) = view.invalidity(&entry.hash)? {
            return Ok(Verdict::Refuse(error));
        }
        if !extends_tip {
            if let Some(error) = view.invalidity(&parent)? {
                return Ok(Verdict::Refuse(error));
            }
            if view.entry(&entry.hash)?.is_some() {
                return Ok(Verdict::Known);
            }
            if view.entry(&parent)?.is_none() || view.is_pruned(entry) {
                return Ok(unknown_parent);
            }
        }
        let fit = self.fit_of(view, entry)?;
        Ok(if let Some(error) = fit.refusal() {
            Verdict::Refuse(error)
        } else if extends_tip {
            Verdict::ExtendTip
        } else if !self.outranks_tip(view, entry, &fit, course)? {
            Verdict::StoreAside
        } else if view.can_change_to(&view.stored(&parent)?)? {
            Verdict::ChangeBranch
        } else {
            unknown_parent
        })
    }

    /// The fit of the chain up to a block whose parent is stored.
    fn fit_of(&mut self, view: &View, entry: &Entry) -> Result<Fit, StoreError> {
        if self.pins.is_empty() {
            return Ok(Fit::default());
        }
        let parent = entry.header.parent;
        let parents_fit = match self.last_fit {
            Some((hash, fit)) if hash == parent => fit,
            _ => Lineages::new(self.pins.clone()).of(view, &view.stored(&parent)?)?.fit,
        };
        let fit = parents_fit.followed_by(self.pins.fit_of_block(entry));
        self.last_fit = Some((entry.hash, fit));
        Ok(fit)
    }

    fn outranks_tip(
        &self,
        view: &View,
        entry: &Entry,
        fit: &Fit,
        course: Course,
    ) -> Result<bool, StoreError> {
        let tips_fit = self.pins.fit_of_best(view, view.tip().height())?;
        if fit.reached != tips_fit.reached {
            return Ok(fit.reached > tips_fit.reached);
        }
        let does_work_count = self.pins.are_met_by(fit) || course == Course::ToPins;
        Ok(does_work_count && entry.outweighs(view.tip()))
    }

    /// Moves to the best of all stored blocks. Each branch that proves invalid is marked, so the
    /// next choice is another.
    pub(super) fn choose(&mut self) -> Result<Connected, ChainError> {
        let mut outcome = Connected::new();
        while let edit = self.store.edit()?
            && let Some(better) = better_tip(&edit, &self.pins)?
        {
            let record = Reorganisation { from: edit.tip().hash, to: better.hash };
            match self.reorganise(edit, record)? {
                Switch::Done { fork_height } => outcome.note_fork(fork_height),
                Switch::Refused(error) => {
                    tracing::warn!(code = %error.code(), "the branch to {} is invalid: {error}", better.hash);
                }
            }
        }
        self.has_chosen = true;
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
        let old_tip = edit.stored(&record.from)?;
        let (mut edit, switch) = match self.walk(edit, record, &record.to)? {
            Ok(Walk { mut edit, fork_height }) => {
                edit.add_abandoned(&record.from);
                let new_tip = *edit.tip();
                edit.remove_branch_end(&new_tip);
                if !edit.is_best(&old_tip)? {
                    edit.add_branch_end(&old_tip);
                }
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
        // A synced commit renews the receipt. One for more work would say that the disk lost blocks.
        let is_lighter = old_tip.outweighs(edit.tip());
        self.store.commit(edit, if is_lighter { Durability::Synced } else { Durability::Lazy })?;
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
