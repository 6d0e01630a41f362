//! Drives the sync state machine. Proofs, signatures and writes each have a task of their own, so
//! that they overlap with one another and with the download.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::MissedTickBehavior,
};
use zpu_p2p::{
    PeerId,
    sync::{Input, Job, Output, Progress, State, Syncer, Ticket},
    wire::Topic,
};

use super::context::Context;
use crate::{
    chain::announcement,
    clock,
    ledger::{ChainError, Snapshot},
    supervisor::blocking,
};

const TICK: Duration = Duration::from_millis(50);

/// Where sync publishes what the rest of the node follows.
pub(super) struct Reports {
    pub(super) progress: watch::Sender<Progress>,
    pub(super) deep_forks: watch::Sender<Vec<PeerId>>,
}

type JobQueue = mpsc::UnboundedSender<(Ticket, Job)>;

struct Driver {
    context: Arc<Context>,
    syncer: Syncer,
    reports: Reports,
    /// The machine bounds its own requests and jobs, and so this queue and the three below.
    results: mpsc::UnboundedSender<Input>,
    proofs: JobQueue,
    bodies: JobQueue,
    writes: JobQueue,
    /// The node is still joining from a snapshot, and sync is shown no peers.
    is_joining: bool,
    /// Which database the last step saw, and the work of its tip.
    generation: u64,
    total_work: u128,
}

pub(super) async fn run(context: Arc<Context>, syncer: Syncer, reports: Reports) {
    let (results, mut inputs) = mpsc::unbounded_channel();
    let is_joining = context.sync.is_joining();
    let mut driver = Driver {
        context: context.clone(),
        syncer,
        reports,
        proofs: start_worker("sync-proofs", &context, results.clone()),
        bodies: start_worker("sync-bodies", &context, results.clone()),
        writes: start_worker("sync-writes", &context, results.clone()),
        results,
        is_joining,
        generation: 0,
        total_work: 0,
    };
    let mut network_info = context.network.info();
    let mut written = context.chain.follow_written();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        let input = tokio::select! {
            Some(result) = inputs.recv() => result,
            Ok(()) = network_info.changed() => driver.tick(),
            Ok(()) = written.changed() => {
                context.network.set_status(written.borrow().tip().into());
                context.network.set_earliest_body(written.borrow().earliest_body());
                driver.tick()
            }
            _ = tick.tick() => driver.tick(),
        };
        if driver.take(input).is_err() {
            return;
        }
    }
}

impl Driver {
    fn tick(&mut self) -> Input {
        if self.is_joining {
            self.is_joining = self.context.sync.is_joining();
        }
        if self.is_joining {
            Input::Tick(Vec::new())
        } else {
            Input::Tick(self.context.network.peer_reports())
        }
    }

    /// An error is a failure of the database, which stops the node.
    fn take(&mut self, input: Input) -> Result<(), ChainError> {
        let snapshot = self.context.chain.snapshot();
        let generation = self.context.chain.generation();
        let is_behind = snapshot.tip().total_work < self.total_work;
        if generation != self.generation || is_behind {
            self.step(Input::Restart { is_behind }, &snapshot)?;
        }
        self.generation = generation;
        self.total_work = snapshot.tip().total_work;
        self.step(input, &snapshot)?;
        self.publish_progress();
        Ok(())
    }

    fn step(&mut self, input: Input, snapshot: &Snapshot) -> Result<(), ChainError> {
        let outputs =
            self.context.chain.access(|_| self.syncer.step(input, snapshot, clock::now()))?;
        for output in outputs {
            self.carry_out(output);
        }
        Ok(())
    }

    fn carry_out(&self, output: Output) {
        match output {
            Output::Request(ticket, peer, request) => {
                let network = self.context.network.clone();
                let results = self.results.clone();
                self.context.supervisor.short_task("sync-request", async move {
                    let response = network.request(peer, request).await;
                    results.send(Input::Response(ticket, response)).ok();
                });
            }
            Output::Job(ticket, job) => {
                let queue = match job {
                    Job::Prove { .. } => &self.proofs,
                    Job::Check(_) => &self.bodies,
                    Job::Connect { .. } => &self.writes,
                };
                queue.send((ticket, job)).ok();
            }
            Output::Ban(ban) => self.context.network.ban(ban),
            Output::DeepForks(peers) => {
                self.reports.deep_forks.send_replace(peers);
            }
            Output::OtherBranches(peers) => self.context.network.set_other_branches(&peers),
            Output::TracedPin(pin, verdict) => {
                let chain = self.context.chain.clone();
                self.context.supervisor.short_task("traced-pin", async move {
                    // A failure is of the database, and stops the node by itself.
                    blocking(move || chain.note_traced_pin(pin, verdict)).await.ok();
                });
            }
        }
    }

    fn publish_progress(&self) {
        let mut progress = self.syncer.progress();
        // The machine has been shown no peers, and would say that the node waits for one.
        if self.is_joining
            && !progress.caught_up
            && !self.context.network.info().borrow().peers.is_empty()
        {
            progress.state = State::Syncing;
        }
        if *self.reports.progress.borrow() == progress {
            return;
        }
        self.reports.progress.send_replace(progress);
        if progress.caught_up {
            self.context.network.set_caught_up(true);
        }
    }
}

/// Starts a task that does jobs in order, until its queue is dropped or the chain stops.
fn start_worker(
    name: &'static str,
    context: &Arc<Context>,
    results: mpsc::UnboundedSender<Input>,
) -> JobQueue {
    let (queue, mut jobs) = mpsc::unbounded_channel();
    let own_context = context.clone();
    context.supervisor.task(name, async move {
        while let Some((ticket, job)) = jobs.recv().await {
            let context = own_context.clone();
            let Ok(result) = blocking(move || do_job(&context, ticket, job)).await else { return };
            results.send(result).ok();
        }
    });
    queue
}

/// It blocks. A block that ends a sync is announced, because our other peers may lack it: when it
/// came by gossip we could not check it, and so did not pass it on.
fn do_job(context: &Context, ticket: Ticket, job: Job) -> Result<Input, ChainError> {
    let last_block = match &job {
        Job::Connect { blocks, last: true } => blocks.last(),
        _ => None,
    };
    let to_announce = last_block.map(|block| (block.entry().hash, announcement(block)));
    let result = context.chain.run(ticket, job)?;
    if let Some((hash, payload)) = to_announce
        && context.chain.snapshot().tip().hash == hash
    {
        context.network.publish(Topic::Blocks, payload);
    }
    Ok(result)
}
