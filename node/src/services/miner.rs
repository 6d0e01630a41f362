//! The node's own workers.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use zpu_consensus::{Address, ChainIndex, Hash, target};
use zpu_miner_gpu::{MiningSettings, Pool, PoolStatus, Verdict};

use super::Node;
use crate::{ledger::ChainError, work::Work};

/// The wait after work could not be built.
const RETRY: Duration = Duration::from_secs(1);
const THREAD_CHECK: Duration = Duration::from_millis(500);

pub(crate) struct Miner {
    node: Arc<Node>,
    /// `None` once stopped.
    pool: RwLock<Option<Pool>>,
}

impl Miner {
    /// Starts the workers, which mine whenever the node has caught up.
    pub(crate) fn start(
        node: Arc<Node>,
        args: &MiningSettings,
        coinbase: Address,
    ) -> Result<Arc<Self>, zpu_miner_gpu::Error> {
        let judge = node.clone();
        let pool = Pool::launch(args, move |solution| {
            match judge.solve(solution.work_id, solution.nonce) {
                Ok(Some(hash)) => Verdict::Accepted { block_hash: hash.0 },
                Ok(None) | Err(ChainError::Stopping) => Verdict::Stale,
                Err(error) => Verdict::Rejected { reason: error.to_string() },
            }
        })?;
        let miner = Arc::new(Self { node, pool: RwLock::new(Some(pool)) });
        miner.node.supervisor.task("miner-work", miner.clone().feed(coinbase));
        miner.node.supervisor.task("miner-threads", miner.clone().watch_threads());
        Ok(miner)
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
        let (mut progress, mut current) = (self.node.progress.clone(), None);
        loop {
            let work = self.node.work(coinbase, current).await;
            let given = work.as_ref().ok().and_then(Option::as_ref);
            current = given.map(|work| work.id);
            if let Some(pool) = &*self.pool.read() {
                pool.set_work(given.map(|work| self.for_pool(work)));
            }
            match work {
                Ok(Some(_)) => {}
                Ok(None) => {
                    tracing::info!(
                        "mining waits until the node has caught up with a peer; to start a network alone, pass --bootstrap"
                    );
                    if progress.wait_for(|it| it.caught_up).await.is_err() {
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
        let Some(pool) = &*self.pool.read() else { return PoolStatus::default() };
        // A snapshot for each block, because one may be found while they are reviewed.
        pool.review_found(|height, hash| {
            self.node.chain.snapshot().best_hash(height) == Ok(Some(Hash(*hash)))
        });
        pool.status()
    }

    /// Ends the workers, and waits for them.
    pub(crate) fn stop(&self) {
        let pool = self.pool.write().take();
        drop(pool);
    }
}
