//! The way into the pool. Signatures are checked with no lock held.

use rayon::prelude::*;
use zpu_api::{Event, Transfer};
use zpu_consensus::{Transaction, VerifiedTransaction};
use zpu_storage::StoreError;

use super::Chain;
use crate::mempool::{Admission, Origin, Refusal};

impl Chain {
    /// Offers a transaction to the pool.
    pub fn offer(
        &self,
        transaction: Transaction,
    ) -> Result<Result<Admission, Refusal>, StoreError> {
        let id = transaction.id();
        if self.pool.lock().contains(&id) || self.snapshot().position(&id)?.is_some() {
            return Ok(Ok(Admission::Known));
        }
        match transaction.verify(&self.params.genesis().hash) {
            Ok(verified) => self.admit(verified, Origin::New),
            Err(_) => Ok(Err(Refusal::BadSignature)),
        }
    }

    /// Like [`Chain::offer`], but a transaction that the pool would refuse anyway costs no
    /// signature check.
    pub(crate) fn offer_cheaply(
        &self,
        transaction: Transaction,
    ) -> Result<Result<Admission, Refusal>, StoreError> {
        let screened = {
            let (pool, snapshot) = self.pool();
            pool.screen(&transaction, &snapshot.account(&transaction.from)?, Origin::New)
        };
        match screened {
            Ok(Admission::Added) => self.offer(transaction),
            other => Ok(other),
        }
    }

    /// Returns to the pool those transactions of reverted blocks, or of the last run, that the
    /// best chain has not used the nonce of.
    pub(crate) fn restore(&self, transactions: Vec<Transaction>) -> Result<(), StoreError> {
        let (snapshot, mut unused) = (self.snapshot(), Vec::new());
        for transaction in transactions {
            if snapshot.account(&transaction.from)?.nonce <= transaction.nonce {
                unused.push(transaction);
            }
        }
        let genesis = self.params.genesis().hash;
        let verified: Vec<_> =
            unused.into_par_iter().filter_map(|it| it.verify(&genesis).ok()).collect();
        verified.into_iter().try_for_each(|it| self.admit(it, Origin::Restored).map(drop))
    }

    fn admit(
        &self,
        transaction: VerifiedTransaction,
        origin: Origin,
    ) -> Result<Result<Admission, Refusal>, StoreError> {
        let (mut pool, snapshot) = self.pool();
        let result =
            pool.insert(transaction.clone(), &snapshot.account(&transaction.from)?, origin);
        if result == Ok(Admission::Added) {
            self.emit(|| Event::Transaction(Transfer::new(transaction.id(), &transaction)));
        }
        Ok(result)
    }
}
