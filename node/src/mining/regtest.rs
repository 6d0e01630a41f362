//! Blocks on demand, for a chain on which any nonce wins. Every method blocks.

use zpu_consensus::{Address, Block, Changes, Draft, Header};
use zpu_storage::{Store, StoreError};

use super::{source::WorkSource, templates::Contents};
use crate::{clock, ledger::ChainError};

impl WorkSource {
    /// Mines blocks with all that is pending.
    pub(crate) fn mine_now(&self, count: u64, miner: Address) -> Result<(), ChainError> {
        let mut left = count;
        while left > 0 {
            self.chain.wait_restored();
            let work = self.issue(miner, Contents::Whole)?;
            // A peer's block may come in between.
            if self.solve(work.id, fastrand::u64(..), |_, _| {})?.is_some() {
                left -= 1;
            }
        }
        Ok(())
    }

    /// Replaces the latest `depth` blocks with `depth + 1` empty ones. None of them may be pruned.
    pub(crate) fn replace_blocks(&self, depth: u64, miner: Address) -> Result<(), ChainError> {
        let params = self.chain.params();
        // This edit only computes the state roots, and is never committed. The blocks are submitted
        // like any others.
        let mut state = self.chain.with_store(Store::edit)?;
        for _ in 0..depth {
            state.revert()?;
        }
        let mut branch = self.chain.tip_branch(&state)?;
        for _ in 0..=depth {
            let tip = *state.tip();
            let now_ms = clock::unix_ms();
            let unchanged = Changes::load(&[], None, |_| Ok::<_, StoreError>(Vec::new()))?;
            let draft = Draft::new(&tip, state.accumulator()?, unchanged, &[])?;
            let timestamp_ms = now_ms.max(tip.header.timestamp_ms + 1);
            let unsealed = draft.pay(params, miner, state.account(&miner)?, timestamp_ms)?;
            let header = Header { nonce: fastrand::u64(..), ..unsealed.header };
            let entry = branch.extend(params, &header, now_ms)?;
            state.apply(params, &entry, &[], &[])??;
            self.submitter.submit_block(Block { header, transactions: Vec::new() })?;
        }
        Ok(())
    }
}
