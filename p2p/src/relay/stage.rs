//! The stages of an announcement.
//!
//! ```text
//! Queued ─▶ Rebuilding ─▶ Fetching, if the mempool lacks transactions ─▶ Connecting
//!    └────▶ ProvingEarly ─▶ Held, and opened again when its time has come
//! ```

use zpu_consensus::{Hash, Proven};

use super::interface::PartialBlock;
use crate::sync::Now;

pub(super) enum Stage {
    Queued,
    /// It is early, and its proof is being checked.
    ProvingEarly {
        hash: Hash,
        wait_ms: u64,
    },
    /// It is early and proven, and waits for its time.
    Held {
        hash: Hash,
        until_ms: u64,
    },
    /// Its proof is being checked, and its transactions are being looked for in the mempool.
    Rebuilding(Hash),
    /// Its sender has been asked for the transactions that are missing.
    Fetching(Box<PartialBlock>),
    /// It is being checked and written. `fetched` of its `count` transactions came from its sender,
    /// and the rest from the mempool.
    Connecting {
        header: Box<Proven>,
        count: usize,
        fetched: usize,
    },
}

impl Stage {
    /// Announcements are opened one at a time, so that a parent is stored before its child is
    /// looked at. But none waits for what a peer can delay.
    pub(super) fn holds_up_the_queue(&self) -> bool {
        matches!(
            self,
            Self::ProvingEarly { .. } | Self::Rebuilding(_) | Self::Connecting { fetched: 0, .. }
        )
    }

    pub(super) fn is_fetching(&self) -> bool {
        matches!(self, Self::Fetching(_) | Self::Connecting { fetched: 1.., .. })
    }

    /// Whether it is to be opened now.
    pub(super) fn is_due(&self, now: Now) -> bool {
        match self {
            Self::Queued => true,
            Self::Held { until_ms, .. } => now.steady_ms > *until_ms,
            _ => false,
        }
    }

    pub(super) fn held_block(&self) -> Option<Hash> {
        match self {
            Self::Held { hash, .. } => Some(*hash),
            _ => None,
        }
    }

    pub(super) fn block_in_flight(&self) -> Option<Hash> {
        match self {
            Self::Rebuilding(hash) => Some(*hash),
            Self::Fetching(partial) => Some(partial.header.hash),
            Self::Connecting { header, .. } => Some(header.hash),
            Self::Queued | Self::ProvingEarly { .. } | Self::Held { .. } => None,
        }
    }
}
