//! The task that owns the swarm.
//!
//! `state.rs` has what it keeps, and `events.rs` has its loop. Each other file handles one kind of
//! event or command. None of them blocks: whatever reads the disk or the DNS runs as a task of its
//! own, whose result comes back to the loop.

mod bans;
mod checkpoints;
mod connections;
mod discovery;
mod events;
mod gossip;
mod mempool;
mod questions;
mod requests;
mod snapshots;
mod state;
mod status;

pub(super) use self::events::start;
