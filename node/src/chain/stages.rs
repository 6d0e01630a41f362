//! The checks between a block's arrival and the writer.

use std::sync::LazyLock;

use rayon::prelude::*;
use zpu_consensus::{
    Block, Branch, ChainIndex, Hash, Header, Linked, Proven, RuleError, Transaction, VerifiedBlock,
};
use zpu_p2p::sync::{Input, Job, Ticket};
use zpu_storage::Durability;

use super::{Chain, ChainError, Placement};

/// Runs the checks of a block at the tip on threads of their own, so that they never queue
/// behind a batch of sync's. `work` must not wait for the writer.
pub(crate) fn at_tip<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static THREADS: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().thread_name(|_| "tip".into()).build().ok()
    });
    // A caller that is in a pool already has chosen its threads.
    match rayon::current_thread_index().is_none().then(|| THREADS.as_ref()).flatten() {
        Some(threads) => threads.install(work),
        None => work(),
    }
}

impl Chain {
    /// Takes one whole block through every check, and stores it durably.
    pub fn submit(&self, block: Block, now_ms: u64) -> Result<Placement, ChainError> {
        self.connect(&[self.verify(block, now_ms)?], Durability::Synced)
    }

    /// Runs every check of one block but those of the state.
    pub(crate) fn verify(&self, block: Block, now_ms: u64) -> Result<VerifiedBlock, ChainError> {
        let proven = self.prove_one(self.link(&block.header, now_ms)?)?;
        Ok(at_tip(|| self.check_body(proven, block.transactions))?)
    }

    /// Runs the cheap rules of a header whose parent should be stored.
    pub(crate) fn link(&self, header: &Header, now_ms: u64) -> Result<Linked, ChainError> {
        Ok(self.branch_at(&header.parent)?.extend(&self.params, header, now_ms)?)
    }

    pub(super) fn branch_at(&self, parent: &Hash) -> Result<Branch, ChainError> {
        let snapshot = self.snapshot();
        let remembered = self.invalid.lock().get(parent);
        if let Some(error) = remembered.or(self.watch(snapshot.invalidity(parent))?) {
            return Err(error.into());
        }
        let branch = self.watch(Branch::at(&self.params, &snapshot, parent))?;
        Ok(branch.ok_or(RuleError::UnknownParent { parent: *parent })?)
    }

    pub(crate) fn prove_one(&self, header: Linked) -> Result<Proven, RuleError> {
        let mut proven = Vec::new();
        let mut prove = || self.proofs.prove(&[header], &mut proven);
        // Other epochs wait their turn, which must not hold up the tip's threads.
        if self.has_weights_for(&header) { at_tip(prove) } else { prove() }?;
        Ok(proven[0])
    }

    /// Whether a header is of the current or the next epoch, so that its proof is cheap.
    pub(crate) fn has_weights_for(&self, header: &Linked) -> bool {
        self.proofs.is_pinned(&header.anchor)
    }

    /// Derives the current and the next epoch's weights ahead of their first block.
    pub(crate) fn prepare_weights(&self) {
        self.proofs.prepare();
    }

    pub(crate) fn check_body(
        &self,
        header: Proven,
        body: Vec<Transaction>,
    ) -> Result<VerifiedBlock, RuleError> {
        if let Some(error) = self.invalid.lock().get(&header.hash) {
            return Err(error);
        }
        let pooled = |ids: &[Hash]| {
            let pool = self.pool.lock();
            ids.iter().map(|id| pool.contains(id)).collect()
        };
        VerifiedBlock::new(&self.params, header, body, pooled)
            .inspect_err(|it| self.remember(header.hash, it))
    }

    pub(super) fn check_bodies(
        &self,
        blocks: Vec<(Proven, Vec<Transaction>)>,
    ) -> Vec<Result<VerifiedBlock, RuleError>> {
        blocks.into_par_iter().map(|(header, body)| self.check_body(header, body)).collect()
    }

    /// Whether a block is stored, and not known to be invalid.
    pub(crate) fn has(&self, hash: &Hash) -> Result<bool, ChainError> {
        let snapshot = self.snapshot();
        Ok(self.watch(snapshot.entry(hash))?.is_some()
            && self.watch(snapshot.invalidity(hash))?.is_none())
    }

    /// Does one of sync's jobs. A broken rule is part of the result, and not an error.
    pub fn run(&self, ticket: Ticket, job: Job) -> Result<Input, ChainError> {
        Ok(match job {
            Job::Prove { probes, headers } => {
                let mut proven = Vec::with_capacity(headers.len());
                let probed =
                    probes.iter().try_for_each(|it| self.proofs.prove(&[*it], &mut Vec::new()));
                let result = probed.and_then(|()| self.proofs.prove(&headers, &mut proven));
                Input::Proved(ticket, result.map(|()| proven))
            }
            Job::Check(blocks) => {
                Input::Checked(ticket, self.check_bodies(blocks).into_iter().collect())
            }
            Job::Connect { blocks, last } => {
                match self
                    .connect(&blocks, if last { Durability::Synced } else { Durability::Lazy })
                {
                    Ok(_) => Input::Connected(ticket, Ok(())),
                    Err(ChainError::Rule(error)) => Input::Connected(ticket, Err(error)),
                    Err(error) => return Err(error),
                }
            }
        })
    }
}
