//! The types that pass between a worker pool and its source of work.

use zpu_pow::Profile;

use crate::engine::EpochId;

/// A header to mine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Work {
    /// The source's name for it, given back in a [`Solution`].
    pub id: u64,
    /// The height of the block being mined.
    pub height: u64,
    /// The block that it extends. Work with another parent makes all earlier work stale.
    pub parent: [u8; 32],
    /// The proof of work's sizes.
    pub profile: Profile,
    /// The seed of the weights.
    pub epoch_seed: [u8; 32],
    /// The next epoch's seed, once it is known, so that workers can get ready.
    pub next_epoch_seed: Option<[u8; 32]>,
    /// The hash of the header without its nonce.
    pub challenge: [u8; 32],
    /// A digest wins when it is below this, both read as big-endian numbers.
    pub target: [u8; 32],
}

impl Work {
    pub(super) fn epoch(&self) -> EpochId {
        EpochId::new(self.profile, self.epoch_seed)
    }

    pub(super) fn next_epoch(&self) -> Option<EpochId> {
        let seed = self.next_epoch_seed?;
        if seed == self.epoch_seed {
            return None;
        }
        Some(EpochId::new(self.profile, seed))
    }
}

/// What a Stratum server adds to work: whose nonces to try, and easier digests that prove the rate.
pub struct Shares {
    pub(super) prefix: u16,
    target: [u8; 32],
    pub(super) report: Box<dyn Fn(Solution) + Send + Sync>,
}

impl Shares {
    /// However easy the target, a job is to find about this many at most.
    const PER_JOB: u64 = 8;

    /// Every nonce starts with the 16 bits of `prefix`. `report` gets each digest below `target`
    /// that wins no block, once the CPU has confirmed it, on a thread of the pool.
    pub fn new(
        prefix: u16,
        target: [u8; 32],
        report: impl Fn(Solution) + Send + Sync + 'static,
    ) -> Self {
        Self { prefix, target, report: Box::new(report) }
    }

    /// The target for a job of `attempts`. It is never harder than that of `work`, so that every
    /// winner of a block is reported.
    pub(super) fn target_for(&self, work: &Work, attempts: u64) -> [u8; 32] {
        let mut easiest = [u8::MAX; 32];
        let attempts_per_share = (attempts / Self::PER_JOB).max(1);
        easiest[..8].copy_from_slice(&(u64::MAX / attempts_per_share).to_be_bytes());
        self.target.min(easiest).max(work.target)
    }
}

/// A nonce that wins a block or a share, confirmed on the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Solution {
    /// The [`Work::id`] that it solves.
    pub work_id: u64,
    /// The header's nonce.
    pub nonce: u64,
    /// The attempt's digest.
    pub digest: [u8; 32],
    /// The [`Work::height`] that it solves.
    pub height: u64,
    /// The [`DeviceStatus::index`](super::DeviceStatus::index) of its finder.
    pub device: usize,
}

/// What the source of work made of a [`Solution`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It became a block.
    Accepted {
        /// The block's hash.
        block_hash: [u8; 32],
    },
    /// The chain had moved on.
    Stale,
    /// It was refused, or could not be delivered.
    Rejected {
        /// Why, for the log and the device's status.
        reason: String,
    },
}
