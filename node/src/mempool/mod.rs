//! Transactions that wait for a block, in a queue by nonce for each sender.
//!
//! A transaction is *pending* if it can be mined now, and *queued* if it waits for an earlier nonce or
//! for money. `rules.rs` has the limits, `admission.rs` applies them, and `shared.rs` is the lock
//! through which the rest of the node reaches the mempool.

mod admission;
mod dropped;
mod file;
mod journal;
mod queue;
mod queues;
mod replaced;
mod reservations;
mod restorations;
mod rules;
mod shared;
#[cfg(test)]
mod tests;

pub use self::rules::{Admission, Refusal};
pub(crate) use self::{
    dropped::DropReason,
    file::MempoolFile,
    queues::Mempool,
    restorations::Senders,
    rules::CAPACITY,
    shared::{Claim, Restoration, SharedMempool},
};
