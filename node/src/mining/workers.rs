//! The node's own workers under `--mine`: it gives the worker pool its work, and submits what they find.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use zpu_consensus::{Address, ChainIndex, Hash, amount, target};
use zpu_miner_gpu::{
    DeviceState, DeviceStatus, MiningSettings, Pool, PoolStatus, Solution, Verdict,
};

use super::{
    farm::{Effort, Farm, Finder},
    source::WorkSource,
    templates::Work,
};
use crate::{chain::ChainReader, clock, ledger::ChainError, supervisor::Supervisor};

/// The wait after work could not be built.
const RETRY: Duration = Duration::from_secs(1);
const THREAD_CHECK: Duration = Duration::from_millis(500);
/// The rate is logged this soon after the start, and then at each [`REPORT_INTERVAL`].
const FIRST_REPORT: Duration = Duration::from_secs(10);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);

/// Whether a worker has been given up, or is not back from a failure.
pub(crate) fn is_down(device: &DeviceStatus) -> bool {
    match device.state {
        DeviceState::Failed | DeviceState::Stopped => true,
        DeviceState::Starting => device.errors > 0,
        DeviceState::Idle | DeviceState::Mining => false,
    }
}

pub(crate) struct Miner {
    chain: ChainReader,
    source: Arc<WorkSource>,
    farm: Arc<Mutex<Farm>>,
    supervisor: Supervisor,
    /// The worker pool, or `None` once stopped.
    pool: RwLock<Option<Pool>>,
}

impl Miner {
    /// Starts the workers, which mine whenever the node has caught up.
    pub(crate) fn start(
        source: Arc<WorkSource>,
        farm: Arc<Mutex<Farm>>,
        settings: &MiningSettings,
        coinbase: Address,
        supervisor: &Supervisor,
    ) -> Result<Arc<Self>, zpu_miner_gpu::Error> {
        farm.lock().note_workers(clock::unix_ms());
        let chain = ChainReader::new(source.chain.clone());
        let submit = {
            let source = source.clone();
            let farm = farm.clone();
            let must_panic = supervisor.must_kill("pool-thread");
            move |solution: Solution| {
                assert!(!must_panic, "--kill-task names it");
                let finder = Finder::Worker(solution.device);
                let record = |paid, _| farm.lock().record(paid, finder, clock::unix_ms());
                match source.solve(solution.work_id, solution.nonce, record) {
                    Ok(Some(paid)) => {
                        tracing::info!(
                            height = paid.height,
                            hash = %paid.hash,
                            "found a block, and earned {} ZPU",
                            amount::format(paid.amount)
                        );
                        Verdict::Accepted { block_hash: paid.hash.0 }
                    }
                    Ok(None) | Err(ChainError::Stopping) => Verdict::Stale,
                    Err(error) => Verdict::Rejected { reason: error.to_string() },
                }
            }
        };
        let pool = RwLock::new(Some(Pool::launch(settings, submit)?));
        let miner = Arc::new(Self { chain, source, farm, supervisor: supervisor.clone(), pool });
        supervisor.task("miner-work", miner.clone().feed(coinbase));
        supervisor.task("miner-threads", miner.clone().watch_threads());
        supervisor.task("miner-report", miner.clone().report());
        Ok(miner)
    }

    async fn report(self: Arc<Self>) {
        let first_report = tokio::time::Instant::now() + FIRST_REPORT;
        let mut timer = tokio::time::interval_at(first_report, REPORT_INTERVAL);
        loop {
            timer.tick().await;
            let PoolStatus { mining, attempts_per_s, accepted, rejected, orphaned, .. } =
                self.status();
            if mining {
                tracing::info!(
                    found = accepted,
                    orphaned,
                    rejected,
                    "mining at {attempts_per_s:.0} attempts/s"
                );
            }
        }
    }

    /// Like [`Miner::status`], without a look at the found blocks' fates.
    pub(crate) fn workers(&self) -> PoolStatus {
        let mut status = self.pool.read().as_ref().map(Pool::status).unwrap_or_default();
        if status.devices.iter().all(is_down) {
            status.mining = false;
        }
        status
    }

    async fn watch_threads(self: Arc<Self>) {
        loop {
            tokio::time::sleep(THREAD_CHECK).await;
            if let Some(name) = self.pool.read().as_ref().and_then(Pool::lost_thread) {
                self.supervisor.fail(format!("the thread {name} ended"));
            }
        }
    }

    /// Keeps the pool on the newest work, and counts the attempts that each work has had.
    async fn feed(self: Arc<Self>, coinbase: Address) {
        let mut current: Option<Work> = None;
        let mut counted_attempts = 0;
        loop {
            let work = self.source.work(coinbase, current.as_ref().map(|work| work.id)).await;
            let given = work.as_ref().ok().and_then(Option::as_ref);
            if let Some(ended) = &current {
                let attempts = self.workers().attempts.saturating_sub(counted_attempts);
                counted_attempts += attempts;
                let effort = Effort { attempts, block_difficulty: ended.header.difficulty };
                self.farm.lock().count_effort(effort, clock::unix_ms());
            }
            current = given.cloned();
            if let Some(pool) = &*self.pool.read() {
                pool.set_work(given.map(|work| self.for_pool(work)));
            }
            match work {
                Ok(Some(_)) => {}
                Ok(None) => {
                    tracing::info!(
                        "mining waits until the node has caught up with a peer; to start a network alone, pass --bootstrap"
                    );
                    if !self.source.wait_until_caught_up().await {
                        return;
                    }
                }
                Err(error) => {
                    tracing::error!("cannot build a block to mine: {error}");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    fn for_pool(&self, work: &Work) -> zpu_miner_gpu::Work {
        zpu_miner_gpu::Work {
            id: work.id,
            height: work.header.height,
            parent: work.header.parent.0,
            profile: self.chain.params().pow_profile,
            epoch_seed: work.epoch_seed,
            next_epoch_seed: work.next_epoch_seed,
            challenge: work.header.attempt().challenge,
            target: target(work.header.difficulty),
        }
    }

    /// Rates, errors and found blocks, each with its fate as of now.
    pub(crate) fn status(&self) -> PoolStatus {
        if let Some(pool) = &*self.pool.read() {
            // A snapshot for each block, because one may be found while they are reviewed.
            pool.review_found(|height, hash| {
                self.chain.snapshot().best_hash(height) == Ok(Some(Hash(*hash)))
            });
        }
        self.workers()
    }

    /// Lets the workers rest until [`Miner::resume`], or a restart of the node.
    pub(crate) fn pause(&self) {
        if let Some(pool) = &*self.pool.read() {
            pool.set_paused(true);
        }
        tracing::info!("mining is paused");
    }

    pub(crate) fn resume(&self) {
        if let Some(pool) = &*self.pool.read() {
            pool.set_paused(false);
        }
        tracing::info!("mining is resumed");
    }

    /// Ends the workers, and waits for them.
    pub(crate) fn stop(&self) {
        let pool = self.pool.write().take();
        drop(pool);
    }
}
