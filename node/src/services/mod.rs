//! The tasks that join a [`Chain`] to the network and to miners.

mod early;
mod miner;
mod payments;
mod progress;
mod relay;
mod sync;

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use tokio::sync::{mpsc, watch};
use zpu_consensus::{Address, Block, RuleError, Transaction, VerifiedBlock, encode};
use zpu_p2p::{
    CompactBlock, Network, Responder,
    sync::Progress,
    wire::{Response, Topic},
};
use zpu_storage::Durability;

pub(crate) use self::{miner::Miner, progress::Meter};
use crate::{
    chain::{Chain, ChainError, Placement},
    clock,
    work::{Templates, Work},
};

/// A chain on a network.
pub(crate) struct Node {
    pub(crate) chain: Arc<Chain>,
    pub(crate) network: Network,
    pub(crate) progress: watch::Receiver<Progress>,
    templates: Templates,
    early: early::Held,
    /// Held for reading while relay checks and stores a whole block.
    relaying: RwLock<()>,
    outgoing: mpsc::Sender<Transaction>,
}

/// Answers peers from the chain.
pub(crate) fn responder(chain: Arc<Chain>) -> Responder {
    Arc::new(move |request| {
        chain.watch(zpu_p2p::respond(&chain.snapshot(), &request)).unwrap_or(Response::Busy)
    })
}

/// Runs work that blocks, off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down.
        Err(_) => std::future::pending().await,
    }
}

impl Node {
    /// Starts the network and every task. They run until the runtime ends.
    pub(crate) async fn start(
        chain: Arc<Chain>,
        config: zpu_p2p::Config,
        bootstrap: bool,
    ) -> Result<Arc<Self>, zpu_p2p::StartError> {
        let (network, inbox) = Network::start(config).await?;
        let syncer =
            zpu_p2p::sync::Syncer::new(chain.params().clone(), bootstrap, fastrand::u64(..));
        let (report, progress) = watch::channel(syncer.progress());
        let (outgoing, to_publish) = mpsc::channel(payments::OUTGOING_QUEUE);
        let templates = Templates::new(fastrand::u32(..));
        let node = Arc::new(Self {
            chain,
            network,
            progress,
            templates,
            early: early::Held::default(),
            relaying: RwLock::default(),
            outgoing,
        });
        tokio::spawn(sync::run(node.clone(), syncer, report));
        tokio::spawn(relay::run(node.clone(), inbox.blocks));
        tokio::spawn(payments::receive(node.clone(), inbox.transactions));
        tokio::spawn(payments::publish(node.clone(), to_publish));
        tokio::spawn(progress::log(node.clone()));
        tokio::spawn(node.clone().prepare_weights());
        Ok(node)
    }

    /// Takes a block from the API or a miner, and announces it if it is the new tip. It blocks.
    pub(crate) fn submit(self: &Arc<Self>, block: Block) -> Result<Placement, ChainError> {
        if self.chain.has(&block.header.hash())? {
            return Ok(Placement::Known);
        }
        if let Err(ChainError::Rule(RuleError::TooEarly { wait_ms })) =
            self.chain.link(&block.header, clock::unix_ms())
        {
            let node = self.clone();
            self.hold(&{ block.header }, wait_ms, async move {
                blocking(move || node.submit(block)).await.ok();
            })?;
            return Err(RuleError::TooEarly { wait_ms }.into());
        }
        let blocks = [self.chain.verify(block, clock::unix_ms())?];
        let placement = self.chain.connect(&blocks, Durability::Synced)?;
        if placement == Placement::Tip {
            self.network.publish(Topic::Blocks, announcement(&blocks[0]));
        }
        Ok(placement)
    }

    /// Work that pays `miner`, or `None` while the node has not caught up. If that work is still
    /// `after`, this waits for newer.
    pub(crate) async fn work(
        self: &Arc<Self>,
        miner: Address,
        after: Option<u64>,
    ) -> Result<Option<Work>, ChainError> {
        let mut snapshots = self.chain.snapshots();
        while self.progress.borrow().caught_up {
            snapshots.mark_unchanged();
            let node = self.clone();
            let work = blocking(move || {
                node.chain.watch(node.templates.work(&node.chain, miner, clock::now()))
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
    ) -> Result<Option<zpu_consensus::Hash>, ChainError> {
        let Some(block) = self.templates.solve(&self.chain, work_id, nonce) else {
            return Ok(None);
        };
        let hash = block.header.hash();
        Ok((self.submit(block)? == Placement::Tip).then_some(hash))
    }

    /// Gossips a transaction that the pool has taken. If the queue is full, it goes out with the
    /// next repeat of transactions that wait.
    pub(crate) fn gossip(&self, transaction: Transaction) {
        self.outgoing.try_send(transaction).ok();
    }

    async fn prepare_weights(self: Arc<Self>) {
        let (mut snapshots, mut progress) = (self.chain.snapshots(), self.progress.clone());
        while progress.wait_for(|it| it.state == zpu_p2p::sync::State::Synced).await.is_ok() {
            let chain = self.chain.clone();
            blocking(move || chain.prepare_weights()).await;
            snapshots.changed().await.ok();
        }
    }
}

fn announcement(block: &VerifiedBlock) -> Vec<u8> {
    encode(&CompactBlock::new(block.entry().header, block.ids()))
}
