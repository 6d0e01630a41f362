//! `db check` for a pruned database, which cannot be replayed from genesis.

use zpu_consensus::{Branch, Transaction};
use zpu_storage::{Position, View};

use super::{
    batch::{Batch, Failure},
    state::Chain,
};
use crate::ledger::ChainError;

impl Chain {
    /// Verifies what a pruned database holds: the cheap rules of every header, and the proof, the
    /// signatures and the index rows of every block that has its body. Gives what is wrong.
    pub(crate) fn check_kept(
        &self,
        view: &View,
        mut progress: impl FnMut(u64) -> Result<(), ChainError>,
    ) -> Result<Option<String>, ChainError> {
        let mut branch = Branch::genesis(self.params());
        let mut batch = Batch::default();
        for height in 1..=view.tip().height() {
            let entry = view.best_entry(height)?;
            let linked = branch.extend(self.params(), &entry.header, u64::MAX);
            let Some(linked) = linked.ok().filter(|linked| **linked == entry) else {
                return Ok(Some(format!("block {height} does not follow from its parent")));
            };
            if !view.is_pruned(&entry) {
                let body = view.block(&entry)?.transactions;
                for (id, index) in Transaction::ids(&body).iter().zip(0..) {
                    if view.position(id)? != Some(Position { height, index }) {
                        return Ok(Some(format!(
                            "the index lacks a transaction of block {height}"
                        )));
                    }
                }
                batch.push(linked, body);
            }
            if batch.is_full() || entry == *view.tip() {
                let (_, failure) = std::mem::take(&mut batch).verify(self);
                if let Some(Failure { height, error }) = failure {
                    return Ok(Some(format!("block {height} fails: {error}")));
                }

                progress(height)?;
            }
        }
        Ok(None)
    }
}
