//! The epochs alive in this process, so that everyone who needs one shares a copy.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{Epoch, Profile};

type Key = (Profile, [u8; 32]);

static EPOCHS: Mutex<Vec<(Key, Weak<Epoch>)>> = Mutex::new(Vec::new());

/// The live epoch with this key, or else the one that `create` returns. `create` runs under the
/// registry's lock, so it must only set the epoch up and leave deriving the weights for later.
pub(crate) fn find_or_insert(key: Key, create: impl FnOnce() -> Epoch) -> Arc<Epoch> {
    let mut epochs = EPOCHS.lock().unwrap_or_else(PoisonError::into_inner);
    epochs.retain(|(_, epoch)| epoch.strong_count() > 0);
    let live = epochs.iter().filter(|(known, _)| *known == key).find_map(|(_, e)| e.upgrade());
    live.unwrap_or_else(|| {
        let epoch = Arc::new(create());
        epochs.push((key, Arc::downgrade(&epoch)));
        epoch
    })
}
