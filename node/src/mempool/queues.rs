//! The mempool's contents: every sender's queue, and the indexes over them.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap},
};

use zpu_consensus::{Account, Address, Hash, Transaction, VerifiedTransaction};

use super::{
    dropped::{DropLog, DropReason},
    journal::Change,
    queue::{Pooled, Queue, Worth},
    rules::{Admission, CAPACITY, NONCE_WINDOW, Origin, RELAY_FLOOR, Refusal},
};

pub(crate) struct Mempool {
    pub(super) capacity: usize,
    pub(super) queues: BTreeMap<Address, Queue>,
    /// The sender and the nonce of each transaction, by its id.
    pub(super) places: HashMap<Hash, (Address, u64)>,
    /// Each queue's [`Queue::worth`].
    pub(super) tails: BTreeSet<Worth>,
    /// Senders whose [`Queue::awaits_funds`]. Any block may pay them.
    pub(super) awaiting_funds: BTreeSet<Address>,
    pub(super) pending: usize,
    pub(super) revision: u64,
    /// What has changed since the mempool was saved. Nothing, if it must be saved whole.
    pub(super) unsaved: Option<Vec<Change>>,
    pub(crate) dropped: DropLog,
}

/// A pending transaction's rank for mining. The greatest comes first, by the order of the fields.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    fee: u64,
    arrival: Reverse<u64>,
    sender: Address,
    nonce: u64,
}

impl Candidate {
    /// The queue's transaction with this nonce, if that is pending.
    fn at(queue: &Queue, nonce: u64) -> Option<Self> {
        if nonce >= queue.next_nonce {
            return None;
        }
        let Pooled { transaction, arrival } = queue.by_nonce.get(&nonce)?;
        Some(Self {
            fee: transaction.fee,
            arrival: Reverse(*arrival),
            sender: transaction.from,
            nonce,
        })
    }
}

/// How the best chain has come to its new tip.
pub(super) enum TipChange {
    /// It has grown by blocks in which only these accounts have spent.
    Extended { senders: Vec<Address> },
    /// It has changed branch, so any account may have changed.
    Reorganised,
}

impl Default for Mempool {
    fn default() -> Self {
        Self {
            capacity: CAPACITY,
            queues: BTreeMap::new(),
            places: HashMap::new(),
            tails: BTreeSet::new(),
            awaiting_funds: BTreeSet::new(),
            pending: 0,
            revision: 0,
            unsaved: None,
            dropped: DropLog::default(),
        }
    }
}

