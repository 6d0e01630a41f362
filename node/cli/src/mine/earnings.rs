//! What the rig's blocks have earned in this run.

use std::collections::VecDeque;

use zpu_consensus::Hash;
use zpu_miner_gpu::{FoundBlock, FoundBlockState};

/// As many as the worker pool lists. An older block counts as it stood when it dropped out.
const RECENT: usize = 256;

struct Payout {
    hash: Hash,
    amount: u64,
    is_orphaned: bool,
}

#[derive(Default)]
pub(super) struct Earnings {
    older: u64,
    recent: VecDeque<Payout>,
    /// A node of release 0.2.0 does not say what a block has paid.
    is_incomplete: bool,
}

impl Earnings {
    pub(super) fn add(&mut self, hash: Hash, amount: Option<u64>) {
        self.is_incomplete |= amount.is_none();
        self.recent.push_back(Payout { hash, amount: amount.unwrap_or(0), is_orphaned: false });
        if self.recent.len() > RECENT
            && let Some(oldest) = self.recent.pop_front()
            && !oldest.is_orphaned
        {
            self.older = self.older.saturating_add(oldest.amount);
        }
    }

    /// The rewards and fees of the blocks that are not orphaned, if they are known.
    pub(super) fn total(&mut self, found: &[FoundBlock]) -> Option<u64> {
        let mut total = self.older;
        for payout in &mut self.recent {
            if let Some(block) = found.iter().find(|block| block.hash == payout.hash.0) {
                payout.is_orphaned = block.fate == FoundBlockState::Orphaned;
            }
            if !payout.is_orphaned {
                total = total.saturating_add(payout.amount);
            }
        }
        if self.is_incomplete { None } else { Some(total) }
    }
}
