//! The handle from which every miner gets work, and to which it returns a winning nonce.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};
use zpu_consensus::{Address, Block, Hash, Params};
use zpu_p2p::sync::{Progress, State};

use super::{
    farm::Paid,
    templates::{Contents, Template, Templates, Work},
};
use crate::{
    chain::Chain,
    clock,
    ledger::{ChainError, Placement, Snapshot},
    submitter::Submitter,
    supervisor::blocking,
};

/// A write that takes longer than this has probably failed.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Gives out work and takes solutions. If the database fails while it builds work, the node stops.
pub(crate) struct WorkSource {
    pub(super) chain: Arc<Chain>,
    pub(super) submitter: Arc<Submitter>,
    templates: Templates,
    progress: watch::Receiver<Progress>,
}

impl WorkSource {
    pub(crate) fn new(
        chain: Arc<Chain>,
        submitter: Arc<Submitter>,
        progress: watch::Receiver<Progress>,
    ) -> Arc<Self> {
        Arc::new(Self { chain, submitter, templates: Templates::new(fastrand::u32(..)), progress })
    }

    pub(super) fn params(&self) -> &Params {
        self.chain.params()
    }

    /// The block that new work builds on. Work on any other is stale.
    pub(super) fn tip_hash(&self) -> Hash {
        self.chain.latest().tip().hash
    }

    /// It changes whenever there may be work on a new tip.
    pub(super) fn follow_tip(&self) -> watch::Receiver<Snapshot> {
        self.chain.follow_latest()
    }

    /// There is no work until the node has caught up.
    pub(super) fn has_caught_up(&self) -> bool {
        self.progress.borrow().caught_up
    }

    /// Why there is no work, if so.
    pub(crate) fn no_work(&self) -> Option<&'static str> {
        if self.has_caught_up() {
            None
        } else if self.progress.borrow().state == State::Waiting {
            Some("the node has no peers; to start a network alone, it needs --bootstrap")
        } else {
            Some("the node has not caught up with its peers")
        }
    }

    /// Says whether the node has caught up, which it has not if sync ends first.
    pub(super) async fn wait_until_caught_up(&self) -> bool {
        let mut progress = self.progress.clone();
        progress.wait_for(|progress| progress.caught_up).await.is_ok()
    }

    /// Work that pays `miner`, or `None` while the node has not caught up. If that work is still
    /// `after`, this waits for newer. Without `after`, it has every payment accepted so far.
    pub(crate) async fn work(
        self: &Arc<Self>,
        miner: Address,
        after: Option<u64>,
    ) -> Result<Option<Work>, ChainError> {
        let contents = if after.is_some() { Contents::Recent } else { Contents::Whole };
        let mut tips = self.follow_tip();
        while self.has_caught_up() {
            tips.mark_unchanged();
            if contents == Contents::Whole {
                self.wait_until_tip_is_written().await;
            }
            let source = self.clone();
            let work = blocking(move || source.issue(miner, contents)).await?;
            if Some(work.id) != after {
                return Ok(Some(work));
            }
            let fresh_ms = work.fresh_until_ms.saturating_sub(clock::now().steady_ms);
            timeout(Duration::from_millis(fresh_ms), tips.changed()).await.ok();
        }
        Ok(None)
    }

    /// Work on a tip that is still being written has no payments.
    async fn wait_until_tip_is_written(&self) {
        let total_work = self.chain.latest().tip().total_work;
        let mut written = self.chain.follow_written();
        let is_written = written.wait_for(|written| written.tip().total_work >= total_work);
        drop(timeout(WRITE_TIMEOUT, is_written).await);
    }

    /// Work that [`WorkSource::solve`] will know. It blocks.
    pub(super) fn issue(&self, miner: Address, contents: Contents) -> Result<Work, ChainError> {
        self.chain.access(|chain| self.templates.issue(chain, miner, clock::now(), contents))
    }

    /// The present template, for a caller that keeps its own record of the work. It blocks.
    pub(super) fn template(&self) -> Result<Template, ChainError> {
        self.chain.access(|chain| self.templates.template(chain, clock::now()))
    }

    /// The work of a template that pays `miner`.
    pub(super) fn work_from(
        &self,
        template: &Template,
        miner: Address,
    ) -> Result<Work, ChainError> {
        self.chain.access(|chain| template.for_miner(chain.params(), miner))
    }

    /// Takes a miner's nonce, as [`WorkSource::submit_mined`] takes a block. `None` means that its
    /// work is stale. It blocks.
    pub(crate) fn solve(
        &self,
        work_id: u64,
        nonce: u64,
        record: impl FnOnce(Paid, Address),
    ) -> Result<Option<Paid>, ChainError> {
        match self.templates.solve(&self.chain, work_id, nonce) {
            Some(block) => self.submit_mined(block, record),
            None => Ok(None),
        }
    }

    /// Takes a block made of our own work. `None` means that it is not the new tip. It blocks.
    ///
    /// `record` gets the block and whom it pays once its proof has passed, before it is stored or
    /// announced. So no kill can leave a block in the chain that the accounts do not know.
    pub(super) fn submit_mined(
        &self,
        block: Block,
        record: impl FnOnce(Paid, Address),
    ) -> Result<Option<Paid>, ChainError> {
        let paid = Paid::of(self.params(), &block);
        let miner = block.header.miner;
        match self.submitter.submit_watched_block(block, || record(paid, miner))? {
            Placement::Tip => Ok(Some(paid)),
            Placement::Side | Placement::Known => Ok(None),
        }
    }

    /// Lets go of the snapshot that work is built on, which may be of a database that is to be deleted.
    pub(crate) fn release_snapshot(&self) {
        self.templates.release_snapshot();
    }
}
