//! Bounds the bytes of the responses that peers have not read yet, over all peers and protocols.
//!
//! A peer could ask for large responses and never read them. If new responses were refused at the
//! limit, such peers would shut out all others. So a new response is always taken, and those that
//! have gone longest without progress are dropped to make room for it.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// The responses that are being written. Clones share them.
#[derive(Clone)]
pub(super) struct UnsentResponses {
    max_bytes: usize,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By id, so oldest first.
    responses: BTreeMap<u64, Unsent>,
    total_bytes: usize,
    last_id: u64,
}

struct Unsent {
    bytes: usize,
    progressed_at: Instant,
    eviction: Arc<Notify>,
}

/// One response's share of the limit. Dropping it gives the share back.
pub(super) struct Share {
    id: u64,
    eviction: Arc<Notify>,
    state: Arc<Mutex<State>>,
}

impl UnsentResponses {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: Arc::default() }
    }

    /// Counts a new response, and evicts others as far as it needs their room.
    pub(super) fn add(&self, bytes: usize) -> Share {
        let mut state = self.state.lock();
        while state.total_bytes + bytes > self.max_bytes
            && let Some(id) = state.longest_without_progress()
            && let Some(evicted) = state.remove(id)
        {
            evicted.eviction.notify_one();
        }
        state.last_id += 1;
        state.total_bytes += bytes;
        let id = state.last_id;
        let eviction = Arc::new(Notify::new());
        let unsent = Unsent { bytes, progressed_at: Instant::now(), eviction: eviction.clone() };
        state.responses.insert(id, unsent);
        Share { id, eviction, state: self.state.clone() }
    }
}

impl State {
    fn longest_without_progress(&self) -> Option<u64> {
        let (&id, _) = self.responses.iter().min_by_key(|(_, unsent)| unsent.progressed_at)?;
        Some(id)
    }

    fn remove(&mut self, id: u64) -> Option<Unsent> {
        let removed = self.responses.remove(&id)?;
        self.total_bytes -= removed.bytes;
        Some(removed)
    }
}

impl Share {
    /// The peer has taken some of the response.
    pub(super) fn note_progress(&self) {
        if let Some(unsent) = self.state.lock().responses.get_mut(&self.id) {
            unsent.progressed_at = Instant::now();
        }
    }

    /// Returns once the response has lost its room, and must be dropped.
    pub(super) async fn evicted(&self) {
        self.eviction.notified().await;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.state.lock().remove(self.id);
    }
}
