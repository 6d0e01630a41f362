//! Transactions that wait for a block: a queue by nonce for each sender.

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
