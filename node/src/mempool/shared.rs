//! The pool on top of the best chain, for many threads. Signatures are checked with no lock held.

use std::collections::HashSet;

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use rayon::prelude::*;
use zpu_consensus::{Hash, Transaction, VerifiedTransaction};
use zpu_storage::StoreError;

use super::{Admission, Fate, Mempool, Origin, Refusal};
use crate::ledger::{ChainUpdate, Snapshot};

/// What became of a transaction, unless the database failed.
pub(crate) type Offered = Result<Result<Admission, Refusal>, StoreError>;

/// What became of a transaction that must be a payment of its own.
pub(crate) enum Claim {
    Granted,
    /// Its nonce is used or pooled, even if by the very same transaction, or it would displace another.
    Contested,
    Refused(Refusal),
}

type OnAdded = Box<dyn Fn(&VerifiedTransaction) + Send + Sync>;

pub(crate) struct SharedPool {
    genesis: Hash,
    state: Mutex<State>,
    restored: Condvar,
    on_added: OnAdded,
}

struct State {
    pool: Mempool,
    /// What the pool stands on.
    snapshot: Snapshot,
    /// Reorganisations whose transactions are on their way back. Their nonces only look free.
    restorations: usize,
}

/// Holds up [`SharedPool::claim`] until it is dropped.
pub(crate) struct Restoration<'a>(&'a SharedPool);

impl Drop for Restoration<'_> {
    fn drop(&mut self) {
        self.0.state.lock().restorations -= 1;
        self.0.restored.notify_all();
    }
}

impl SharedPool {
    pub(crate) fn new(genesis: Hash, snapshot: Snapshot, on_added: OnAdded) -> Self {
        let state = Mutex::new(State { pool: Mempool::default(), snapshot, restorations: 0 });
        Self { genesis, state, restored: Condvar::new(), on_added }
    }

    pub(crate) fn begin_restoration(&self) -> Restoration<'_> {
        self.state.lock().restorations += 1;
        Restoration(self)
    }

    /// Waits until the transactions of every reorganisation so far are back.
    pub(crate) fn wait_restored(&self) {
        self.restored.wait_while(&mut self.state.lock(), |state| state.restorations > 0);
    }

    pub(crate) fn lock(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        let state = self.state.lock();
        let snapshot = state.snapshot.clone();
        (MutexGuard::map(state, |state| &mut state.pool), snapshot)
    }

    /// Stands on a later view of the same tip, so that pruned rows are let go.
    pub(crate) fn refresh(&self, later: Snapshot) {
        let snapshot = &mut self.state.lock().snapshot;
        if snapshot.tip() == later.tip() {
            *snapshot = later;
        }
    }

    /// Drops what the new tip has used or made unpayable. See [`SharedPool::restore`] for the rest.
    pub(crate) fn follow(&self, update: &ChainUpdate) -> Result<(), StoreError> {
        let State { pool, snapshot, .. } = &mut *self.state.lock();
        let senders = update.fork_height.is_none().then(|| update.senders.clone());
        *snapshot = update.snapshot.clone();
        let left = pool.follow(senders, |addresses| snapshot.accounts(addresses))?;
        if left.is_empty() {
            return Ok(());
        }
        let confirmed: HashSet<_> = update.confirmed.iter().collect();
        for (id, fate) in left {
            if !confirmed.contains(&id) && snapshot.position(&id)?.is_none() {
                pool.fates.record(id, fate);
            }
        }
        Ok(())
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

    /// Like [`SharedPool::offer`], but it never replaces a transaction, and never counts as one
    /// that was sent before.
    pub(crate) fn claim(&self, transaction: Transaction) -> Result<Claim, StoreError> {
        let Ok(transaction) = transaction.verify(&self.genesis) else {
            return Ok(Claim::Refused(Refusal::BadSignature));
        };
        let mut state = self.state.lock();
        self.restored.wait_while(&mut state, |state| state.restorations > 0);
        let State { pool, snapshot, .. } = &mut *state;
        let account = snapshot.account(&transaction.from)?;
        if transaction.nonce < account.nonce || pool.is_contested(&transaction, &account) {
            return Ok(Claim::Contested);
        }
        let added = pool.insert(transaction.clone(), &account, Origin::New);
        Ok(added
            .inspect(|_| (self.on_added)(&transaction))
            .map_or_else(Claim::Refused, |_| Claim::Granted))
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

    /// Takes back transactions of reverted blocks, or of the last run. The fate of each that is
    /// neither taken nor confirmed is recorded.
    pub(crate) fn restore(&self, transactions: Vec<Transaction>) -> Result<(), StoreError> {
        let snapshot = self.lock().1;
        let mut unconfirmed = Vec::new();
        for (id, transaction) in Transaction::ids(&transactions).into_iter().zip(transactions) {
            if snapshot.position(&id)?.is_none() && !self.lock().0.contains(&id) {
                unconfirmed.push(transaction);
            }
        }
        let verified: Vec<_> = unconfirmed
            .into_par_iter()
            .filter_map(|each| each.verify(&self.genesis).ok())
            .collect();
        for transaction in verified {
            let id = transaction.id();
            let fate = match self.admit(transaction, Origin::Restored)? {
                Ok(_) => continue,
                Err(Refusal::Full { .. }) => Fate::Evicted,
                Err(_) => Fate::NonceUsed,
            };
            self.lock().0.fates.record(id, fate);
        }
        Ok(())
    }

    fn admit(&self, transaction: VerifiedTransaction, origin: Origin) -> Offered {
        let State { pool, snapshot, .. } = &mut *self.state.lock();
        let result =
            pool.insert(transaction.clone(), &snapshot.account(&transaction.from)?, origin);
        if result == Ok(Admission::Added) {
            (self.on_added)(&transaction);
        }
        Ok(result)
    }
}
