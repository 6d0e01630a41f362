//! What goes into the sync state machine, and what comes out.

use libp2p::PeerId;
use zpu_consensus::{Linked, Pin, Proven, RuleError, Transaction, VerifiedBlock};

use crate::{
    ban::Ban,
    wire::{Offer, Request, RequestError, Response, Status},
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
    pub(super) session: u64,
    pub(super) number: u64,
}

/// All that sync needs to know of a connected peer.
#[derive(Clone, Copy, Debug)]
pub struct PeerReport {
    /// Its id.
    pub id: PeerId,
    /// The tip that it claims.
    pub status: Status,
    /// Which bodies it holds, and whether it has ever caught up.
    pub offer: Offer,
    /// The bytes of responses that have come from it, unfinished ones included. They tell a slow
    /// link from a peer that stalls.
    pub received_bytes: u64,
}

/// What the driver tells the machine. Every request and job gets exactly one result.
#[derive(Debug)]
pub enum Input {
    /// These are all the peers. Send this ten times a second or more, and whenever the peers or our
    /// tip have changed.
    Tick(Vec<PeerReport>),
    /// Another database has taken the place of the one that the machine knew, so every session
    /// ends.
    Restart {
        /// The new database has less work, and the node has to catch up again.
        is_behind: bool,
    },
    /// The result of [`Output::Request`].
    Response(Ticket, Result<Response, RequestError>),
    /// The result of [`Job::Prove`]: its `headers`, or the first failure.
    Proved(Ticket, Result<Vec<Proven>, RuleError>),
    /// The result of [`Job::Check`]: its blocks, or the first failure.
    Checked(Ticket, Result<Vec<VerifiedBlock>, RuleError>),
    /// The result of [`Job::Connect`].
    Connected(Ticket, Result<(), RuleError>),
}

/// What the machine asks of the driver, or tells it.
#[derive(Debug)]
pub enum Output {
    /// Send this request.
    Request(Ticket, PeerId, Request),
    /// Do this work. Jobs of one kind run in the order given.
    Job(Ticket, Job),
    /// Ban this peer.
    Ban(Ban),
    /// The list of peers with a *deep fork* has changed to this. Each has shown a heavier branch
    /// that leaves ours below the bodies that we hold, so sync cannot follow it.
    DeepForks(Vec<PeerId>),
    /// The list of peers on *another branch* has changed to this. The chain of each lacks a pin or
    /// has an excluded block. That breaks no rule, but such a peer has no blocks for us.
    OtherBranches(Vec<PeerId>),
    /// The headers up to this pin have been read. An error says why its chain is refused, and so that
    /// it contradicts another pin or an exclusion. Without one, a pin that was only sought agrees.
    TracedPin(Pin, Result<(), RuleError>),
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
