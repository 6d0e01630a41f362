//! Consecutive blocks whose proofs and signatures are checked together, on every core.

use zpu_consensus::{Linked, RuleError, Transaction, VerifiedBlock};
use zpu_p2p::limits::MAX_HEADERS;

use super::state::Chain;

/// A batch takes blocks until it has this many transactions, which bounds its memory.
const MAX_TRANSACTIONS: usize = 8192;

/// Blocks that have passed the cheap rules.
#[derive(Default)]
pub(super) struct Batch {
    headers: Vec<Linked>,
    bodies: Vec<Vec<Transaction>>,
    transactions: usize,
}

/// The first block of a batch that breaks a rule.
pub(super) struct Failure {
    pub(super) height: u64,
    pub(super) error: RuleError,
}

impl Batch {
    pub(super) fn push(&mut self, header: Linked, body: Vec<Transaction>) {
        self.transactions += body.len();
        self.headers.push(header);
        self.bodies.push(body);
    }

    pub(super) fn is_full(&self) -> bool {
        self.headers.len() == MAX_HEADERS || self.transactions >= MAX_TRANSACTIONS
    }

    /// Gives the blocks before the first that fails, and that failure.
    pub(super) fn verify(self, chain: &Chain) -> (Vec<VerifiedBlock>, Option<Failure>) {
        let mut proven = Vec::new();
        let mut first_error = chain.ledger.prove(&self.headers, &mut proven).err();
        let mut blocks = Vec::new();
        for checked in chain.check_bodies(proven.into_iter().zip(self.bodies).collect()) {
            match checked {
                Ok(block) => blocks.push(block),
                Err(error) => {
                    first_error = Some(error);
                    break;
                }
            }
        }
        let failure =
            first_error.map(|error| Failure { height: self.headers[blocks.len()].height(), error });
        (blocks, failure)
    }
}
