//! The tasks that join a [`Chain`] to the network and to miners.

mod early;
mod miner;
mod payments;
mod progress;
mod regtest;
mod relay;
mod snapshots;
mod sync;
mod warnings;

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, watch};
use zpu_consensus::{Address, Block, RuleError, Transaction};
use zpu_p2p::{
    Network, PeerId, Responder,
    relay::Relay,
    sync::{Progress, State, Syncer},
    wire::{Response, Topic},
};

pub(crate) use self::{
    miner::Miner,
    progress::Meter,
    snapshots::describe as describe_phase,
    warnings::{CODES as WARNING_CODES, Warnings},
};
use crate::{
    chain::Chain,
    clock,
    folder::random_seed,
    ledger::{ChainError, Placement},
    mining::farm::{Farm, Paid},
    mining::templates::{Templates, Work},
    snapshots::{Archivist, Pruner},
    supervisor::{Supervisor, blocking},
};

/// A write that takes longer than this has probably failed.
const WRITE_PATIENCE: Duration = Duration::from_secs(5);

/// A chain on a network.
pub(crate) struct Node {
    pub(crate) chain: Arc<Chain>,
    pub(crate) network: Network,
    pub(crate) progress: watch::Receiver<Progress>,
    pub(crate) archive: watch::Receiver<snapshots::Standing>,
    /// The peers whose heavier branch leaves ours below the blocks that are kept.
    deep_forks: watch::Receiver<Vec<PeerId>>,
    /// Held for reading while a payment from the API is pooled. It is false from before the pool's
    /// last save, which would miss a later one.
    pub(crate) takes_payments: RwLock<bool>,
    /// How many blocks it keeps, if it prunes.
    pub(crate) kept: Option<u64>,
    pub(crate) farm: Mutex<Farm>,
    pub(crate) templates: Templates,
    early: early::Held,
    supervisor: Supervisor,
    outgoing: mpsc::Sender<Transaction>,
}

/// What a node may assume at its start.
#[derive(Default)]
pub(crate) struct Past {
    /// It starts a network, and so has nobody to catch up with.
    pub(crate) bootstrap: bool,
    /// It has caught up in an earlier run.
    pub(crate) has_caught_up: bool,
    pub(crate) farm: Farm,
}

/// How a node comes by old blocks, and which it keeps.
#[derive(Default)]
pub(crate) struct Keeping {
    pub(crate) joins_from_snapshot: bool,
    pub(crate) kept: Option<u64>,
    /// Where it makes snapshots for others.
    pub(crate) folder: PathBuf,
}

/// Answers peers from the chain.
pub(crate) fn responder(chain: Arc<Chain>) -> Responder {
    Arc::new(move |request| {
        chain
            .ledger
            .stop_on_failure(zpu_p2p::respond(&chain.ledger.latest(), &request))
            .unwrap_or(Response::Busy)
    })
}

impl Node {
    /// Starts the network and every task, under `supervisor`.
    pub(crate) async fn start(
        chain: Arc<Chain>,
        config: zpu_p2p::Config,
        past: Past,
        keeping: Keeping,
        supervisor: &Supervisor,
    ) -> anyhow::Result<Arc<Self>> {
        let archivist =
            Archivist::new(&chain, keeping.joins_from_snapshot, keeping.kept, random_seed()?)?;
        let (standing, archive) = watch::channel(snapshots::Standing {
            report: archivist.report().clone(),
            seconds_left: None,
        });
        let (network, inbox, network_task) = Network::new(config).await?;
        network.set_caught_up(past.has_caught_up);
        network.set_earliest_body(chain.snapshot().earliest_body());
        let syncer = Syncer::new(chain.params().clone(), past.bootstrap, fastrand::u64(..));
        let relay = Relay::new(chain.params().clone(), syncer.in_flight());
        let reports = sync::Reports {
            progress: watch::Sender::new(syncer.progress()),
            deep_forks: watch::Sender::default(),
        };
        let (outgoing, to_publish) = mpsc::channel(payments::gossip::OUTGOING_QUEUE);
        let node = Arc::new(Self {
            chain,
            network,
            progress: reports.progress.subscribe(),
            archive,
            deep_forks: reports.deep_forks.subscribe(),
            takes_payments: RwLock::new(true),
            kept: keeping.kept,
            farm: past.farm.into(),
            templates: Templates::new(fastrand::u32(..)),
            early: early::Held::default(),
            supervisor: supervisor.clone(),
            outgoing,
        });
        supervisor.task("snapshots", snapshots::serve(node.clone(), keeping.folder));
        supervisor.task("archive", snapshots::run(node.clone(), archivist, standing));
        if let Some(kept) = keeping.kept {
            supervisor.task("prune", snapshots::prune(node.clone(), Pruner::new(kept)));
        }
        supervisor.task("network", network_task);
        supervisor.task("sync", sync::run(node.clone(), syncer, reports));
        supervisor.task("relay", relay::run(node.clone(), relay, inbox.blocks));
        supervisor.task("payments-in", payments::gossip::receive(node.clone(), inbox.transactions));
        supervisor.task("payments-out", payments::gossip::publish(node.clone(), to_publish));
        let queries = inbox.mempool_queries;
        supervisor.task("mempool-answers", payments::compare::answer(node.clone(), queries));
        supervisor.task("mempool-questions", payments::compare::ask(node.clone()));
        supervisor.task("progress", progress::log(node.clone()));
        supervisor.task("weights", node.clone().prepare_weights());
        Ok(node)
    }

