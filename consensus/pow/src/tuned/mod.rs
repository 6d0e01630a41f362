//! The tuned path: batches of attempts as matrix products, on every thread.

mod choice;
mod layer;
mod pass;
mod registry;
#[cfg(test)]
mod tests;
mod timing;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use crate::kernel::{Kernel, Scheme};
use crate::{Attempt, Profile};
use layer::Layer;
use registry::Registry;

/// The epochs that [`Epoch::shared`] has handed out.
static SHARED: Registry<Epoch> = Registry::new();

/// The most attempts that go through the layers together. Each needs 17.5 KB of scratch.
const PASS_ROWS: usize = 512;

/// The most passes under way in one call, which bounds its scratch to about 40 MB. Further
/// threads share the columns of those passes.
const CONCURRENT_PASSES: usize = 4;

/// Narrower layers are too cheap for Strassen's additions to pay.
const STRASSEN_MIN_WIDTH: u32 = 1024;

/// One epoch's weights, packed for the fastest kernel that this CPU runs correctly.
pub struct Epoch {
    profile: Profile,
    seed: [u8; 32],
    kernel: &'static dyn Kernel,
    layers: Vec<Layer>,
    filled: AtomicBool,
}

impl Epoch {
    /// Derives the weights from an [`epoch_seed`](crate::epoch_seed), on the current rayon pool.
    ///
    /// # Panics
    /// Unless the profile [is known](Profile::is_known).
    pub fn new(profile: Profile, seed: [u8; 32]) -> Self {
        assert!(profile.is_known(), "unknown proof-of-work profile {profile:?}");
        Self::with_kernel(choice::kernel(), profile, seed)
    }

    /// Like [`Epoch::new`], but returns the copy that this process already holds, if any.
    ///
    /// Concurrent callers derive one copy between them, and it is freed with its last `Arc`. It
    /// may be called from inside a rayon pool.
    pub fn shared(profile: Profile, seed: [u8; 32]) -> Arc<Self> {
        assert!(profile.is_known(), "unknown proof-of-work profile {profile:?}");
        let kernel = choice::kernel();
        let epoch = SHARED.find_or_insert((profile, seed), || Self::empty(kernel, profile, seed));
        epoch.fill();
        epoch
    }

    /// Like [`Epoch::shared`] with another seed. If nobody else holds this epoch, the new weights
    /// take its memory, which spares the system the work of clearing fresh pages.
    pub fn replace(self: Arc<Self>, seed: [u8; 32]) -> Arc<Self> {
        if seed == self.seed {
            return self;
        }
        let profile = self.profile;
        let Some(mut reused) = Arc::into_inner(self) else { return Self::shared(profile, seed) };
        reused.seed = seed;
        reused.filled = AtomicBool::new(false);
        reused.layers.iter_mut().for_each(Layer::clear);
        let epoch = SHARED.find_or_insert((profile, seed), || reused);
        epoch.fill();
        epoch
    }

    fn with_kernel(kernel: &'static dyn Kernel, profile: Profile, seed: [u8; 32]) -> Self {
        let epoch = Self::empty(kernel, profile, seed);
        epoch.fill();
        epoch
    }

    fn empty(kernel: &'static dyn Kernel, profile: Profile, seed: [u8; 32]) -> Self {
        let layers = profile.layers().map(|shape| Layer::empty(kernel, shape)).collect();
        Self { profile, seed, kernel, layers, filled: AtomicBool::new(false) }
    }

    fn fill(&self) {
        // A finished epoch must not queue behind whatever the pool is busy with.
        if !self.filled.load(Ordering::Acquire) {
            layer::derive_weights(&self.layers, &self.seed);
            self.filled.store(true, Ordering::Release);
        }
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
        self.kernel.name()
    }

    /// Give [`Epoch::digests`] this many attempts for each thread of the pool to reach full speed.
    pub fn batch_per_thread(&self) -> usize {
        PASS_ROWS
    }

    /// The digest of each attempt, computed on the current rayon pool.
    ///
    /// Even one attempt uses several threads, and scratch memory does not grow with the batch.
    pub fn digests(&self, attempts: &[Attempt]) -> Vec<[u8; 32]> {
        if attempts.len() <= PASS_ROWS {
            return self.pass(attempts);
        }
        // Passes of equal size leave no small, slow one at the end.
        let rows = attempts.len().div_ceil(attempts.len().div_ceil(PASS_ROWS));
        let mut digests = Vec::with_capacity(attempts.len());
        for wave in attempts.chunks(rows * CONCURRENT_PASSES) {
            digests.par_extend(wave.par_chunks(rows).flat_map_iter(|attempts| self.pass(attempts)));
        }
        digests
    }

    fn pass(&self, attempts: &[Attempt]) -> Vec<[u8; 32]> {
        if attempts.is_empty() {
            return Vec::new();
        }
        let scheme = if self.profile.hidden < STRASSEN_MIN_WIDTH {
            Scheme::with_levels(0)
        } else {
            self.kernel.scheme(attempts.len())
        };
        pass::digests(&self.layers, scheme, attempts)
    }
}

impl fmt::Debug for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Epoch({}, {})", self.profile.name(), hex::encode(self.seed))
    }
}
