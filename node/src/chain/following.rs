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

    /// Returns the payments of an abandoned branch, which `source` holds, to the mempool. Call it
    /// once the writer is free again, because their signatures are checked anew.
    pub(super) fn finish(self, source: &View) -> Result<(), ChainError> {
        let Some(Abandoned { change, restoration }) = self.abandoned else {
            return Ok(());
        };
        let finished = self.chain.finish_reorganisation(source, &change, &restoration);
        self.chain.ledger.stop_on_failure(finished)
    }
}

impl Follower for Following<'_> {
    fn prepare(&mut self, update: &ChainUpdate) -> Result<(), StoreError> {
        let old_tip = update.old_tip;
        if let Some(fork_height) = update.reverted_above() {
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
        if let Some(fork_height) = update.reverted_above() {
            let reverted = old_tip.height() - fork_height;
            let old_tip = old_tip.hash;
            let notice =
                Notice::Reorganisation { old_tip, new_tip: tip.hash, fork_height, reverted };
            notices.send(notice).ok();
        }
        let transaction_count = update.snapshot.transaction_count(&tip)?;
        notices.send(Notice::Tip { tip, transaction_count }).ok();
        Ok(())
    }
}
