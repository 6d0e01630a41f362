//! What became of transactions that left the mempool without a block.

use hashlink::LruCache;
use zpu_consensus::Hash;

/// About 4 MB.
const REMEMBERED: usize = 32_768;

/// Each message follows "transaction ID".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DropReason {
    #[error("was replaced by {0}")]
    Replaced(Hash),
    #[error("was evicted from a full pool: send it again, with a higher fee")]
    Evicted,
    #[error("was dropped, because another with its nonce was confirmed")]
    NonceUsed,
    #[error("was dropped, because its sender can no longer pay for it")]
    Unfunded,
}

impl DropReason {
    /// As the metrics name them, in the order of the variants.
    pub(crate) const NAMES: [&str; 4] = ["replaced", "evicted", "nonce_used", "unfunded"];

    fn index(self) -> usize {
        match self {
            Self::Replaced(_) => 0,
            Self::Evicted => 1,
            Self::NonceUsed => 2,
            Self::Unfunded => 3,
        }
    }
}

pub(crate) struct DropLog {
    latest: LruCache<Hash, DropReason>,
    /// Since the start, by [`DropReason::NAMES`].
    pub(crate) counts: [u64; DropReason::NAMES.len()],
}

impl Default for DropLog {
    fn default() -> Self {
        Self { latest: LruCache::new(REMEMBERED), counts: Default::default() }
    }
}

impl DropLog {
    pub(crate) fn of(&self, id: &Hash) -> Option<DropReason> {
        self.latest.peek(id).copied()
    }

    pub(super) fn record(&mut self, id: Hash, reason: DropReason) {
        self.latest.insert(id, reason);
        self.counts[reason.index()] += 1;
    }
}
