//! Keeps the chain's statistics up to date in the background, and hands them to the API.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, watch};
use zpu_p2p::sync::State;
use zpu_storage::{
    Store, StoreError,
    statistics::{Figures, Tracker},
};

use super::{context::Context, status::SyncStatus};
use crate::{
    chain::{Chain, ChainReader},
    ledger::ChainError,
    supervisor::blocking,
};

/// How many miners and accounts the figures list.
pub(crate) const LISTED: usize = 100;
/// One step counts this many blocks.
const STEP_BLOCKS: u64 = 4096;
/// The figures are shown again after this many steps, so that a long build shows its progress.
const STEPS_PER_ROUND: usize = 8;
/// A new block is counted after this long, or when someone asks. So counting does not compete with
/// passing the block on, and quick blocks share a round.
const DELAY: Duration = Duration::from_secs(1);
/// A request waits this long at most for the tip to be counted.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// A node that syncs more blocks than this counts its accounts only afterwards.
const LONG_SYNC: u64 = 64;

/// The API's handle.
#[derive(Clone)]
pub(crate) struct Statistics {
    chain: ChainReader,
    sync: SyncStatus,
    figures: watch::Sender<Arc<Figures>>,
    wanted: Arc<Notify>,
}

impl Statistics {
    pub(super) fn new(chain: ChainReader, sync: SyncStatus) -> Result<Self, StoreError> {
        let stored = new_tracker().partial_figures(&chain.snapshot())?;
        let figures = watch::Sender::new(Arc::new(stored));
        Ok(Self { chain, sync, figures, wanted: Arc::default() })
    }

    /// The figures of the tip, or while they are being built, as far as they have come.
    pub(crate) async fn figures(&self) -> Arc<Figures> {
        let asked_at = *self.chain.snapshot().tip();
        // Complete figures must be of the tip. Partial ones will do if the rest would take long.
        let is_recent_enough = |figures: &Arc<Figures>| {
            let tip = *figures.view().tip();
            if figures.is_complete() {
                return tip == asked_at || tip == *self.chain.snapshot().tip();
            }
            figures.counted_height() + STEP_BLOCKS < tip.height() || self.is_in_long_sync()
        };
        let mut figures = self.figures.subscribe();
        if !is_recent_enough(&figures.borrow()) {
            self.wanted.notify_one();
            tokio::time::timeout(LONGEST_WAIT, figures.wait_for(is_recent_enough)).await.ok();
        }
        self.figures.borrow().clone()
    }

    fn is_in_long_sync(&self) -> bool {
        let progress = self.sync.progress();
        let near = self.chain.snapshot().tip().height() + LONG_SYNC;
        progress.state == State::Syncing
            && progress.target_height.is_some_and(|target| target > near)
    }
}

fn new_tracker() -> Tracker {
    Tracker::new(LISTED, STEP_BLOCKS)
}

/// A tracker, and which of the node's databases it is of.
struct Counter {
    tracker: Tracker,
    generation: u64,
}

/// Why a round has ended.
enum RoundEnd {
    AtTip,
    OutOfSteps,
}

impl Counter {
    /// Takes some steps and shows the figures. The writer waits only while a view is taken, and
    /// while a step's few rows are written.
    fn round(&mut self, chain: &Chain, statistics: &Statistics) -> Result<RoundEnd, ChainError> {
        let mut steps = 0;
        loop {
            let (view, generation) =
                chain.with_store(|store| Ok((store.view()?, chain.generation())))?;
            if generation != self.generation {
                self.tracker = new_tracker();
                self.generation = generation;
            }
            let is_out_of_steps = steps == STEPS_PER_ROUND;
            let update = if is_out_of_steps { None } else { self.tracker.step(&view)? };
            let Some(update) = update else {
                let figures = if is_out_of_steps || statistics.is_in_long_sync() {
                    self.tracker.partial_figures(&view)?
                } else {
                    self.tracker.figures(&view)?
                };
                statistics.figures.send_replace(Arc::new(figures));
                return Ok(if is_out_of_steps { RoundEnd::OutOfSteps } else { RoundEnd::AtTip });
            };
            let commit = |store: &Store| {
                if chain.generation() == generation {
                    store.commit_statistics(update)
                } else {
                    Ok(())
                }
            };
            chain.with_store(commit)?;
            steps += 1;
        }
    }
}

pub(super) async fn run(context: Arc<Context>, statistics: Statistics) {
    let mut tips = context.chain.follow_written();
    let mut counter = Counter { tracker: new_tracker(), generation: context.chain.generation() };
    loop {
        tokio::time::timeout(DELAY, statistics.wanted.notified()).await.ok();
        tips.mark_unchanged();
        let chain = context.chain.clone();
        let handle = statistics.clone();
        let (returned, round) = blocking(move || {
            let round = chain.access(|chain| counter.round(chain, &handle));
            (counter, round)
        })
        .await;
        counter = returned;
        match round {
            Ok(RoundEnd::OutOfSteps) => statistics.wanted.notify_one(),
            Ok(RoundEnd::AtTip) => {
                let is_complete = statistics.figures.borrow().is_complete();
                if is_complete {
                    tips.changed().await.ok();
                }
            }
            // The node is stopping, or the failure of its database is about to stop it.
            Err(_) => std::future::pending().await,
        }
    }
}
