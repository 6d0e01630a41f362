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

use super::{Node, progress::duration};
use crate::{
    background::Background,
    clock,
    snapshots::{
        Archivist, ConnectedPeer, ConnectedPeers, Input, Output, Phase, Pruner, Report, Snapshots,
    },
    supervisor::blocking,
};

const TICK: Duration = Duration::from_millis(100);
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);
/// Joining is logged at this interval, and what follows it a thirtieth as often.
const LOG_INTERVAL: Duration = Duration::from_secs(2);

/// The archivist's report, and the time that its phase is likely to take yet.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub(crate) report: Report,
    pub(crate) seconds_left: Option<f64>,
}

static BACKGROUND: LazyLock<Background> = LazyLock::new(|| Background::new("background", 19));

pub(super) async fn run(
    node: Arc<Node>,
    mut archivist: Archivist,
    standing: watch::Sender<Standing>,
) {
    // The machine bounds its own requests, and so this queue.
    let (results, mut inputs) = mpsc::unbounded_channel();
    let (mut pace, mut ticked) = (Pace::default(), Instant::now());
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
            Input::Tick(connected_peers(&node))
        });
        let outputs;
        let (chain, generation) = (node.chain.clone(), node.chain.ledger.generation());
        (archivist, outputs) = blocking(move || {
            let is_urgent = archivist.report().is_joining || archivist.report().phase.is_none();
            let step = || chain.ledger.stop_on_failure(archivist.step(&chain, input, clock::now()));
            let outputs = if is_urgent { step() } else { BACKGROUND.run(step) };
            (archivist, outputs)
        })
        .await;
        let Ok(outputs) = outputs else { return };
        if generation != node.chain.ledger.generation() {
            node.templates.release_snapshot();
        }
        outputs.into_iter().for_each(|output| carry_out(&node, output, results.clone()));
        let report = archivist.report().clone();
        let seconds_left = report.phase.and_then(|phase| pace.note(phase, report.is_joining));
        standing.send_replace(Standing { report, seconds_left });
    }
}

fn connected_peers(node: &Node) -> ConnectedPeers {
    let deep_forks = node.deep_forks.borrow().clone();
    let peers = node.network.peer_reports().into_iter();
    peers.map(|peer| ConnectedPeer::new(peer, deep_forks.contains(&peer.id))).collect()
}

fn carry_out(node: &Node, output: Output, results: mpsc::UnboundedSender<Input>) {
    let network = node.network.clone();
    match output {
        Output::Ask(ticket, peer, question) => {
            node.supervisor.errand("snapshot-question", async move {
                results
                    .send(Input::Answer(ticket, network.ask_snapshot(peer, question).await))
                    .ok();
            })
        }
        Output::Request(replay, ticket, peer, request) => {
            node.supervisor.errand("replay-request", async move {
                results
                    .send(Input::Response(replay, ticket, network.request(peer, request).await))
                    .ok();
            })
        }
        Output::Ban(ban) => network.ban(ban),
    }
}

/// The first sight of the present phase, and the last line about it.
#[derive(Default)]
struct Pace(Option<(Phase, Instant, Instant)>);

impl Pace {
    /// Logs the phase now and then, and gives the seconds that it has left.
    fn note(&mut self, phase: Phase, is_joining: bool) -> Option<f64> {
        let Phase { name, done, total } = phase;
        let is_new = self.0.is_none_or(|(first, ..)| first.name != name || first.done > done);
        self.0.take_if(|_| is_new);
        let (first, began, logged) = self.0.get_or_insert((phase, Instant::now(), Instant::now()));
        let left = (done > first.done).then(|| {
            began.elapsed().as_secs_f64() * (total - done) as f64 / (done - first.done) as f64
        });
        if is_new || logged.elapsed() > LOG_INTERVAL * if is_joining { 1 } else { 30 } {
            *logged = Instant::now();
            let left =
                left.map_or(String::new(), |seconds| format!(", {} left", duration(seconds)));
            tracing::info!("{}: {done} of {total}{left}", describe(name));
        }
        left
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

pub(super) async fn prune(node: Arc<Node>, mut pruner: Pruner) {
    loop {
        let chain = node.chain.clone();
        let result;
        (result, pruner) = blocking(move || (pruner.run(&chain), pruner)).await;
        if result.is_err() {
            return;
        }
        sleep(PRUNE_INTERVAL).await;
    }
}

/// Offers snapshots to peers, and gives the task that makes them.
pub(super) fn serve(node: Arc<Node>, folder: PathBuf) -> impl Future<Output = ()> {
    let snapshots = Arc::new(Snapshots::new(node.chain.params().clone(), folder));
    let (server, chain) = (snapshots.clone(), node.chain.clone());
    node.network.serve_snapshots(Arc::new(move |question| {
        let answer = server.answer(&chain.snapshot(), question, clock::now().steady_ms);
        chain.ledger.stop_on_failure(answer).unwrap_or(Answer::Busy)
    }));
    async move {
        loop {
            sleep(2 * TICK).await;
            let (snapshots, chain) = (snapshots.clone(), node.chain.clone());
            blocking(move || snapshots.prepare(&chain.snapshot(), clock::now().steady_ms)).await;
        }
    }
}