    /// Takes a block from the API or a miner, and announces it if it is the new tip. It blocks
    /// until the block is on disk, and the announcement does not wait for that.
    pub(crate) fn submit(self: &Arc<Self>, block: Block) -> Result<Placement, ChainError> {
        if self.chain.ledger.has(&block.header.hash())? {
            return Ok(Placement::Known);
        }
        let header = match self.chain.ledger.link(&block.header, clock::unix_ms()) {
            Err(ChainError::Rule(RuleError::TooEarly { wait_ms })) => {
                self.hold(block, wait_ms)?;
                return Err(RuleError::TooEarly { wait_ms }.into());
            }
            linked => linked?,
        };
        let announce = |payload| self.network.publish(Topic::Blocks, payload);
        self.chain.submit_linked(header, block.transactions, announce)
    }

    /// Work that pays `miner`, or `None` while the node has not caught up. If that work is still
    /// `after`, this waits for newer. Without `after`, it has every payment accepted so far.
    pub(crate) async fn work(
        self: &Arc<Self>,
        miner: Address,
        after: Option<u64>,
    ) -> Result<Option<Work>, ChainError> {
        let mut snapshots = self.chain.ledger.follow_latest();
        while self.progress.borrow().caught_up {
            snapshots.mark_unchanged();
            if after.is_none() {
                // Work on a tip that is still being written has no payments.
                let work = self.chain.ledger.latest().tip().total_work;
                let mut written = self.chain.ledger.follow_written();
                let is_written = written.wait_for(|written| written.tip().total_work >= work);
                drop(tokio::time::timeout(WRITE_PATIENCE, is_written).await);
            }
            let issue = if after.is_none() { Templates::whole_work } else { Templates::work };
            let node = self.clone();
            let work = blocking(move || {
                node.chain.ledger.stop_on_failure(issue(
                    &node.templates,
                    &node.chain,
                    miner,
                    clock::now(),
                ))
            })
            .await?;
            if Some(work.id) != after {
                return Ok(Some(work));
            }
            let fresh_ms = work.fresh_until_ms.saturating_sub(clock::now().steady_ms);
            tokio::time::timeout(Duration::from_millis(fresh_ms), snapshots.changed()).await.ok();
        }
        Ok(None)
    }

    /// Takes a miner's nonce. `None` means that its work is stale. It blocks.
    pub(crate) fn solve(
        self: &Arc<Self>,
        work_id: u64,
        nonce: u64,
    ) -> Result<Option<Paid>, ChainError> {
        let block = self.templates.solve(&self.chain, work_id, nonce);
        block.map_or(Ok(None), |block| self.submit_mined(block))
    }

    /// Takes a block made of our own work. `None` means that it is not the new tip. It blocks.
    pub(crate) fn submit_mined(self: &Arc<Self>, block: Block) -> Result<Option<Paid>, ChainError> {
        let paid = Paid::of(self.chain.params(), &block);
        Ok((self.submit(block)? == Placement::Tip).then_some(paid))
    }

    /// Gossips a transaction that the pool has taken. If the queue is full, peers get it when
    /// they next compare pools.
    pub(crate) fn gossip(&self, transaction: Transaction) {
        self.outgoing.try_send(transaction).ok();
    }

    async fn prepare_weights(self: Arc<Self>) {
        let (mut snapshots, mut progress) =
            (self.chain.ledger.follow_written(), self.progress.clone());
        while progress.wait_for(|progress| progress.state == State::Synced).await.is_ok() {
            let chain = self.chain.clone();
            blocking(move || chain.ledger.prepare_weights()).await;
            snapshots.changed().await.ok();
        }
    }
}
