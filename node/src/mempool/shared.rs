//! The mempool on top of the best chain, for many threads. Signatures are checked with no lock held.

use std::{collections::HashSet, time::Instant};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use rayon::prelude::*;
use tokio::sync::Notify;
use zpu_consensus::{Address, Hash, Transaction, VerifiedTransaction};
use zpu_storage::StoreError;

use super::{
    dropped::DropReason,
    queues::{Mempool, TipChange},
    reservations::Reservations,
    restorations::{Restorations, Senders},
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
    reservations: Mutex<Reservations>,
    /// Wakes threads when a restoration has named its senders, or has ended.
    restored: Condvar,
    /// Does the same for tasks.
    restored_for_tasks: Notify,
    on_added: OnAdded,
}

struct State {
    mempool: Mempool,
    /// The chain at the tip that the mempool last followed.
    snapshot: Snapshot,
    restorations: Restorations,
}

/// Holds up the payments of a reverted branch's senders until it is dropped.
pub(crate) struct Restoration<'a> {
    mempool: &'a SharedMempool,
    number: u64,
}

impl Restoration<'_> {
    /// Lets the payments of all other senders pass.
    pub(crate) fn name_senders(&self, senders: Senders) {
        self.mempool.state.lock().restorations.name_senders(self.number, senders);
        self.mempool.wake();
    }
}

impl Drop for Restoration<'_> {
    fn drop(&mut self) {
        self.mempool.state.lock().restorations.end(self.number);
        self.mempool.wake();
    }
}

impl SharedMempool {
    pub(crate) fn new(genesis: Hash, snapshot: Snapshot, on_added: OnAdded) -> Self {
        let restorations = Restorations::default();
        let state = Mutex::new(State { mempool: Mempool::default(), snapshot, restorations });
        Self {
            genesis,
            state,
            restored: Condvar::new(),
            reservations: Mutex::default(),
            restored_for_tasks: Notify::new(),
            on_added,
        }
    }

    /// `old_tip` ends the branch whose transactions will come back.
    pub(crate) fn begin_restoration(&self, old_tip: Hash) -> Restoration<'_> {
        Restoration { mempool: self, number: self.state.lock().restorations.begin(old_tip) }
    }

    fn wake(&self) {
        self.restored.notify_all();
        self.restored_for_tasks.notify_waiters();
    }

    /// Waits until the transactions of every reorganisation so far are back.
    pub(crate) fn wait_restored(&self) {
        self.restored.wait_while(&mut self.state.lock(), |state| !state.restorations.is_empty());
    }

    /// Waits until one sender's reverted transactions are back, without blocking a thread.
    pub(crate) async fn restored_for(&self, sender: &Address) {
        loop {
            let woken = self.restored_for_tasks.notified();
            if !self.state.lock().restorations.concern(sender) {
                return;
            }
            woken.await;
        }
    }

    /// The ends of the branches whose transactions are not all back yet.
    pub(crate) fn tips_being_restored(&self) -> Vec<Hash> {
        self.state.lock().restorations.old_tips()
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

    /// Takes a later view of the same tip, so that pruned rows are let go.
    pub(crate) fn refresh(&self, later: Snapshot) {
        let snapshot = &mut self.state.lock().snapshot;
        if snapshot.tip() == later.tip() {
            *snapshot = later;
        }
    }

    /// Drops what the new tip has used or made unpayable. See [`SharedMempool::restore`] for the rest.
    pub(crate) fn follow(&self, update: &ChainUpdate) -> Result<(), StoreError> {
        let State { mempool, snapshot, .. } = &mut *self.state.lock();
        let change = match update.fork_height {
            None => TipChange::Extended { senders: update.senders.clone() },
            Some(_) => TipChange::Reorganised,
        };
        *snapshot = update.snapshot.clone();
        let left = mempool.follow(change, |addresses| snapshot.accounts(addresses))?;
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
        self.restored.wait_while(&mut state, |state| state.restorations.concern(&transaction.from));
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

    /// Gives the answer that [`SharedMempool::claim`] would give to a trial's payment, and reserves its nonce.
    pub(crate) fn reserve(&self, trial: Transaction) -> Result<Claim, StoreError> {
        let Ok(trial) = trial.verify(&zpu_api::trial_genesis(&self.genesis)) else {
            return Ok(Claim::Refused(Refusal::BadSignature));
        };
        let mut state = self.state.lock();
        self.restored.wait_while(&mut state, |state| state.restorations.concern(&trial.from));
        let account = state.snapshot.account(&trial.from)?;
        if trial.nonce < account.nonce || state.mempool.is_contested(&trial, &account) {
            return Ok(Claim::Contested);
        }
        if let Err(refusal) = state.mempool.screen(&trial, &account, Origin::New) {
            return Ok(Claim::Refused(refusal));
        }
        let is_granted = self.reservations.lock().grant(&trial, Instant::now());
        Ok(if is_granted { Claim::Granted } else { Claim::Contested })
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

    /// Takes back transactions of reverted blocks, or of the last run. For each that is neither
    /// taken nor confirmed, it records the reason.
    pub(crate) fn restore(&self, transactions: Vec<Transaction>) -> Result<(), StoreError> {
        let snapshot = self.state.lock().snapshot.clone();
        let mut unconfirmed = Vec::new();
        // Once one transaction of a sender is kept, its next may be pending behind that one, and so
        // find room in a full mempool though it would not alone.
        let mut kept_senders = HashSet::new();
        for (id, transaction) in Transaction::ids(&transactions).into_iter().zip(transactions) {
            if snapshot.position(&id)?.is_some() || self.lock().contains(&id) {
                continue;
            }
            if !kept_senders.contains(&transaction.from) && self.has_no_room_for(&transaction)? {
                self.lock().dropped.record(id, DropReason::Evicted);
                continue;
            }
            kept_senders.insert(transaction.from);
            unconfirmed.push(transaction);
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

    /// A branch may hold many times what the mempool takes, and the rest should cost no signature check.
    fn has_no_room_for(&self, restored: &Transaction) -> Result<bool, StoreError> {
        let State { mempool, snapshot, .. } = &*self.state.lock();
        if !mempool.is_full() {
            return Ok(false);
        }
        let account = snapshot.account(&restored.from)?;
        let screened = mempool.screen(restored, &account, Origin::Restored);
        Ok(matches!(screened, Err(Refusal::Full { .. })))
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
