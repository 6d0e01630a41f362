//! Runs libp2p's task for each connection, and notices when one panics.
//!
//! Such a panic does not stop the node, as a peer may be able to cause it.

use std::{
    panic::AssertUnwindSafe,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use futures::FutureExt;
use libp2p::swarm::Executor;

/// Clones share their count.
#[derive(Clone, Default)]
pub(super) struct ConnectionTasks {
    panics: Arc<AtomicU64>,
}

impl ConnectionTasks {
    /// How many have panicked.
    pub(super) fn panics(&self) -> u64 {
        self.panics.load(Ordering::Relaxed)
    }
}

impl Executor for ConnectionTasks {
    fn exec(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        let panics = self.panics.clone();
        tokio::spawn(async move {
            // All that the task owns is dropped with it.
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                tracing::error!(
                    "a connection's task has panicked, and that connection is lost. This is a bug: \
                     please report it, with the lines above"
                );
                panics.fetch_add(1, Ordering::Relaxed);
            }
        });
    }
}
