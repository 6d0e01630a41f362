//! The pool on top of the best chain, for many threads. Signatures are checked with no lock held.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rayon::prelude::*;
use zpu_consensus::{Hash, Transaction, VerifiedTransaction};
use zpu_storage::StoreError;

use super::{Admission, Mempool, Origin, Refusal};
use crate::ledger::{ChainUpdate, Snapshot};

/// What became of a transaction, unless the database failed.
pub(crate) type Offered = Result<Result<Admission, Refusal>, StoreError>;

type OnAdded = Box<dyn Fn(&VerifiedTransaction) + Send + Sync>;

pub(crate) struct SharedPool {
    genesis: Hash,
    /// The pool, and the state that it stands on.
    state: Mutex<(Mempool, Snapshot)>,
    on_added: OnAdded,
}

impl SharedPool {
    pub(crate) fn new(genesis: Hash, snapshot: Snapshot, on_added: OnAdded) -> Self {
        Self { genesis, state: Mutex::new((Mempool::default(), snapshot)), on_added }
    }

    pub(crate) fn lock(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        let state = self.state.lock();
        let snapshot = state.1.clone();
        (MutexGuard::map(state, |(pool, _)| pool), snapshot)
    }

    /// Drops what the new tip has used or made unpayable. See [`SharedPool::restore`] for the rest.
    pub(crate) fn follow(&self, update: &ChainUpdate) -> Result<(), StoreError> {
        let (pool, snapshot) = &mut *self.state.lock();
        let senders = update.fork_height.is_none().then(|| update.senders.clone());
        *snapshot = update.snapshot.clone();
        pool.follow(senders, |addresses| snapshot.accounts(addresses))
    }

    pub(crate) fn offer(&self, transaction: Transaction) -> Offered {
        let id = transaction.id();
        let (pool, snapshot) = self.lock();
        let is_pooled = pool.contains(&id);
        drop(pool);
        if is_pooled || snapshot.position(&id)?.is_some() {
            return Ok(Ok(Admission::Known));
        }
        match transaction.verify(&self.genesis) {
            Ok(verified) => self.admit(verified, Origin::New),
            Err(_) => Ok(Err(Refusal::BadSignature)),
        }
    }

    /// Like [`SharedPool::offer`], but a transaction that would be refused anyway costs no
    /// signature check.
    pub(crate) fn offer_cheaply(&self, transaction: Transaction) -> Offered {
        let (pool, snapshot) = self.lock();
        let screened =
            pool.screen(&transaction, &snapshot.account(&transaction.from)?, Origin::New);
        drop(pool);
        match screened {
            Ok(Admission::Added) => self.offer(transaction),
            other => Ok(other),
        }
    }

    /// Takes back those transactions of reverted blocks, or of the last run, that the best chain
    /// has not used the nonce of.
    pub(crate) fn restore(&self, transactions: Vec<Transaction>) -> Result<(), StoreError> {
        let snapshot = self.lock().1;
        let mut unused = Vec::new();
        for transaction in transactions {
            if snapshot.account(&transaction.from)?.nonce <= transaction.nonce {
                unused.push(transaction);
            }
        }
        let verified: Vec<_> =
            unused.into_par_iter().filter_map(|each| each.verify(&self.genesis).ok()).collect();
        verified.into_iter().try_for_each(|each| self.admit(each, Origin::Restored).map(drop))
    }

    fn admit(&self, transaction: VerifiedTransaction, origin: Origin) -> Offered {
        let (pool, snapshot) = &mut *self.state.lock();
        let result =
            pool.insert(transaction.clone(), &snapshot.account(&transaction.from)?, origin);
        if result == Ok(Admission::Added) {
            (self.on_added)(&transaction);
        }
        Ok(result)
    }
}
