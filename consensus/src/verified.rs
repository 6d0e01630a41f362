//! The costly checks that need no state: the proof of work, the body's root and its signatures.

use rayon::prelude::*;
use zpu_pow::Epoch;

use crate::{
    Entry, Hash, Linked, Params, RuleError, Transaction, VerifiedTransaction, merkle, target,
};

/// Signatures take about 50 µs each, so smaller shares are not worth another thread.
const SIGNATURES_PER_TASK: usize = 16;

/// A header that passes every rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proven(Entry);

impl std::ops::Deref for Proven {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0
    }
}

/// Checks the proofs of work of headers of one epoch, as one batch.
///
/// # Panics
/// If `epoch` does not hold the weights that each header's anchor calls for.
pub fn prove(params: &Params, epoch: &Epoch, headers: &[Linked]) -> Vec<Result<Proven, RuleError>> {
    for run in headers.chunk_by(|earlier, later| earlier.anchor == later.anchor) {
        let seed = params.epoch_seed(&run[0].anchor);
        assert!(epoch.seed()[..] == seed[..], "weights of another epoch");
    }
    let attempts: Vec<_> = headers.iter().map(|linked| linked.header.attempt()).collect();
    let judge = |(linked, digest): (&Linked, [u8; 32])| {
        let difficulty = linked.header.difficulty;
        // Rule: the digest is strictly below the target, both read as big-endian numbers.
        if digest < target(difficulty) {
            Ok(Proven(**linked))
        } else {
            Err(RuleError::BadPow { difficulty })
        }
    };
    headers.iter().zip(epoch.digests(&attempts)).map(judge).collect()
}

/// A block that passes every rule but those of the state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifiedBlock {
    entry: Entry,
    transactions: Vec<Transaction>,
    ids: Vec<Hash>,
}

impl VerifiedBlock {
    /// Checks a body against its header. `evidence` gives, for each id, the transaction if it was
    /// verified before on this chain. Only then is its signature not checked again.
    pub fn check(
        params: &Params,
        header: Proven,
        transactions: Vec<Transaction>,
        evidence: impl FnOnce(&[Hash]) -> Vec<Option<VerifiedTransaction>>,
    ) -> Result<Self, RuleError> {
        let ids = Transaction::ids(&transactions);
        let computed = merkle::root(&ids);
        let stated = header.header.tx_root;
        if computed != stated {
            return Err(RuleError::BadTxRoot { computed, stated });
        }
        let limit = params.rules(header.height()).max_block_transactions;
        let found = transactions.len() as u64;
        if found > limit.into() {
            return Err(RuleError::TooManyTransactions { limit, found });
        }
        // Evidence that is missing, or is for another transaction, counts for nothing.
        let mut is_verified = vec![false; ids.len()];
        for (index, (id, verified)) in ids.iter().zip(evidence(&ids)).enumerate() {
            is_verified[index] = verified.is_some_and(|verified| verified.id() == *id);
        }
        let forged = |(index, transaction): (usize, &Transaction)| {
            !is_verified[index] && !transaction.is_signed(&params.genesis().hash)
        };
        let first_forged = if transactions.len() <= SIGNATURES_PER_TASK {
            transactions.iter().enumerate().position(forged)
        } else {
            let tasks = transactions.par_iter().enumerate().with_max_len(SIGNATURES_PER_TASK);
            tasks.position_first(forged)
        };
        match first_forged {
            Some(index) => Err(RuleError::BadSignature { index: index as u32 }),
            None => Ok(Self { entry: header.0, transactions, ids }),
        }
    }

    /// The block of a header that says it has no transactions.
    pub fn empty(header: Proven) -> Option<Self> {
        if header.header.tx_root != Hash::ZERO {
            return None;
        }
        Some(Self { entry: header.0, transactions: Vec::new(), ids: Vec::new() })
    }

    /// The header and its place in the tree.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The transactions.
    pub fn transactions(&self) -> &[Transaction] {
        &self.transactions
    }

    /// The transactions' ids.
    pub fn ids(&self) -> &[Hash] {
        &self.ids
    }
}
