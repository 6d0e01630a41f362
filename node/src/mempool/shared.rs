//! The mempool on top of the best chain, for many threads. Signatures are checked with no lock held.

use std::collections::HashSet;

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use rayon::prelude::*;
use zpu_consensus::{Hash, Transaction, VerifiedTransaction};
use zpu_storage::StoreError;

use super::{
    dropped::DropReason,
    queues::Mempool,
    rules::{Admission, Origin, Refusal},
};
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

pub(crate) struct SharedMempool {
    genesis: Hash,
    state: Mutex<State>,
    restored: Condvar,
    on_added: OnAdded,
}

struct State {
    mempool: Mempool,
    /// What the mempool stands on.
    snapshot: Snapshot,
    /// Reorganisations whose transactions are on their way back. Their nonces only look free.
    restorations: usize,
}

/// Holds up [`SharedMempool::claim`] until it is dropped.
pub(crate) struct Restoration<'a> {
    mempool: &'a SharedMempool,
}

impl Drop for Restoration<'_> {
    fn drop(&mut self) {
        self.mempool.state.lock().restorations -= 1;
        self.mempool.restored.notify_all();
    }
}

impl SharedMempool {
    pub(crate) fn new(genesis: Hash, snapshot: Snapshot, on_added: OnAdded) -> Self {
        let state = Mutex::new(State { mempool: Mempool::default(), snapshot, restorations: 0 });
        Self { genesis, state, restored: Condvar::new(), on_added }
    }

    pub(crate) fn begin_restoration(&self) -> Restoration<'_> {
        self.state.lock().restorations += 1;
        Restoration { mempool: self }
    }

    /// Waits until the transactions of every reorganisation so far are back.
    pub(crate) fn wait_restored(&self) {
        self.restored.wait_while(&mut self.state.lock(), |state| state.restorations > 0);
    }

    pub(crate) fn lock(&self) -> MappedMutexGuard<'_, Mempool> {
        MutexGuard::map(self.state.lock(), |state| &mut state.mempool)
    }

    /// The mempool, and the state that it stands on.
    pub(crate) fn lock_with_snapshot(&self) -> (MappedMutexGuard<'_, Mempool>, Snapshot) {
        let state = self.state.lock();
        let snapshot = state.snapshot.clone();
        (MutexGuard::map(state, |state| &mut state.mempool), snapshot)
    }

    /// Stands on a later view of the same tip, so that pruned rows are let go.
    pub(crate) fn refresh(&self, later: Snapshot) {
        let snapshot = &mut self.state.lock().snapshot;
        if snapshot.tip() == later.tip() {
            *snapshot = later;
        }
    }

    /// Drops what the new tip has used or made unpayable. See [`SharedMempool::restore`] for the rest.
    pub(crate) fn follow(&self, update: &ChainUpdate) -> Result<(), StoreError> {
        let State { mempool, snapshot, .. } = &mut *self.state.lock();
        let senders = match update.fork_height {
            None => Some(update.senders.clone()),
            Some(_) => None,
        };
        *snapshot = update.snapshot.clone();
        let left = mempool.follow(senders, |addresses| snapshot.accounts(addresses))?;
        if left.is_empty() {
            return Ok(());
        }
        let confirmed: HashSet<_> = update.confirmed.iter().collect();
        for (id, reason) in left {
            if !confirmed.contains(&id) && snapshot.position(&id)?.is_none() {
                mempool.dropped.record(id, reason);
            }
        }
        Ok(())
    }

    pub(crate) fn offer(&self, transaction: Transaction) -> Offered {
        let id = transaction.id();
        let (mempool, snapshot) = self.lock_with_snapshot();
        let is_pooled = mempool.contains(&id);
        drop(mempool);
        if is_pooled || snapshot.position(&id)?.is_some() {
            return Ok(Ok(Admission::Known));
        }
        match transaction.verify(&self.genesis) {
            Ok(verified) => self.admit(verified, Origin::New),
            Err(_) => Ok(Err(Refusal::BadSignature)),
        }
    }

    /// Like [`SharedMempool::offer`], but it never replaces a transaction, and never counts as one
    /// that was sent before.
    pub(crate) fn claim(&self, transaction: Transaction) -> Result<Claim, StoreError> {
        let Ok(transaction) = transaction.verify(&self.genesis) else {
            return Ok(Claim::Refused(Refusal::BadSignature));
        };
        let mut state = self.state.lock();
        self.restored.wait_while(&mut state, |state| state.restorations > 0);
        let State { mempool, snapshot, .. } = &mut *state;
        let account = snapshot.account(&transaction.from)?;
        if transaction.nonce < account.nonce || mempool.is_contested(&transaction, &account) {
            return Ok(Claim::Contested);
        }
        if let Err(refusal) = mempool.insert(transaction.clone(), &account, Origin::New) {
            return Ok(Claim::Refused(refusal));
        }
        (self.on_added)(&transaction);
        Ok(Claim::Granted)
    }

    /// Like [`SharedMempool::offer`], but a transaction that would be refused anyway costs no
    /// signature check.
    pub(crate) fn offer_cheaply(&self, transaction: Transaction) -> Offered {
        let (mempool, snapshot) = self.lock_with_snapshot();
        let screened =
            mempool.screen(&transaction, &snapshot.account(&transaction.from)?, Origin::New);
        drop(mempool);
        match screened {
            Ok(Admission::Added) => self.offer(transaction),
            other => Ok(other),
        }
    }

    /// Takes back transactions of reverted blocks, or of the last run. Why it is lost is recorded for each that is
    /// neither taken nor confirmed.
    pub(crate) fn restore(&self, transactions: Vec<Transaction>) -> Result<(), StoreError> {
        let snapshot = self.state.lock().snapshot.clone();
        let mut unconfirmed = Vec::new();
        for (id, transaction) in Transaction::ids(&transactions).into_iter().zip(transactions) {
            if snapshot.position(&id)?.is_none() && !self.lock().contains(&id) {
                unconfirmed.push(transaction);
            }
        }
        let verified: Vec<_> = unconfirmed
            .into_par_iter()
            .filter_map(|each| each.verify(&self.genesis).ok())
            .collect();
        for transaction in verified {
            let id = transaction.id();
            let reason = match self.admit(transaction, Origin::Restored)? {
                Ok(_) => continue,
                Err(Refusal::Full { .. }) => DropReason::Evicted,
                Err(_) => DropReason::NonceUsed,
            };
            self.lock().dropped.record(id, reason);
        }
        Ok(())
    }

    fn admit(&self, transaction: VerifiedTransaction, origin: Origin) -> Offered {
        let State { mempool, snapshot, .. } = &mut *self.state.lock();
        let result =
            mempool.insert(transaction.clone(), &snapshot.account(&transaction.from)?, origin);
        if result == Ok(Admission::Added) {
            (self.on_added)(&transaction);
        }
        Ok(result)
    }
}
