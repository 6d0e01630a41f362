//! What goes into the relay state machine, and what comes out.

use libp2p::PeerId;
use zpu_consensus::{Entry, Header, Linked, Proven, RuleError, Transaction};

use crate::{
    ban::Ban,
    verdict::Verdict,
    wire::{CompactBlock, Request, RequestError, Response},
};

/// Names an announcement. The driver gives each a higher one than the last.
pub type Id = u64;

/// What the machine asks of the chain without waiting.
pub trait RelayChain {
    /// A failure that says nothing about a block.
    type Error;

    /// The last block of the best chain.
    fn tip(&self) -> Entry;

    /// Runs the cheap rules of a header whose parent should be stored.
    fn link(&self, header: &Header, now_ms: u64) -> Result<Result<Linked, RuleError>, Self::Error>;

    /// Whether a few reads show that a header's chain has every pin and no excluded block.
    fn meets_pins(&self, header: &Linked) -> Result<bool, Self::Error>;

    /// Whether a header's proof needs no weights to be derived.
    fn has_weights_for(&self, header: &Linked) -> bool;
}

/// A block whose header is proven, with as much of its body as is at hand.
#[derive(Debug)]
pub struct PartialBlock {
    /// The header.
    pub header: Proven,
    /// The transactions in order, with `None` for each that is missing.
    pub body: Vec<Option<Transaction>>,
}

/// What the driver tells the machine. Every request and job gets exactly one result.
#[derive(Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    /// A peer has gossiped these bytes. They get exactly one [`Output::Verdict`].
    Announced(Id, PeerId, Vec<u8>),
    /// The result of [`Output::Request`].
    Response(Id, Result<Response, RequestError>),
    /// The result of [`Job::Rebuild`].
    Rebuilt(Id, Result<Box<PartialBlock>, RuleError>),
    /// During [`Job::Connect`]: the block has passed every rule, and is being written as the new
    /// tip. This is its true announcement.
    Valid(Id, Vec<u8>),
    /// The result of [`Job::Connect`].
    Connected(Id, Result<(), RuleError>),
}

/// What the machine asks of the driver.
#[derive(Debug)]
pub enum Output {
    /// Send this request.
    Request(Id, PeerId, Request),
    /// Do this work.
    Job(Id, Box<Job>),
    /// Forward this announcement as it came, or drop it.
    Verdict(Id, Verdict),
    /// Gossip this announcement as our own.
    Publish(Vec<u8>),
    /// Ban this peer.
    Ban(Ban),
}

/// Work too slow for the machine's own thread.
#[derive(Debug)]
pub enum Job {
    /// Check the proof, and then look for the transactions in the mempool.
    Rebuild(Linked, CompactBlock),
    /// Check the body, and hand the block to the writer unless the tip has overtaken it.
    Connect(Proven, Vec<Transaction>),
}
