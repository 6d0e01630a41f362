//! What became of transactions that left the mempool without a block.

use hashlink::LruCache;
use zpu_consensus::Hash;

/// About 4 MB.
pub(super) const REMEMBERED: usize = 32_768;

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
    /// Replacements that are not on disk yet, each as the old id and the new.
    unsaved: Vec<[Hash; 2]>,
    /// Since the start, by [`DropReason::NAMES`].
    pub(crate) counts: [u64; DropReason::NAMES.len()],
}

impl Default for DropLog {
    fn default() -> Self {
        Self { latest: LruCache::new(REMEMBERED), unsaved: Vec::new(), counts: Default::default() }
    }
}

impl DropLog {
    pub(crate) fn of(&self, id: &Hash) -> Option<DropReason> {
        self.latest.peek(id).copied()
    }

    pub(super) fn record(&mut self, id: Hash, reason: DropReason) {
        self.latest.insert(id, reason);
        self.counts[reason.index()] += 1;
        if let DropReason::Replaced(new) = reason
            && self.unsaved.len() < REMEMBERED
        {
            self.unsaved.push([id, new]);
        }
    }

    /// Takes in a replacement of an earlier run.
    pub(super) fn recall_replacement(&mut self, old: Hash, new: Hash) {
        self.latest.insert(old, DropReason::Replaced(new));
    }

    pub(super) fn take_unsaved_replacements(&mut self) -> Vec<[Hash; 2]> {
        std::mem::take(&mut self.unsaved)
    }

    /// Every replacement that is remembered, oldest first.
    pub(super) fn replacements(&self) -> Vec<[Hash; 2]> {
        let pair = |(old, reason): (&Hash, &DropReason)| match reason {
            DropReason::Replaced(new) => Some([*old, *new]),
            _ => None,
        };
        self.latest.iter().filter_map(pair).collect()
    }
}
