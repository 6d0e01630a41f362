//! Keeps the mempool and the listeners in step with the ledger's tip.

use zpu_storage::{StoreError, View};

use super::{
    reverted::BranchChange,
    state::{Chain, Notice},
};
use crate::{
    ledger::{ChainError, ChainUpdate, Follower},
    mempool::Restoration,
};

/// Passes one update on to the mempool and to listeners.
pub(super) struct Following<'a> {
    chain: &'a Chain,
    abandoned: Option<Abandoned<'a>>,
}

/// A branch that has left the best chain.
struct Abandoned<'a> {
    change: BranchChange,
    restoration: Restoration<'a>,
}

impl<'a> Following<'a> {
    pub(super) fn new(chain: &'a Chain) -> Self {
        Self { chain, abandoned: None }
    }

    /// Reverted signatures are checked again, and the writer does not wait for that.
    /// `source` holds the old branch.
    pub(super) fn finish(self, source: &View) -> Result<(), ChainError> {
        let Some(Abandoned { change, restoration }) = self.abandoned else {
            return Ok(());
        };
        self.chain.ledger.stop_on_failure(self.chain.finish_reorganisation(
            source,
            &change,
            &restoration,
        ))
    }
}

impl Follower for Following<'_> {
    fn prepare(&mut self, update: &ChainUpdate) -> Result<(), StoreError> {
        let old_tip = update.old_tip;
        if let Some(fork_height) = update.fork_height.filter(|&height| height < old_tip.height()) {
            let fork = update.snapshot.best_entry(fork_height)?;
            let change = BranchChange { fork, old_tip, new_tip: *update.snapshot.tip() };
            let restoration = self.chain.mempool.begin_restoration(old_tip.hash);
            self.abandoned = Some(Abandoned { change, restoration });
        }
        self.chain.mempool.follow(update)
    }

    fn take(&mut self, update: ChainUpdate) -> Result<(), StoreError> {
        let notices = &self.chain.notices;
        let old_tip = update.old_tip;
        let tip = *update.snapshot.tip();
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
