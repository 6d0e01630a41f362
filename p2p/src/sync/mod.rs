//! Headers-first sync, as a state machine: [`Input`] and the time in, [`Output`] out.
//!
//! Each peer that claims more work than we have gets a session, which fetches its headers, has
//! their proofs checked, and queues them. Of the sessions whose proven work outweighs our tip, one
//! at a time leads: only it fetches bodies, from any peers, and reads ahead. A lighter branch costs
//! no multiplication and is never stored.

mod bodies;
mod end;
mod flow;
mod headers;
mod machine;
mod pace;
mod phase;
mod scouting;
mod session;
mod sessions;
mod standing;
mod survey;

use libp2p::PeerId;
use zpu_consensus::{Linked, Proven, RuleError, Transaction, VerifiedBlock};

pub use self::{
    machine::Syncer,
    standing::{Progress, State},
};
use crate::{
    Ban, RequestError,
    wire::{Request, Response, Status},
};

/// The time, in milliseconds.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since any fixed moment, for waits.
    pub steady_ms: u64,
    /// Since 1970, for timestamps.
    pub unix_ms: u64,
}

/// Joins a request or a job to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    session: u64,
    number: u64,
}

/// What the driver tells the machine. Every request and job gets exactly one result.
#[derive(Debug)]
pub enum Input {
    /// Time has passed or the tip has changed. Send this ten times a second or more.
    Tick,
    /// These are now all the peers, with their claims.
    Peers(Vec<(PeerId, Status)>),
    /// The result of [`Output::Request`].
    Response(Ticket, Result<Response, RequestError>),
    /// The result of [`Job::Prove`]: its `headers`, or the first failure.
    Proved(Ticket, Result<Vec<Proven>, RuleError>),
    /// The result of [`Job::Check`]: its blocks, or the first failure.
    Checked(Ticket, Result<Vec<VerifiedBlock>, RuleError>),
    /// The result of [`Job::Connect`].
    Connected(Ticket, Result<(), RuleError>),
}

/// What the machine asks of the driver.
#[derive(Debug)]
pub enum Output {
    /// Send this request.
    Request(Ticket, PeerId, Request),
    /// Do this work. Jobs of one kind run in the order given.
    Job(Ticket, Job),
    /// Ban this peer.
    Ban(Ban),
}

/// Work too slow for the machine's own thread.
#[derive(Debug)]
pub enum Job {
    /// Check proofs of work.
    Prove {
        /// A few to check first, one at a time, so that a bad peer costs little.
        probes: Vec<Linked>,
        /// Consecutive headers.
        headers: Vec<Linked>,
    },
    /// Check bodies against their headers.
    Check(Vec<(Proven, Vec<Transaction>)>),
    /// Hand consecutive blocks to the chain's writer.
    Connect {
        /// The blocks.
        blocks: Vec<VerifiedBlock>,
        /// Whether they end at the peer's tip.
        last: bool,
    },
}

/// Logs what an operator should know about a block that is refused through nobody's fault.
pub fn warn_of(error: &RuleError) {
    match error {
        RuleError::TooEarly { .. } => {
            tracing::warn!("a block is early: {error}. If this repeats, check the clock");
        }
        RuleError::BadVersion { .. } => tracing::warn!("{error}. An upgrade may be due"),
        _ => tracing::debug!("{error}"),
    }
}
