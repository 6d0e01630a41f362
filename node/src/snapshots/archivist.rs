//! Decides what the spare database is used for, and steps that task.

use zpu_p2p::sync::Now;
use zpu_storage::{Staging, Store};

use super::{
    join::{self, Join},
    random::Random,
    replay::{self, Replay},
    report::Report,
    step::{ConnectedPeers, Context, Input, Output},
};
use crate::{chain::Chain, ledger::ChainError, settings::SyncMode};

/// A node is stranded if its peers are ahead and all have pruned its next block. It then waits this
/// long for an archive node to connect, before it joins again.
const REJOIN_DELAY_MS: u64 = 3000;
/// It waits this long if it has to give up blocks that it has replayed, or has just declined to join.
const RELUCTANT_REJOIN_DELAY_MS: u64 = 60_000;

enum Task {
    Joining(Box<Join>),
    Replaying(Box<Replay>),
    /// The old database, which is deleted once nobody reads it.
    Retiring(Store),
    Idle,
}

/// Joins from a snapshot, verifies what lies below one, replays forks that begin below what is
/// kept, and fetches pruned blocks again.
pub struct Archivist {
    task: Task,
    mode: SyncMode,
    kept: Option<u64>,
    random: Random,
    peers: ConnectedPeers,
    report: Report,
    last_ticket: u64,
    rejoin: Rejoin,
}

impl Archivist {
    /// Under [`SyncMode::Snapshot`] it joins from a snapshot if the chain is far behind at the
    /// start, and again whenever no peer has the next block. `kept` is the number of blocks that
    /// the node keeps, if it prunes. `seed` must be random, and secret.
    pub fn new(
        chain: &Chain,
        mode: SyncMode,
        kept: Option<u64>,
        seed: [u8; 32],
    ) -> Result<Self, ChainError> {
        let task = match mode {
            SyncMode::Snapshot => join_at_start(chain)?,
            SyncMode::Full => Task::Idle,
        };
        Ok(Self {
            report: Report { is_joining: matches!(task, Task::Joining(_)), ..Report::default() },
            task,
            mode,
            kept,
            random: Random::new(seed),
            peers: ConnectedPeers::default(),
            last_ticket: 0,
            rejoin: Rejoin::default(),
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
        now: Now,
    ) -> Result<Vec<Output>, ChainError> {
        if let Input::Tick(peers) = &input {
            self.peers = peers.clone();
        }
        let Self { task, mode, random, peers, report, last_ticket, kept, rejoin } = self;
        *report = Report { refutation: report.refutation.take(), ..Report::default() };
        let mut cx =
            Context { chain, peers, now, random, report, last_ticket, outputs: Vec::new() };
        if cx.report.refutation.is_some() && cx.is_level_with_a_peer() {
            cx.report.refutation = None;
        }
        let must_rejoin = *mode == SyncMode::Snapshot && rejoin.is_due(&cx, task);
        *task = match std::mem::replace(task, Task::Idle) {
            Task::Joining(join) => match join.step(&mut cx, input)? {
                join::Next::GoOn(join) => Task::Joining(join),
                join::Next::Declined => {
                    *rejoin = Rejoin { stranded_since_ms: None, has_declined: true };
                    Task::Idle
                }
                join::Next::Verify(old) => Task::Replaying(Replay::new(&mut cx, old, *kept)?),
                join::Next::Delete(old) => Task::Retiring(old),
            },
            Task::Replaying(replay) if must_rejoin => Task::Retiring(replay.into_store()),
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
            Task::Idle if must_rejoin => {
                tracing::info!("no peer has the next block, so the node joins from a snapshot");
                *rejoin = Rejoin::default();
                join_afresh(chain)?
            }
            Task::Idle => Replay::begin_if_due(&mut cx, *kept)?.map_or(Task::Idle, Task::Replaying),
        };
        cx.report.is_joining = matches!(task, Task::Joining(_));
        Ok(cx.outputs)
    }
}

/// Begins a join or carries one on, unless the spare is in use for a replay.
fn join_at_start(chain: &Chain) -> Result<Task, ChainError> {
    let spare = chain.with_store(|live| live.spare(chain.params()))?;
    let is_verifying =
        chain.snapshot().unverified_height().is_some() && !spare.view()?.is_staged()?;
    if is_verifying {
        return Ok(Task::Idle);
    }
    Ok(join_in(Staging::open(spare)?))
}

fn join_afresh(chain: &Chain) -> Result<Task, ChainError> {
    chain.with_store(Store::delete_spare)?;
    let spare = chain.with_store(|live| live.spare(chain.params()))?;
    Ok(join_in(Staging::open(spare)?))
}

fn join_in(staging: Option<Staging>) -> Task {
    staging.map_or(Task::Idle, |staging| Task::Joining(Join::new(staging).into()))
}

/// When to join from a snapshot in the middle of a run.
#[derive(Default)]
struct Rejoin {
    stranded_since_ms: Option<u64>,
    /// The last join has ended without a snapshot.
    has_declined: bool,
}

impl Rejoin {
    fn is_due(&mut self, cx: &Context, task: &Task) -> bool {
        if !cx.is_stranded() {
            self.stranded_since_ms = None;
            return false;
        }
        let now_ms = cx.now.steady_ms;
        let since_ms = *self.stranded_since_ms.get_or_insert(now_ms);
        let loses_blocks = matches!(task, Task::Replaying(replay) if replay.height() > 0);
        let is_reluctant = loses_blocks || self.has_declined;
        let delay_ms = if is_reluctant { RELUCTANT_REJOIN_DELAY_MS } else { REJOIN_DELAY_MS };
        now_ms >= since_ms + delay_ms
    }
}
