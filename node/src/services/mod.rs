//! The tasks that join a chain to the network, and what they report.

mod context;
mod payments;
mod progress;
mod relay;
mod snapshots;
mod start;
mod status;
mod sync;
mod warnings;

pub(crate) use self::{
    progress::Meter,
    snapshots::describe as describe_phase,
    start::{Handles, Retention, SavedState, responder, start},
    status::SyncStatus,
    warnings::{Warnings, codes as warning_codes},
};
