//! Keeps a chain to its latest blocks.

use crate::{chain::Chain, ledger::ChainError};

/// The indexes are rewritten each time that this share of the kept blocks has been pruned. So they
/// hold a quarter more than they need at most.
const RECLAIM_SHARE: u64 = 4;

/// Prunes one chain.
pub struct Pruner {
    kept: u64,
    /// The earliest body when space was last given back.
    reclaimed: u64,
}

impl Pruner {
    /// It keeps this many blocks.
    pub fn new(kept: u64) -> Self {
        Self { kept, reclaimed: 0 }
    }

    /// Prunes what has become old. Now and then that takes long, but it holds up the writer only briefly.
    pub fn run(&mut self, chain: &Chain) -> Result<(), ChainError> {
        let snapshot = chain.snapshot();
        let earliest = (snapshot.tip().height() + 1).saturating_sub(self.kept);
        if earliest <= snapshot.earliest_body().max(1) {
            return Ok(());
        }
        drop(snapshot);
        let reclaimer = chain.prune(self.kept)?;

        if earliest >= self.reclaimed + self.kept / RECLAIM_SHARE {
            self.reclaimed = earliest;
            reclaimer.reclaim();
        }
        Ok(())
    }
}
