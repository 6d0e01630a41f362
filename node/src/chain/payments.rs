//! The ways in which a payment is offered to the mempool.

use zpu_consensus::{Address, Hash, Transaction};
use zpu_storage::StoreError;

use super::state::Chain;
use crate::{
    ledger::ChainError,
    mempool::{Admission, Claim, Refusal},
};

impl Chain {
    /// Offers a transaction to the mempool.
    pub fn offer(
        &self,
        transaction: Transaction,
    ) -> Result<Result<Admission, Refusal>, StoreError> {
        self.mempool.offer(transaction)
    }

    /// Like [`Chain::offer`], but one that would be refused anyway costs no signature check.
    pub(crate) fn offer_cheaply(
        &self,
        transaction: Transaction,
    ) -> Result<Result<Admission, Refusal>, ChainError> {
        self.ledger.stop_on_failure(self.mempool.offer_cheaply(transaction))
    }

    /// Like [`Chain::offer`], but it replaces nothing, and never counts as one that was sent before.
    pub(crate) fn claim(&self, transaction: Transaction) -> Result<Claim, ChainError> {
        self.ledger.stop_on_failure(self.mempool.claim(transaction))
    }

    /// Reserves the nonce of a trial, if [`Chain::claim`] would take its payment.
    pub(crate) fn reserve(&self, trial: Transaction) -> Result<Claim, ChainError> {
        self.ledger.stop_on_failure(self.mempool.reserve(trial))
    }

    /// Whether a transaction is pooled or confirmed, or has lately left the mempool.
    pub(crate) fn has_had_payment(&self, id: &Hash) -> Result<bool, ChainError> {
        let (mempool, snapshot) = self.mempool_with_snapshot();
        if mempool.contains(id) || mempool.dropped.of(id).is_some() {
            return Ok(true);
        }
        drop(mempool);
        Ok(self.ledger.stop_on_failure(snapshot.position(id))?.is_some())
    }

    /// Waits until the payments of every reorganisation so far are back in the mempool.
    pub(crate) fn wait_restored(&self) {
        self.mempool.wait_restored();
    }

    /// Waits until one sender's reverted payments are back, without blocking a thread.
    pub(crate) async fn restored_for(&self, sender: &Address) {
        self.mempool.restored_for(sender).await;
    }
}
