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

static BACKGROUND: LazyLock<Background> = LazyLock::new(|| Background::new("background", 19));

pub(super) async fn run(
    context: Arc<Context>,
    mut archivist: Archivist,
    work: Arc<WorkSource>,
    status: watch::Sender<SnapshotStatus>,
) {
    // The machine bounds its own requests, and so this queue.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let mut meter = PhaseMeter::default();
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
        let has_peers = !context.network.info().borrow().peers.is_empty();
        let seconds_left = meter.note(&report, has_peers);
        let phase = report.phase.map(|phase| for_users(phase, seconds_left));
        status.send_replace(SnapshotStatus { report, phase });
    }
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
        let result;
        (result, pruner) = blocking(move || (pruner.run(&chain), pruner)).await;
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
