//! Remembers the requests that one worker has yet to answer, and how long the oldest has taken.

use std::{collections::VecDeque, time::Instant};

use super::state::Assignment;

/// A request that the worker has yet to answer. Workers answer in order.
pub(super) enum Pending {
    Info,
    Job(PendingJob),
    SpotCheck { assignment: Assignment, nonces: Vec<u64> },
}

/// A job that the worker has not finished.
pub(super) struct PendingJob {
    pub assignment: Assignment,
    pub first_nonce: u64,
    pub nonce_count: u64,
    /// The job's own target. It is easier than the work's if the job also looks for shares.
    pub target: [u8; 32],
    pub is_cancelled: bool,
    /// Whether the worker has reported a digest that wins a block.
    pub has_won: bool,
}

impl PendingJob {
    pub(super) fn covers(&self, nonce: u64) -> bool {
        nonce.wrapping_sub(self.first_nonce) < self.nonce_count
    }
}

pub(super) struct PendingQueue {
    requests: VecDeque<Pending>,
    /// When the worker turned to the oldest request, or finished the last one.
    since: Instant,
}

impl PendingQueue {
    pub(super) fn new() -> Self {
        Self { requests: VecDeque::new(), since: Instant::now() }
    }

    pub(super) fn len(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn since(&self) -> Instant {
        self.since
    }

    /// Gives the oldest request its whole time again.
    pub(super) fn restart_clock(&mut self) {
        self.since = Instant::now();
    }

    pub(super) fn push(&mut self, request: Pending) {
        if self.is_empty() {
            self.restart_clock();
        }
        self.requests.push_back(request);
    }

    /// The request that the next reply belongs to.
    pub(super) fn oldest(&mut self) -> Option<&mut Pending> {
        self.requests.front_mut()
    }

    /// Forgets the oldest request, which has been answered.
    pub(super) fn pop(&mut self) {
        self.requests.pop_front();
        self.restart_clock();
    }

    /// The number of jobs that have not been cancelled.
    pub(super) fn open_jobs(&self) -> usize {
        let is_open =
            |request: &&Pending| matches!(request, Pending::Job(job) if !job.is_cancelled);
        self.requests.iter().filter(is_open).count()
    }

    /// Marks the jobs that `is_unwanted` picks as cancelled. Returns whether any of them was open.
    pub(super) fn cancel(&mut self, is_unwanted: impl Fn(&PendingJob) -> bool) -> bool {
        let mut any_was_open = false;
        for request in &mut self.requests {
            if let Pending::Job(job) = request
                && !job.is_cancelled
                && is_unwanted(job)
            {
                job.is_cancelled = true;
                any_was_open = true;
            }
        }
        any_was_open
    }
}
