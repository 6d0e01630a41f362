//! Waiting for the disk in groups: one save serves everyone who asked during the last.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use crate::pace;

/// As many as the API has connections.
const MAX_WAITING: usize = 1024;

/// It is told whether the save has succeeded.
type Waiter = oneshot::Sender<bool>;

/// Asks the task that owns a file to save it.
#[derive(Clone)]
pub(crate) struct Saver {
    requests: mpsc::Sender<Waiter>,
}

/// That task's end.
pub(crate) struct SaveRequests {
    requests: mpsc::Receiver<Waiter>,
}

/// Those who asked before a save began.
pub(crate) struct Group {
    waiters: Vec<Waiter>,
}

pub(crate) fn channel() -> (Saver, SaveRequests) {
    let (sender, receiver) = mpsc::channel(MAX_WAITING);
    (Saver { requests: sender }, SaveRequests { requests: receiver })
}

impl Saver {
    /// Waits until the disk has all that has changed so far, and says whether it has.
    pub(crate) async fn save(&self) -> bool {
        let (waiter, outcome) = oneshot::channel();
        self.requests.send(waiter).await.is_ok() && outcome.await == Ok(true)
    }
}

impl SaveRequests {
    /// Everyone who is waiting, or nobody once `interval` has passed. It gives nothing when no
    /// [`Saver`] is left.
    pub(crate) async fn next(&mut self, interval: Duration) -> Option<Group> {
        let mut waiters = Vec::new();
        let is_closed = tokio::select! {
            count = self.requests.recv_many(&mut waiters, MAX_WAITING) => count == 0,
            () = pace::sleep(interval) => false,
        };
        if is_closed { None } else { Some(Group { waiters }) }
    }
}

impl Group {
    pub(crate) fn answer(self, is_saved: bool) {
        for waiter in self.waiters {
            waiter.send(is_saved).ok();
        }
    }
}
