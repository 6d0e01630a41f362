//! The chain's past: pruning it, serving snapshots of it, joining from one, and verifying it afterwards.
//!
//! The [`Archivist`] is a state machine with no network and no clock. It works in the spare database,
//! a bounded piece at each step, and promotes that only once it has passed its checks.

mod join;
mod pruner;
mod random;
mod replay;
mod serving;
mod step;

use zpu_consensus::Params;
use zpu_p2p::wire::snapshots;
use zpu_storage::{Staging, Store};

use self::{join::Join, random::Random, replay::Replay, step::Context};
pub use self::{
    pruner::Pruner,
    serving::Snapshots,
    step::{ConnectedPeer, ConnectedPeers, Input, Output, Phase, Report},
};
use crate::{chain::Chain, ledger::ChainError};

/// The fewest blocks that a pruned node keeps: enough to serve both snapshots.
pub fn least_kept(params: &Params) -> u64 {
    3 * snapshots::interval(params)
}

enum Task {
    Joining(Box<Join>),
    Replaying(Box<Replay>),
    /// The old database, which is deleted once nobody reads it.
    Retiring(Store),
    Idle,
}

/// Joins from a snapshot, verifies what lies below one, and replays forks that begin below what is kept.
pub struct Archivist {
    task: Task,
    kept: Option<u64>,
    random: Random,
    peers: ConnectedPeers,
    report: Report,
    last_ticket: u64,
}

impl Archivist {
    /// With `joins`, it joins from a snapshot if the chain is far behind. `kept` is the number of blocks
    /// that the node keeps, if it prunes. `seed` must be random, and secret.
    pub fn new(
        chain: &Chain,
        joins: bool,
        kept: Option<u64>,
        seed: [u8; 32],
    ) -> Result<Self, ChainError> {
        let mut task = Task::Idle;
        let mut report = Report::default();
        if joins && chain.snapshot().unverified_height().is_none() {
            let spare = chain.with_store(|live| live.spare(chain.params()))?;
            // Otherwise the spare holds a replay, which goes on.
            if let Some(staging) = Staging::open(spare)? {
                task = Task::Joining(Join::new(staging).into());
                report.is_joining = true;
            }
        }
        Ok(Self {
            task,
            kept,
            random: Random::new(seed),
            peers: ConnectedPeers::default(),
            report,
            last_ticket: 0,
        })
    }

    /// Where it stood after the last step.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Takes one input. A tick also does one piece of work, which may take a second.
    pub fn step(
        &mut self,
        chain: &Chain,
        input: Input,
        now: zpu_p2p::sync::Now,
    ) -> Result<Vec<Output>, ChainError> {
        if let Input::Tick(peers) = &input {
            self.peers = peers.clone();
        }
        let Self { task, random, peers, report, last_ticket, kept } = self;
        report.phase = None;
        report.has_work = false;
        report.is_stalled = false;
        let mut cx =
            Context { chain, peers, now, random, report, last_ticket, outputs: Vec::new() };
        *task = match std::mem::replace(task, Task::Idle) {
            Task::Joining(join) => match join.step(&mut cx, input)? {
                join::Next::GoOn(join) => Task::Joining(join),
                join::Next::Declined => Task::Idle,
                join::Next::Joined(old) => Task::Replaying(Replay::new(&mut cx, old, *kept)?),
            },
            Task::Replaying(replay) => match replay.step(&mut cx, input)? {
                replay::Next::GoOn(replay) => Task::Replaying(replay),
                replay::Next::Delete(store) => Task::Retiring(store),
            },
            Task::Retiring(store) if store.is_read() => Task::Retiring(store),
            Task::Retiring(store) => {
                drop(store);
                chain.with_store(Store::delete_spare)?;
                Task::Idle
            }
            Task::Idle => Replay::begin_if_due(&mut cx, *kept)?.map_or(Task::Idle, Task::Replaying),
        };
        cx.report.is_joining = matches!(task, Task::Joining(_));
        Ok(cx.outputs)
    }
}
