//! The timer of periodic work, such as pruning and saving side files.
//!
//! It keeps real time, unless a soak test makes it skip ahead at each block. Such work then runs as
//! often for each block as it does on a real network, however fast the blocks come.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::timeout};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static SKIPPED: LazyLock<watch::Sender<Duration>> = LazyLock::new(watch::Sender::default);

/// The time since the first call.
pub(crate) fn now() -> Duration {
    START.elapsed() + *SKIPPED.borrow()
}

/// Waits until this much time has passed, or has been skipped.
pub(crate) async fn sleep(interval: Duration) {
    let mut skips = SKIPPED.subscribe();
    let end = now() + interval;
    while let Some(left) = end.checked_sub(now()) {
        timeout(left, skips.changed()).await.ok();
    }
}

/// Moves the timer ahead.
pub(crate) fn skip(time: Duration) {
    SKIPPED.send_modify(|skipped| *skipped += time);
}
