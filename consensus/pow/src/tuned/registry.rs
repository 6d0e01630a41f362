//! The epochs alive in this process, so that everyone who needs one shares a copy.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::Profile;

/// An epoch's profile and seed.
type Key = (Profile, [u8; 32]);

/// Finds each epoch `T` for as long as somebody holds it.
pub(super) struct Registry<T> {
    epochs: Mutex<Vec<(Key, Weak<T>)>>,
}

impl<T> Registry<T> {
    pub(super) const fn new() -> Self {
        Self { epochs: Mutex::new(Vec::new()) }
    }

    /// The live epoch with this key, or else the one that `create` returns. `create` runs under the
    /// registry's lock, so it must only set the epoch up and leave deriving the weights for later.
    pub(super) fn find_or_insert(&self, key: Key, create: impl FnOnce() -> T) -> Arc<T> {
        let mut epochs = self.epochs.lock().unwrap_or_else(PoisonError::into_inner);
        epochs.retain(|(_, epoch)| epoch.strong_count() > 0);
        for (known, epoch) in epochs.iter() {
            if *known == key
                && let Some(live) = epoch.upgrade()
            {
                return live;
            }
        }
        let epoch = Arc::new(create());
        epochs.push((key, Arc::downgrade(&epoch)));
        epoch
    }
}
