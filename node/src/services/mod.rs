//! The tasks that join a chain to the network, and what they report.

mod context;
mod estimate;
mod payments;
mod progress;
mod relay;
mod snapshots;
mod start;
mod statistics;
mod status;
mod sync;
mod waiting;
mod warnings;

pub(crate) use self::{
    progress::Meter,
    start::{Handles, Retention, SavedState, responder, start},
    statistics::{LISTED, Statistics},
    status::SyncStatus,
    waiting::{no_peers, waiting_for},
    warnings::{Warnings, codes as warning_codes},
};
