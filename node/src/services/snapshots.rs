//! Drives the archivist, the pruner and the server of snapshots.

use std::{
    path::PathBuf,
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};
use zpu_p2p::wire::snapshots::Answer;

use super::{context::Context, estimate::Estimator, status::SnapshotStatus};
use crate::{
    background::Background,
    clock,
    mining::WorkSource,
    pace,
    snapshots::{
        Activity, Archivist, ConnectedPeer, ConnectedPeers, Input, JOIN_STAGES, Output, Phase,
        Pruner, Report, Snapshots,
    },
    supervisor::blocking,
};

const TICK: Duration = Duration::from_millis(100);
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
const LOG_INTERVAL_WHILE_JOINING: Duration = Duration::from_secs(2);
const LOG_INTERVAL_AFTERWARDS: Duration = Duration::from_secs(60);

/// The lowest priority that there is.
const NICENESS: i32 = 19;

static BACKGROUND: LazyLock<Background> = LazyLock::new(|| Background::new("background", NICENESS));

pub(super) async fn run(
    context: Arc<Context>,
    mut archivist: Archivist,
    work: Arc<WorkSource>,
    status: watch::Sender<SnapshotStatus>,
) {
    // The machine bounds its own requests, and so this queue.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let mut meter = PhaseMeter::default();
    let mut last_tick = Instant::now();
    loop {
        let has_work = archivist.report().has_work;
        let wait = if has_work { Duration::ZERO } else { TICK };
        let input = next_input(&context, &mut inputs, wait, &mut last_tick).await;
        let chain = context.chain.clone();
        let generation = context.chain.generation();
        let (returned, outputs) = blocking(move || {
            // Once the node has joined, the rest of the work must not delay a block at the tip.
            let is_urgent = archivist.report().is_joining || archivist.report().phase.is_none();
            let step = || chain.access(|chain| archivist.step(chain, input, clock::now()));
            let outputs = if is_urgent { step() } else { BACKGROUND.run(step) };
            (archivist, outputs)
        })
        .await;
        archivist = returned;
        let Ok(outputs) = outputs else { return };
        if generation != context.chain.generation() {
            work.release_snapshot();
        }
        for output in outputs {
            carry_out(&context, output, results.clone());
        }
        let report = archivist.report().clone();
        let has_peers = !context.network.info().borrow().peers.is_empty();
        let seconds_left = meter.note(&report, has_peers);
        let phase = report.phase.map(|phase| for_users(phase, seconds_left));
        status.send_replace(SnapshotStatus { report, phase });
    }
}

/// The next result of a request, or a tick if none comes within `wait` or a tick is due.
async fn next_input(
    context: &Context,
    results: &mut mpsc::UnboundedReceiver<Input>,
    wait: Duration,
    last_tick: &mut Instant,
) -> Input {
    if last_tick.elapsed() < TICK
        && let Ok(Some(result)) = timeout(wait, results.recv()).await
    {
        return result;
    }
    // Results that came during a long step go first, or their peers would look silent.
    if let Ok(result) = results.try_recv() {
        return result;
    }
    *last_tick = Instant::now();
    Input::Tick(connected_peers(context))
}

fn connected_peers(context: &Context) -> ConnectedPeers {
    let deep_forks = context.sync.deep_forks();
    let mut other_branches = Vec::new();
    for (id, peer) in &context.network.info().borrow().peers {
        if peer.is_on_other_branch || peer.has_other_rules {
            other_branches.push(*id);
        }
    }
    let peers = context.network.peer_reports().into_iter();
    peers.map(|peer| ConnectedPeer::new(peer, &deep_forks, &other_branches)).collect()
}

fn carry_out(context: &Context, output: Output, results: mpsc::UnboundedSender<Input>) {
    let network = context.network.clone();
    match output {
        Output::Ask(ticket, peer, question) => {
            context.supervisor.short_task("snapshot-question", async move {
                let answer = network.ask_snapshot(peer, question).await;
                results.send(Input::Answer(ticket, answer)).ok();
            })
        }
        Output::Request(replay, ticket, peer, request) => {
            context.supervisor.short_task("replay-request", async move {
                let response = network.request(peer, request).await;
                results.send(Input::Response(replay, ticket, response)).ok();
            })
        }
        Output::Ban(ban) => network.ban(ban),
    }
}

/// Follows the pace of the present phase, and logs the phase now and then.
#[derive(Default)]
struct PhaseMeter {
    activity: Option<Activity>,
    estimator: Estimator,
    /// The phase that was last logged, and when.
    logged: Option<(Phase, Instant)>,
}

impl PhaseMeter {
    /// Gives the seconds that the phase has left, if they can be told.
    fn note(&mut self, report: &Report, has_peers: bool) -> Option<f64> {
        let activity = report.phase.map(|phase| phase.activity);
        if activity != self.activity || !has_peers {
            self.activity = activity;
            self.estimator = Estimator::default();
        }
        let phase = report.phase?;
        self.estimator.record(clock::now().steady_ms, phase.done);
        let estimate = self.estimator.estimate(phase.done, phase.total);
        let can_tell = phase.activity.is_predictable() && report.need.is_none();
        let seconds_left = estimate.filter(|_| can_tell).map(|estimate| estimate.seconds_left);
        let interval =
            if report.is_joining { LOG_INTERVAL_WHILE_JOINING } else { LOG_INTERVAL_AFTERWARDS };
        let is_news = self.logged.is_none_or(|(logged, at)| {
            logged.activity.name() != phase.activity.name()
                || (logged != phase && at.elapsed() > interval)
        });
        if is_news {
            self.logged = Some((phase, Instant::now()));
            tracing::info!("{}", for_users(phase, seconds_left).summary());
        }
        seconds_left
    }
}

fn for_users(phase: Phase, seconds_left: Option<f64>) -> zpu_api::Phase {
    let stage = phase.activity.stage();
    zpu_api::Phase {
        name: phase.activity.name().into(),
        description: phase.activity.description().into(),
        stage,
        stages: stage.map(|_| JOIN_STAGES),
        done: phase.done,
        total: phase.total,
        seconds_left,
    }
}

pub(super) async fn prune(context: Arc<Context>, mut pruner: Pruner) {
    loop {
        let chain = context.chain.clone();
        let (result, returned) = blocking(move || (pruner.run(&chain), pruner)).await;
        pruner = returned;
        if result.is_err() {
            return;
        }
        pace::sleep(PRUNE_INTERVAL).await;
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
            pace::sleep(2 * TICK).await;
            let snapshots = snapshots.clone();
            let chain = context.chain.clone();
            blocking(move || snapshots.prepare(&chain.snapshot(), clock::now().steady_ms)).await;
        }
    }
}
