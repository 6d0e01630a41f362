//! Submitted blocks from just past the future limit, kept until their time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use zpu_consensus::{Block, Hash, RuleError};

use super::Node;
use crate::{clock, ledger::ChainError, supervisor::blocking};

/// Each may hold a body of 2.5 MB.
const MAX_HELD: usize = 16;

#[derive(Default)]
pub(super) struct Held {
    hashes: Mutex<HashSet<Hash>>,
}

impl Node {
    /// Submits the block again after `wait_ms`, if it is within twice the future limit and its proof
    /// passes. Other early blocks are dropped, and sync finds them again. It blocks.
    pub(super) fn hold(self: &Arc<Self>, block: Block, wait_ms: u64) -> Result<(), ChainError> {
        let limit = u64::from(self.chain.params().max_future_ms);
        let Ok(linked) = self.chain.ledger.link(&block.header, clock::unix_ms() + limit) else {
            return Ok(());
        };
        if !self.chain.ledger.has_weights_for(&linked) || self.early.hashes.lock().len() >= MAX_HELD
        {
            return Ok(());
        }
        self.chain.ledger.prove_one(linked)?;
        if self.early.hashes.lock().insert(linked.hash) {
            zpu_p2p::sync::warn_of(&RuleError::TooEarly { wait_ms });
            let node = self.clone();
            self.supervisor.errand("early-block", async move {
                tokio::time::sleep(Duration::from_millis(wait_ms + 1)).await;
                node.early.hashes.lock().remove(&linked.hash);
                blocking(move || node.submit(block)).await.ok();
            });
        }
        Ok(())
    }
}