impl Mempool {
    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= self.capacity
    }

    /// How many can be mined now.
    pub(crate) fn pending(&self) -> usize {
        self.pending
    }

    /// Rises with every change.
    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn contains(&self, id: &Hash) -> bool {
        self.places.contains_key(id)
    }

    pub(crate) fn get(&self, id: &Hash) -> Option<&VerifiedTransaction> {
        let (sender, nonce) = self.places.get(id)?;
        Some(&self.queues.get(sender)?.by_nonce.get(nonce)?.transaction)
    }

    /// Whether a pooled transaction can be mined now.
    pub(crate) fn is_pending(&self, transaction: &Transaction) -> bool {
        self.queues.get(&transaction.from).is_some_and(|queue| transaction.nonce < queue.next_nonce)
    }

    /// An account's first free nonce, and what its pooled transactions spend.
    pub(crate) fn commitments(&self, address: &Address, account: &Account) -> (u64, u128) {
        let Some(queue) = self.queues.get(address) else { return (account.nonce, 0) };
        let mut free_nonce = queue.next_nonce;
        for (&nonce, _) in queue.by_nonce.range(queue.next_nonce..) {
            if nonce != free_nonce {
                break;
            }
            free_nonce = free_nonce.saturating_add(1);
        }
        (free_nonce, queue.cost)
    }

    /// Every transaction, each sender's in the order of their nonces.
    pub(crate) fn all(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        self.queues
            .values()
            .flat_map(|queue| queue.by_nonce.values())
            .map(|pooled| &pooled.transaction)
    }

    /// The transactions that another node's mempool would take as new.
    pub(crate) fn shareable(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        let shareable = self.queues.values().flat_map(|queue| {
            let window_end = queue.first_nonce.saturating_add(NONCE_WINDOW);
            let funded_end = if queue.awaits_funds { queue.next_nonce } else { u64::MAX };
            queue.by_nonce.range(..window_end.min(funded_end))
        });
        shareable.map(|(_, pooled)| &pooled.transaction).filter(|pooled| pooled.fee >= RELAY_FLOOR)
    }

    /// The pending transactions in the order of mining: highest fee first, as nonces allow.
    pub(crate) fn best(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        // It holds each sender's next transaction, and gets that one's successor when it is taken.
        let mut candidates: BinaryHeap<Candidate> = self
            .queues
            .values()
            .filter_map(|queue| Candidate::at(queue, queue.first_nonce))
            .collect();
        std::iter::from_fn(move || {
            let Candidate { sender, nonce, .. } = candidates.pop()?;
            let queue = &self.queues[&sender];
            candidates.extend(Candidate::at(queue, nonce + 1));
            Some(&queue.by_nonce[&nonce].transaction)
        })
    }

    /// The lowest fee that a sender's next transaction gets in with.
    pub(crate) fn minimum_fee(&self) -> u64 {
        match self.tails.first() {
            Some(least) if self.is_full() && least.pending => {
                least.fee.saturating_add(1).max(RELAY_FLOOR)
            }
            _ => RELAY_FLOOR,
        }
    }

    /// Adds a transaction if the rules allow it, and drops what it replaces, displaces or evicts.
    /// `account` is the sender's, in the state that the mempool last followed.
    pub(crate) fn insert(
        &mut self,
        transaction: VerifiedTransaction,
        account: &Account,
        origin: Origin,
    ) -> Result<Admission, Refusal> {
        if self.screen(&transaction, account, origin)? == Admission::Known {
            return Ok(Admission::Known);
        }
        let id = transaction.id();
        let sender = transaction.from;
        let nonce = transaction.nonce;
        let replaces = self.rival_of(&transaction).is_some();
        let mut dropped = Vec::new();
        if !replaces
            && self.is_full()
            && let Some(least) = self.tails.first()
        {
            let evict = |queue: &mut Queue| {
                Vec::from_iter(queue.pop_last().map(|id| (id, DropReason::Evicted)))
            };
            dropped = self.change(least.sender, evict);
        }
        self.places.insert(id, (sender, nonce));
        let added = Change::Added((*transaction).clone());
        let pooled = Pooled { transaction, arrival: self.revision };
        dropped.extend(self.change(sender, |queue| {
            if origin == Origin::Restored {
                queue.awaits_funds = true;
            }
            let replaced = queue.put(pooled);
            let displaced = queue.settle(account).into_iter().map(|(id, _)| id);
            displaced.chain(replaced).map(|old| (old, DropReason::Replaced(id))).collect()
        }));
        if self.contains(&id) {
            self.note(added);
        }
        for (id, reason) in dropped {
            self.dropped.record(id, reason);
        }
        Ok(Admission::Added)
    }

    /// Follows a new tip. `read` gives the accounts of some ascending addresses at that tip. Returns
    /// what has left the mempool, whether a block has confirmed it or not.
    pub(super) fn follow<E>(
        &mut self,
        change: TipChange,
        read: impl FnOnce(&[Address]) -> Result<Vec<Account>, E>,
    ) -> Result<Vec<(Hash, DropReason)>, E> {
        let is_reorganisation = matches!(change, TipChange::Reorganised);
        let mut senders = match change {
            TipChange::Extended { senders } => senders,
            TipChange::Reorganised => self.queues.keys().copied().collect(),
        };
        senders.retain(|sender| self.queues.contains_key(sender));
        senders.extend(&self.awaiting_funds);
        senders.sort_unstable();
        senders.dedup();
        let mut left = Vec::new();
        for (sender, account) in senders.iter().zip(read(&senders)?) {
            left.extend(self.change(*sender, |queue| {
                if is_reorganisation {
                    queue.awaits_funds = true;
                }
                queue.settle(&account)
            }));
        }
        Ok(left)
    }

    /// Changes a queue, and keeps the indexes in step. `change` returns what it dropped.
    fn change(
        &mut self,
        sender: Address,
        change: impl FnOnce(&mut Queue) -> Vec<(Hash, DropReason)>,
    ) -> Vec<(Hash, DropReason)> {
        let queue = self.queues.entry(sender).or_default();
        self.pending -= queue.pending();
        if let Some(worth) = queue.worth() {
            self.tails.remove(&worth);
        }
        let dropped = change(queue);
        self.pending += queue.pending();
        self.tails.extend(queue.worth());
        if queue.awaits_funds && !queue.by_nonce.is_empty() {
            self.awaiting_funds.insert(sender);
        } else {
            self.awaiting_funds.remove(&sender);
        }
        if queue.by_nonce.is_empty() {
            self.queues.remove(&sender);
        }
        for (id, reason) in &dropped {
            if let Some((sender, nonce)) = self.places.remove(id)
                && *reason != DropReason::NonceUsed
            {
                self.note(Change::Dropped { sender, nonce });
            }
        }
        self.revision += 1;
        dropped
    }

    /// Keeps a change for the next save. After too many, that save writes the whole mempool.
    fn note(&mut self, change: Change) {
        match &mut self.unsaved {
            Some(unsaved) if unsaved.len() < self.capacity => unsaved.push(change),
            _ => self.unsaved = None,
        }
    }

    /// The changes since the last call or [`Mempool::take_all_for_saving`], if they are all known.
    pub(super) fn take_unsaved(&mut self) -> Option<Vec<Change>> {
        self.unsaved.as_mut().map(std::mem::take)
    }

    /// A copy of every transaction. Changes are noted from here on.
    pub(super) fn take_all_for_saving(&mut self) -> Vec<Transaction> {
        self.unsaved = Some(Vec::new());
        self.all().map(|pooled| (**pooled).clone()).collect()
    }
}
