//! Runs a command's work on every selected device at once.

use std::{panic, thread};

use crate::qualify::select::Unit;

/// Calls `work` for each unit on a thread of its own. The results are in the order of the units.
pub(super) fn in_parallel<T: Send>(units: &[Unit], work: impl Fn(&Unit) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = units.iter().map(|unit| scope.spawn(|| work(unit))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
