//! What the node's own workers have earned since it started.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use zpu_consensus::{Block, ChainIndex, Hash, Params};

use crate::ledger::Snapshot;

/// The worker pool lists this many found blocks. An older one counts as it stood when it dropped out.
pub(super) const RECENT: usize = 256;

/// A found block, and what it paid in reward and fees.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Paid {
    pub(crate) height: u64,
    pub(crate) hash: Hash,
    pub(crate) amount: u64,
}

/// The earnings as of one tip.
pub(crate) struct Earned {
    pub(crate) since_ms: u64,
    /// From the blocks that are on the best chain.
    pub(crate) total: u128,
    /// Newest first, orphans included.
    pub(crate) recent: Vec<Paid>,
}

pub(crate) struct Earnings {
    since_ms: u64,
    older: u128,
    recent: VecDeque<Paid>,
}

impl Paid {
    /// What a block pays while it is on the best chain.
    pub(crate) fn of(params: &Params, block: &Block) -> Self {
        let fees = block.transactions.iter().map(|transaction| transaction.fee);
        let amount = fees.fold(params.reward(block.header.height), u64::saturating_add);
        Self { height: block.header.height, hash: block.header.hash(), amount }
    }

    pub(super) fn is_kept(&self, snapshot: &Snapshot) -> bool {
        snapshot.best_hash(self.height) == Ok(Some(self.hash))
    }

    fn kept(&self, snapshot: &Snapshot) -> u128 {
        if self.is_kept(snapshot) { self.amount.into() } else { 0 }
    }
}

impl Earnings {
    pub(crate) fn new(since_ms: u64) -> Self {
        Self { since_ms, older: 0, recent: VecDeque::new() }
    }

    pub(crate) fn add(&mut self, snapshot: &Snapshot, paid: Paid) {
        self.recent.push_front(paid);
        if self.recent.len() > RECENT {
            self.older += self.recent.pop_back().map_or(0, |oldest| oldest.kept(snapshot));
        }
    }

    pub(crate) fn as_of(&self, snapshot: &Snapshot) -> Earned {
        let total = self.older + self.recent.iter().map(|paid| paid.kept(snapshot)).sum::<u128>();
        Earned { since_ms: self.since_ms, total, recent: self.recent.iter().copied().collect() }
    }
}
