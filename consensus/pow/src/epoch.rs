//! One epoch's weights, ready to evaluate attempts.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::{Attempt, Profile, registry, scalar};

/// One epoch's weights, ready to evaluate attempts.
pub struct Epoch {
    profile: Profile,
    seed: [u8; 32],
    weights: OnceLock<scalar::Epoch>,
}

impl Epoch {
    /// Derives the weights from an [`epoch_seed`](crate::epoch_seed).
    ///
    /// # Panics
    /// Unless the profile [is known](Profile::is_known).
    pub fn new(profile: Profile, seed: [u8; 32]) -> Self {
        let epoch = Self::unbuilt(profile, seed);
        epoch.weights();
        epoch
    }

    /// Like [`Epoch::new`], but returns the copy that this process already holds, if any.
    /// Concurrent callers derive it once, and it is freed with its last `Arc`.
    pub fn shared(profile: Profile, seed: [u8; 32]) -> Arc<Self> {
        let epoch = registry::find_or_insert((profile, seed), || Self::unbuilt(profile, seed));
        epoch.weights();
        epoch
    }

    fn unbuilt(profile: Profile, seed: [u8; 32]) -> Self {
        assert!(profile.is_known(), "unknown proof-of-work profile {profile:?}");
        Self { profile, seed, weights: OnceLock::new() }
    }

    fn weights(&self) -> &scalar::Epoch {
        self.weights.get_or_init(|| scalar::Epoch::new(self.profile, self.seed))
    }

    /// The profile of these weights.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// The seed of these weights.
    pub fn seed(&self) -> [u8; 32] {
        self.seed
    }

    /// The name of the kernel that does the multiplying, for logs.
    pub fn kernel_name(&self) -> &'static str {
        "scalar"
    }

    /// Give [`Epoch::digests`] this many attempts for each thread of the pool to reach full speed.
    pub fn batch_per_thread(&self) -> usize {
        16
    }

    /// The digest of each attempt, computed on the current rayon pool.
    pub fn digests(&self, attempts: &[Attempt]) -> Vec<[u8; 32]> {
        attempts.par_iter().map(|attempt| self.weights().digest(attempt)).collect()
    }
}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Epoch({}, {})", self.profile.name(), hex::encode(self.seed))
    }
}
