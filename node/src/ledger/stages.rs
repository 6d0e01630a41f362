//! The checks between a block's arrival and the writer.

use std::sync::LazyLock;

use zpu_consensus::{
    Branch, ChainIndex, Hash, Header, Linked, Proven, RuleError, Transaction, VerifiedBlock,
    VerifiedTransaction,
};

use super::{ChainError, Ledger};

/// Runs the checks of a block at the tip on threads of their own, so that they never queue
/// behind a batch of sync's. `work` must not wait for the writer.
pub(crate) fn at_tip<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static THREADS: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().thread_name(|_| "tip".into()).build().ok()
    });
    // A caller that is in a pool already has chosen its threads.
    if rayon::current_thread_index().is_some() {
        return work();
    }
    match &*THREADS {
        Some(threads) => threads.install(work),
        None => work(),
    }
}

impl Ledger {
    /// Runs the cheap rules of a header whose parent should be stored.
    pub(crate) fn link(&self, header: &Header, now_ms: u64) -> Result<Linked, ChainError> {
        Ok(self.branch_at(&header.parent)?.extend(&self.params, header, now_ms)?)
    }

    fn branch_at(&self, parent: &Hash) -> Result<Branch, ChainError> {
        let snapshot = self.latest();
        let remembered = self.invalid.lock().get(parent).cloned();
        if let Some(error) = remembered.or(self.stop_on_failure(snapshot.invalidity(parent))?) {
            return Err(error.into());
        }
        let branch = self.stop_on_failure(Branch::at(&self.params, &snapshot, parent))?;
        Ok(branch.ok_or(RuleError::UnknownParent { parent: *parent })?)
    }

    /// Appends the headers to `proven`, up to the first bad proof.
    pub(crate) fn prove(
        &self,
        headers: &[Linked],
        proven: &mut Vec<Proven>,
    ) -> Result<(), RuleError> {
        let before = proven.len();
        let result = self.proofs.prove(headers, proven);
        result.inspect_err(|error| self.remember(headers[proven.len() - before].hash, error))
    }

    /// Remembers this many more proofs than usual.
    pub(crate) fn remember_more_proofs(&self, count: usize) {
        self.proofs.remember_more(count);
    }

    pub(crate) fn prove_one(&self, header: Linked) -> Result<Proven, RuleError> {
        let mut proven = Vec::new();
        let mut prove = || self.proofs.prove(&[header], &mut proven);
        // Other epochs wait their turn, which must not hold up the tip's threads.
        if self.has_weights_for(&header) {
            at_tip(prove)?;
        } else {
            prove()?;
        }
        Ok(proven[0])
    }

    /// Whether a header is of the current or the next epoch, so that its proof is cheap.
    pub(crate) fn has_weights_for(&self, header: &Linked) -> bool {
        self.proofs.keeps_weights_of(&header.anchor)
    }

    /// Derives the current and the next epoch's weights ahead of their first block.
    pub(crate) fn prepare_weights(&self) {
        self.proofs.prepare();
    }

    /// `evidence` gives those of the transactions whose signatures were checked before.
    pub(crate) fn check_body(
        &self,
        header: Proven,
        body: Vec<Transaction>,
        evidence: impl FnOnce(&[Hash]) -> Vec<Option<VerifiedTransaction>>,
    ) -> Result<VerifiedBlock, RuleError> {
        if let Some(error) = self.invalid.lock().get(&header.hash) {
            return Err(error.clone());
        }
        VerifiedBlock::check(&self.params, header, body, evidence)
            .inspect_err(|error| self.remember(header.hash, error))
    }

    /// Whether a block is stored, and not known to be invalid.
    pub(crate) fn has(&self, hash: &Hash) -> Result<bool, ChainError> {
        let snapshot = self.written();
        Ok(self.stop_on_failure(snapshot.entry(hash))?.is_some()
            && self.stop_on_failure(snapshot.invalidity(hash))?.is_none())
    }
}
