//! Remembers the requests that one worker has yet to answer, and how long the oldest has taken.

use std::{collections::VecDeque, time::Instant};

use super::state::Assignment;

/// A request that the worker has yet to answer. Workers answer in order.
pub(super) enum Pending {
    Info,
    Job {
        assignment: Assignment,
        first: u64,
        count: u64,
        target: [u8; 32],
        cancelled: bool,
        won: bool,
    },
    SpotCheck {
        assignment: Assignment,
        nonces: Vec<u64>,
    },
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
        let is_open = |request: &&Pending| matches!(request, Pending::Job { cancelled: false, .. });
        self.requests.iter().filter(is_open).count()
    }

    /// Marks every job that is not on `tip` as cancelled. Returns whether any of them was open.
    pub(super) fn cancel_all_but(&mut self, tip: Option<u64>) -> bool {
        let mut any_was_open = false;
        for request in &mut self.requests {
            if let Pending::Job { assignment, cancelled, .. } = request
                && !*cancelled
                && Some(assignment.tip) != tip
            {
                *cancelled = true;
                any_was_open = true;
            }
        }
        any_was_open
    }
}
