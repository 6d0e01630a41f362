//! Drives the archivist, the pruner and the server of snapshots.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};
use zpu_p2p::wire::snapshots::Answer;
use zpu_support::time::format_duration;

use super::{context::Context, status::SnapshotStatus};
use crate::{
    background::Background,
    clock,
    mining::WorkSource,
    snapshots::{
        Archivist, ConnectedPeer, ConnectedPeers, Input, Output, Phase, Pruner, Snapshots,
    },
    supervisor::blocking,
};

const TICK: Duration = Duration::from_millis(100);
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL_WHILE_JOINING: Duration = Duration::from_secs(2);
const LOG_INTERVAL_AFTERWARDS: Duration = Duration::from_secs(60);

static BACKGROUND: LazyLock<Background> = LazyLock::new(|| Background::new("background", 19));

pub(super) async fn run(
    context: Arc<Context>,
    mut archivist: Archivist,
    work: Arc<WorkSource>,
    status: watch::Sender<SnapshotStatus>,
) {
    // The machine bounds its own requests, and so this queue.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let mut pace = None;
    let mut ticked = Instant::now();
    loop {
        let patience = if archivist.report().has_work { Duration::ZERO } else { TICK };
        let result = if ticked.elapsed() < TICK {
            timeout(patience, inputs.recv()).await.ok().flatten()
        } else {
            None
        };
        // Results that came during a long step go first, or their peers would look silent.
        let input = result.or_else(|| inputs.try_recv().ok()).unwrap_or_else(|| {
            ticked = Instant::now();
            Input::Tick(connected_peers(&context))
        });
        let outputs;
        let chain = context.chain.clone();
        let generation = context.chain.generation();
        (archivist, outputs) = blocking(move || {
            let is_urgent = archivist.report().is_joining || archivist.report().phase.is_none();
            let step = || chain.access(|chain| archivist.step(chain, input, clock::now()));
            let outputs = if is_urgent { step() } else { BACKGROUND.run(step) };
            (archivist, outputs)
        })
        .await;
        let Ok(outputs) = outputs else { return };
        if generation != context.chain.generation() {
            work.release_snapshot();
        }
        for output in outputs {
            carry_out(&context, output, results.clone());
        }
        let report = archivist.report().clone();
        let seconds_left =
            report.phase.and_then(|phase| Pace::note(&mut pace, phase, report.is_joining));
        status.send_replace(SnapshotStatus { report, seconds_left });
    }
}

fn connected_peers(context: &Context) -> ConnectedPeers {
    let deep_forks = context.sync.deep_forks();
    let peers = context.network.peer_reports().into_iter();
    peers.map(|peer| ConnectedPeer::new(peer, deep_forks.contains(&peer.id))).collect()
}

fn carry_out(context: &Context, output: Output, results: mpsc::UnboundedSender<Input>) {
    let network = context.network.clone();
    match output {
        Output::Ask(ticket, peer, question) => {
            context.supervisor.short_task("snapshot-question", async move {
                results
                    .send(Input::Answer(ticket, network.ask_snapshot(peer, question).await))
                    .ok();
            })
        }
        Output::Request(replay, ticket, peer, request) => {
            context.supervisor.short_task("replay-request", async move {
                results
                    .send(Input::Response(replay, ticket, network.request(peer, request).await))
                    .ok();
            })
        }
        Output::Ban(ban) => network.ban(ban),
    }
}

/// How fast the present phase goes.
struct Pace {
    /// The phase as it was first seen, at `began`.
    first: Phase,
    began: Instant,
    logged: Instant,
}

impl Pace {
    /// Logs the phase now and then, and gives the seconds that it has left.
    fn note(pace: &mut Option<Self>, phase: Phase, is_joining: bool) -> Option<f64> {
        let Phase { name, done, total } = phase;
        let is_new =
            pace.as_ref().is_none_or(|pace| pace.first.name != name || pace.first.done > done);
        if is_new {
            *pace = None;
        }
        let now = Instant::now();
        let pace = pace.get_or_insert(Self { first: phase, began: now, logged: now });
        let left = pace.seconds_left(phase);
        let interval =
            if is_joining { LOG_INTERVAL_WHILE_JOINING } else { LOG_INTERVAL_AFTERWARDS };
        if is_new || pace.logged.elapsed() > interval {
            pace.logged = now;
            let left = left
                .map_or(String::new(), |seconds| format!(", {} left", format_duration(seconds)));
            tracing::info!("{}: {done} of {total}{left}", describe(name));
        }
        left
    }

    fn seconds_left(&self, phase: Phase) -> Option<f64> {
        if phase.done <= self.first.done {
            return None;
        }
        let seconds_each =
            self.began.elapsed().as_secs_f64() / (phase.done - self.first.done) as f64;
        Some(seconds_each * (phase.total - phase.done) as f64)
    }
}

/// A phase, for people.
pub(crate) fn describe(name: &str) -> &'static str {
    match name {
        "headers" => "fetching headers",
        "proofs" => "checking proofs",
        "state" => "fetching the snapshot's accounts, in chunks",
        "check" => "checking the accounts against their header",
        "verify" => "verifying the blocks below the snapshot",
        "fork" => "replaying a heavier fork from genesis",
        _ => "fetching and verifying blocks",
    }
}

pub(super) async fn prune(context: Arc<Context>, mut pruner: Pruner) {
    loop {
        let chain = context.chain.clone();
        let result;
        (result, pruner) = blocking(move || (pruner.run(&chain), pruner)).await;
        if result.is_err() {
            return;
        }
        sleep(PRUNE_INTERVAL).await;
    }
}

/// Offers snapshots to peers, and gives the task that makes them.
pub(super) fn serve(context: Arc<Context>, folder: PathBuf) -> impl Future<Output = ()> {
    let snapshots = Arc::new(Snapshots::new(context.chain.params().clone(), folder));
    let server = snapshots.clone();
    let chain = context.chain.clone();
    context.network.serve_snapshots(Arc::new(move |question| {
        let now_ms = clock::now().steady_ms;
        let answer = chain.access(|chain| server.answer(&chain.snapshot(), question, now_ms));
        answer.unwrap_or(Answer::Busy)
    }));
    async move {
        loop {
            sleep(2 * TICK).await;
            let snapshots = snapshots.clone();
            let chain = context.chain.clone();
            blocking(move || snapshots.prepare(&chain.snapshot(), clock::now().steady_ms)).await;
        }
    }
}
