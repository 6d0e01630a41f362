//! The node's own workers.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, RwLock};
use zpu_consensus::{Address, ChainIndex, Hash, amount, target};
use zpu_miner_gpu::{DeviceState, DeviceStatus, MiningSettings, Pool, PoolStatus, Verdict};

use super::Node;
use crate::{
    clock,
    ledger::ChainError,
    mining::farm::{Earned, Earnings},
    mining::templates::Work,
};

/// The wait after work could not be built.
const RETRY: Duration = Duration::from_secs(1);
const THREAD_CHECK: Duration = Duration::from_millis(500);
/// The rate is logged after this time, and then at six times this interval.
const FIRST_REPORT: Duration = Duration::from_secs(10);

/// Whether a worker has been given up, or is not back from a failure.
pub(super) fn is_down(device: &DeviceStatus) -> bool {
    match device.state {
        DeviceState::Failed | DeviceState::Stopped => true,
        DeviceState::Starting => device.errors > 0,
        DeviceState::Idle | DeviceState::Mining => false,
    }
}

pub(crate) struct Miner {
    node: Arc<Node>,
    /// `None` once stopped.
    pool: RwLock<Option<Pool>>,
    earnings: Arc<Mutex<Earnings>>,
}

impl Miner {
    /// Starts the workers, which mine whenever the node has caught up.
    pub(crate) fn start(
        node: Arc<Node>,
        args: &MiningSettings,
        coinbase: Address,
    ) -> Result<Arc<Self>, zpu_miner_gpu::Error> {
        let earnings = Arc::new(Mutex::new(Earnings::new(clock::unix_ms())));
        let (judge, account) = (node.clone(), earnings.clone());
        let pool = Pool::launch(args, move |solution| {
            assert!(!judge.supervisor.dooms("pool-thread"), "--kill-task names it");
            match judge.solve(solution.work_id, solution.nonce) {
                Ok(Some(paid)) => {
                    tracing::info!(height = paid.height, hash = %paid.hash, "found a block, and earned {} ZPU", amount::format(paid.amount));
                    let snapshot = judge.chain.snapshot();
                    account.lock().add(&snapshot, paid);
                    judge.farm.lock().takings.count_block(paid, &snapshot, clock::unix_ms());
                    Verdict::Accepted { block_hash: paid.hash.0 }
                }
                Ok(None) | Err(ChainError::Stopping) => Verdict::Stale,
                Err(error) => Verdict::Rejected { reason: error.to_string() },
            }
        })?;
        let miner = Arc::new(Self { node, pool: RwLock::new(Some(pool)), earnings });
        miner.node.supervisor.task("miner-work", miner.clone().feed(coinbase));
        miner.node.supervisor.task("miner-threads", miner.clone().watch_threads());
        miner.node.supervisor.task("miner-report", miner.clone().report());
        Ok(miner)
    }

    async fn report(self: Arc<Self>) {
        let mut timer =
            tokio::time::interval_at(tokio::time::Instant::now() + FIRST_REPORT, 6 * FIRST_REPORT);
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

    pub(crate) fn earned(&self) -> Earned {
        let earnings = self.earnings.lock();
        earnings.as_of(&self.node.chain.snapshot())
    }

    /// Like [`Miner::status`], without a look at the found blocks' fates.
    pub(crate) fn workers(&self) -> PoolStatus {
        let mut status = self.pool.read().as_ref().map(Pool::status).unwrap_or_default();
        status.mining &= !status.devices.iter().all(is_down);
        status
    }

    async fn watch_threads(self: Arc<Self>) {
        loop {
            tokio::time::sleep(THREAD_CHECK).await;
            if let Some(name) = self.pool.read().as_ref().and_then(Pool::lost_thread) {
                self.node.supervisor.fail(format!("the thread {name} ended"));
            }
        }
    }

    async fn feed(self: Arc<Self>, coinbase: Address) {
        let (mut progress, mut current) = (self.node.progress.clone(), None::<Work>);
        let mut counted = 0;
        loop {
            let work = self.node.work(coinbase, current.as_ref().map(|work| work.id)).await;
            let given = work.as_ref().ok().and_then(Option::as_ref);
            if let Some(ended) = std::mem::replace(&mut current, given.cloned()) {
                let attempts = self.workers().attempts.saturating_sub(counted);
                counted += attempts;
                let takings = &mut self.node.farm.lock().takings;
                takings.count_attempts(attempts, ended.header.difficulty, clock::unix_ms());
            }
            if let Some(pool) = &*self.pool.read() {
                pool.set_work(given.map(|work| self.for_pool(work)));
            }
            match work {
                Ok(Some(_)) => {}
                Ok(None) => {
                    tracing::info!(
                        "mining waits until the node has caught up with a peer; to start a network alone, pass --bootstrap"
                    );
                    if progress.wait_for(|progress| progress.caught_up).await.is_err() {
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
            profile: self.node.chain.params().pow_profile,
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
                self.node.chain.snapshot().best_hash(height) == Ok(Some(Hash(*hash)))
            });
        }
        self.workers()
    }

    /// Pauses the workers or resumes them. A restart of the node resumes them too.
    pub(crate) fn set_paused(&self, is_paused: bool) {
        if let Some(pool) = &*self.pool.read() {
            pool.set_paused(is_paused);
        }
        tracing::info!("mining is {}", if is_paused { "paused" } else { "resumed" });
    }

    /// Ends the workers, and waits for them.
    pub(crate) fn stop(&self) {
        let pool = self.pool.write().take();
        drop(pool);
    }
}
