//! Starts the network and the tasks that serve it.

use std::{path::PathBuf, sync::Arc};

use tokio::sync::{mpsc, watch};
use zpu_p2p::{
    Network, Responder,
    relay::Relay,
    sync::{Input, Role, State, Syncer},
};

use super::{
    context::Context,
    payments::{compare, gossip},
    progress, relay, snapshots,
    statistics::{self, Statistics},
    status::{SnapshotStatus, SyncStatus},
    sync,
};
use crate::{
    chain::{Chain, ChainReader},
    clock,
    mining::WorkSource,
    settings::SyncMode,
    snapshots::{Archivist, Pruner},
    submitter::Submitter,
    supervisor::{Supervisor, blocking},
    system::random_seed,
};

/// The ways into a running node. Each part of the program takes only those that it needs.
pub(crate) struct Handles {
    pub(crate) chain: ChainReader,
    pub(crate) submitter: Arc<Submitter>,
    pub(crate) work: Arc<WorkSource>,
    pub(crate) sync: SyncStatus,
    pub(crate) statistics: Statistics,
    pub(crate) network: Network,
}

/// What a node may assume at its start.
#[derive(Default)]
pub(crate) struct SavedState {
    /// It starts a network, and so has nobody to catch up with.
    pub(crate) bootstrap: bool,
    /// It has caught up in an earlier run.
    pub(crate) has_caught_up: bool,
}

/// How a node comes by old blocks, and which it keeps.
#[derive(Default)]
pub(crate) struct Retention {
    pub(crate) mode: SyncMode,
    /// How many blocks it keeps, if it prunes.
    pub(crate) kept: Option<u64>,
    /// Where it makes snapshots for others.
    pub(crate) folder: PathBuf,
}

/// Answers peers from the chain.
pub(crate) fn responder(chain: Arc<Chain>) -> Responder {
    Arc::new(move |request| chain.respond(&request))
}

/// Starts the network and every task, under `supervisor`.
pub(crate) async fn start(
    chain: Arc<Chain>,
    config: zpu_p2p::Config,
    saved: SavedState,
    retention: Retention,
    supervisor: &Supervisor,
) -> anyhow::Result<Handles> {
    let archivist = Archivist::new(&chain, retention.mode, retention.kept, random_seed()?)?;
    let snapshot_status =
        watch::Sender::new(SnapshotStatus { report: archivist.report().clone(), phase: None });
    let (network, inbox, network_task) = Network::new(config).await?;
    network.set_caught_up(saved.has_caught_up);
    network.set_earliest_body(chain.snapshot().earliest_body());
    let role = if saved.bootstrap { Role::Bootstrap } else { Role::Join };
    let mut syncer = Syncer::new(chain.params().clone(), role, fastrand::u64(..));
    // Without peers it asks for nothing. It must see the pins before its progress is shown.
    syncer.step(Input::Tick(Vec::new()), &chain.snapshot(), clock::now())?;
    let relay = Relay::new(chain.params().clone(), syncer.in_flight());
    let reports = sync::Reports {
        progress: watch::Sender::new(syncer.progress()),
        deep_forks: watch::Sender::default(),
    };
    let pace = watch::Sender::default();
    let status = SyncStatus {
        pace: pace.subscribe(),
        mode: retention.mode,
        is_bootstrap: saved.bootstrap,
        progress: reports.progress.subscribe(),
        snapshots: snapshot_status.subscribe(),
        deep_forks: reports.deep_forks.subscribe(),
    };

    let (outgoing, to_publish) = mpsc::channel(gossip::OUTGOING_QUEUE);
    let submitter = Submitter::new(chain.clone(), network.clone(), supervisor.clone(), outgoing);
    let work = WorkSource::new(chain.clone(), submitter.clone(), status.follow_progress());
    let context = Arc::new(Context {
        chain: chain.clone(),
        network: network.clone(),
        sync: status.clone(),
        submitter: submitter.clone(),
        supervisor: supervisor.clone(),
    });

    supervisor.task("snapshots", snapshots::serve(context.clone(), retention.folder));
    supervisor
        .task("archive", snapshots::run(context.clone(), archivist, work.clone(), snapshot_status));
    if let Some(kept) = retention.kept {
        supervisor.task("prune", snapshots::prune(context.clone(), Pruner::new(kept)));
    }
    supervisor.task("network", network_task);
    supervisor.task("sync", sync::run(context.clone(), syncer, reports));
    supervisor.task("relay", relay::run(context.clone(), relay, inbox.blocks));
    supervisor.task("payments-in", gossip::receive(context.clone(), inbox.transactions));
    supervisor.task("payments-out", gossip::publish(context.clone(), to_publish));
    supervisor.task("mempool-answers", compare::answer(context.clone(), inbox.mempool_queries));
    supervisor.task("mempool-questions", compare::ask(context.clone()));
    supervisor.task("progress", progress::log(context.clone(), pace));
    let statistics = Statistics::new(ChainReader::new(chain.clone()), status.clone())?;
    supervisor.task("statistics", statistics::run(context.clone(), statistics.clone()));
    supervisor.task("weights", prepare_weights(context));
    Ok(Handles {
        chain: ChainReader::new(chain),
        submitter,
        work,
        sync: status,
        statistics,
        network,
    })
}

/// While the node is synced, derives the weights that the next blocks will need.
async fn prepare_weights(context: Arc<Context>) {
    let mut tips = context.chain.follow_written();
    let mut progress = context.sync.follow_progress();
    while progress.wait_for(|progress| progress.state == State::Synced).await.is_ok() {
        let chain = context.chain.clone();
        blocking(move || chain.prepare_weights()).await;
        tips.changed().await.ok();
    }
}
