//! The two threads on which a database's commits and its upkeep reach RocksDB.
//!
//! RocksDB allocates write buffers on the thread that commits or flushes, and glibc keeps freed memory
//! apart for each thread. If the node's many threads took turns, each would come to hold such buffers.

use std::{io, sync::mpsc, thread};

use crate::StoreError;

type Job = Box<dyn FnOnce() + Send>;

/// They end with the last clone.
#[derive(Clone)]
pub(super) struct Threads {
    commits: mpsc::Sender<Job>,
    upkeep: mpsc::Sender<Job>,
}

/// Which thread does a piece of work.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Commit,
    /// It may take long, and must not hold up commits.
    Upkeep,
}

impl Threads {
    pub(super) fn start() -> io::Result<Self> {
        Ok(Self { commits: start("db-commits")?, upkeep: start("db-upkeep")? })
    }

    /// Waits until `job` has run. By then it has dropped all that it owned.
    pub(super) fn run(
        &self,
        work: Work,
        job: impl FnOnce() -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let queue = match work {
            Work::Commit => &self.commits,
            Work::Upkeep => &self.upkeep,
        };
        let (reply, outcome) = mpsc::sync_channel(1);
        queue.send(Box::new(move || drop(reply.send(job())))).ok();
        outcome.recv().unwrap_or_else(|_| Err(StoreError::Io("one of its threads has died".into())))
    }
}

fn start(name: &str) -> io::Result<mpsc::Sender<Job>> {
    let (jobs, queue) = mpsc::channel::<Job>();
    thread::Builder::new().name(name.into()).spawn(move || {
        for job in queue {
            job();
        }
    })?;
    Ok(jobs)
}
