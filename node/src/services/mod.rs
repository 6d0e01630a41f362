//! The tasks that join a chain to the network, and what they report.
//!
//! Sync, relay and the archivist are state machines without I/O. Each has a driver here, which gives it
//! its inputs and carries out its outputs. The other tasks gossip payments, count the statistics and
//! raise warnings.

mod checkpoints;
mod context;
mod estimate;
mod payments;
mod progress;
mod relay;
mod snapshots;
mod spec_watch;
mod start;
mod statistics;
mod status;
mod sync;
mod waiting;
mod warnings;

pub(crate) use self::{
    checkpoints::Checkpoints,
    progress::Meter,
    spec_watch::watch_spec,
    start::{Handles, Retention, SavedState, responder, start},
    statistics::{LISTED, Statistics},
    status::SyncStatus,
    waiting::{no_peers, waiting_for},
    warnings::{Warnings, codes as warning_codes},
};
