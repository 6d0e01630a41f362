//! What the node's own workers have earned since it started.

use std::collections::VecDeque;

use zpu_consensus::{ChainIndex, Hash};
use zpu_storage::{HistoryItem, Position, StoreError};

use crate::ledger::Snapshot;

/// The pool lists this many found blocks. An older one counts as it stood when it dropped out.
const RECENT: usize = 256;

/// A found block, and what it paid in reward and fees.
#[derive(Clone, Copy)]
pub(crate) struct Paid {
    pub(super) height: u64,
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

pub(super) struct Earnings {
    since_ms: u64,
    older: u128,
    recent: VecDeque<Paid>,
}

impl Paid {
    /// `None` if the block has left the best chain already.
    pub(super) fn of(snapshot: &Snapshot, hash: Hash) -> Result<Option<Self>, StoreError> {
        let header = snapshot.stored(&hash)?.header;
        let reward = Position { height: header.height, index: Position::REWARD };
        Ok(match snapshot.history(&header.miner, Some(reward), 1)?.pop() {
            Some((_, block, HistoryItem::Reward(amount))) if block.hash == hash => {
                Some(Self { height: header.height, hash, amount })
            }
            _ => None,
        })
    }

    fn kept(&self, snapshot: &Snapshot) -> u128 {
        if snapshot.best_hash(self.height) == Ok(Some(self.hash)) { self.amount.into() } else { 0 }
    }
}

impl Earnings {
    pub(super) fn new(since_ms: u64) -> Self {
        Self { since_ms, older: 0, recent: VecDeque::new() }
    }

    pub(super) fn add(&mut self, snapshot: &Snapshot, paid: Paid) {
        self.recent.push_front(paid);
        if self.recent.len() > RECENT {
            self.older += self.recent.pop_back().map_or(0, |oldest| oldest.kept(snapshot));
        }
    }

    pub(super) fn as_of(&self, snapshot: &Snapshot) -> Earned {
        let total = self.older + self.recent.iter().map(|paid| paid.kept(snapshot)).sum::<u128>();
        Earned { since_ms: self.since_ms, total, recent: self.recent.iter().copied().collect() }
    }
}
