//! Transactions that wait for a block: a queue by nonce for each sender.

mod admission;
mod fate;
mod file;
mod journal;
mod queue;
mod shared;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap},
};

pub(crate) use zpu_api::RELAY_FLOOR;
use zpu_consensus::{Account, Address, Hash, Transaction, VerifiedTransaction};

pub use self::admission::{Admission, Refusal};
pub(crate) use self::{
    admission::Origin,
    fate::Fate,
    file::PoolFile,
    shared::{Claim, Restoration, SharedPool},
};
use self::{
    fate::Fates,
    journal::Change,
    queue::{Pooled, Queue, Worth},
};

/// Eight full blocks.
pub(crate) const CAPACITY: usize = 65_536;
/// A nonce is taken up to this far above its account's, which bounds a sender's queue.
const NONCE_WINDOW: u64 = 4096;

pub(crate) struct Mempool {
    capacity: usize,
    queues: BTreeMap<Address, Queue>,
    places: HashMap<Hash, (Address, u64)>,
    /// Each queue's [`Queue::worth`].
    tails: BTreeSet<Worth>,
    /// Senders whose [`Queue::awaits_funds`]. Any block may pay them.
    awaiting_funds: BTreeSet<Address>,
    pending: usize,
    revision: u64,
    /// What has changed since the pool was saved. Nothing, if it must be saved whole.
    unsaved: Option<Vec<Change>>,
    pub(crate) fates: Fates,
}

impl Default for Mempool {
    fn default() -> Self {
        let (queues, places, tails, awaiting_funds, fates) = Default::default();
        Self {
            capacity: CAPACITY,
            queues,
            places,
            tails,
            awaiting_funds,
            pending: 0,
            revision: 0,
            unsaved: None,
            fates,
        }
    }
}

impl Mempool {
    pub(crate) fn len(&self) -> usize {
        self.places.len()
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
        self.queues.get(address).map_or((account.nonce, 0), |queue| {
            let mut from_next = queue.by_nonce.range(queue.next_nonce..).map(|(nonce, _)| nonce);
            let is_free = |nonce: &u64| from_next.next() != Some(nonce);
            ((queue.next_nonce..u64::MAX).find(is_free).unwrap_or(u64::MAX), queue.cost)
        })
    }

    /// Every transaction, each sender's in the order of their nonces.
    pub(crate) fn all(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        self.queues
            .values()
            .flat_map(|queue| queue.by_nonce.values())
            .map(|pooled| &pooled.transaction)
    }

    /// Those of them that another node's pool would take as new.
    pub(crate) fn shareable(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        let shareable = self.queues.values().flat_map(|queue| {
            let end = if queue.awaits_funds { queue.next_nonce } else { u64::MAX };
            queue.by_nonce.range(..end.min(queue.first_nonce.saturating_add(NONCE_WINDOW)))
        });
        shareable.map(|(_, pooled)| &pooled.transaction).filter(|pooled| pooled.fee >= RELAY_FLOOR)
    }

    /// The pending transactions in the order of mining: highest fee first, as nonces allow. Each
    /// comes with the revision at which it arrived.
    pub(crate) fn best(&self) -> impl Iterator<Item = (&VerifiedTransaction, u64)> {
        let rank = |sender: Address, pooled: &Pooled| {
            (pooled.transaction.fee, Reverse(pooled.arrival), sender, pooled.transaction.nonce)
        };
        let head = move |sender: Address, queue: &Queue, nonce: u64| {
            Some(rank(sender, queue.by_nonce.get(&nonce).filter(|_| nonce < queue.next_nonce)?))
        };
        let firsts = self
            .queues
            .iter()
            .filter_map(|(sender, queue)| head(*sender, queue, queue.first_nonce));
        let mut heads: BinaryHeap<_> = firsts.collect();
        std::iter::from_fn(move || {
            let (_, Reverse(arrival), sender, nonce) = heads.pop()?;
            let queue = &self.queues[&sender];
            heads.extend(head(sender, queue, nonce + 1));
            Some((&queue.by_nonce[&nonce].transaction, arrival))
        })
    }

    /// The lowest fee that a sender's next transaction gets in with.
    pub(crate) fn minimum_fee(&self) -> u64 {
        let cheapest =
            self.tails.first().filter(|tail| tail.pending && self.len() >= self.capacity);
        cheapest.map_or(0, |tail| tail.fee.saturating_add(1)).max(RELAY_FLOOR)
    }

    /// `account` is the sender's, in the state that the pool last followed.
    pub(crate) fn insert(
        &mut self,
        transaction: VerifiedTransaction,
        account: &Account,
        origin: Origin,
    ) -> Result<Admission, Refusal> {
        if self.screen(&transaction, account, origin)? == Admission::Known {
            return Ok(Admission::Known);
        }
        let (id, sender, nonce) = (transaction.id(), transaction.from, transaction.nonce);
        let replaces =
            self.queues.get(&sender).is_some_and(|queue| queue.by_nonce.contains_key(&nonce));
        let mut dropped = Vec::new();
        if let Some(least) = self.tails.first().filter(|_| !replaces && self.len() >= self.capacity)
        {
            let evict =
                |queue: &mut Queue| Vec::from_iter(queue.pop_last().map(|id| (id, Fate::Evicted)));
            dropped = self.change(least.sender, evict);
        }
        self.places.insert(id, (sender, nonce));
        let added = Change::Added((*transaction).clone());
        let pooled = Pooled { transaction, arrival: self.revision };
        dropped.extend(self.change(sender, |queue| {
            queue.awaits_funds |= origin == Origin::Restored;
            let replaced = queue.put(pooled);
            let displaced = queue.settle(account).into_iter().map(|(id, _)| id);
            displaced.chain(replaced).map(|old| (old, Fate::Replaced(id))).collect()
        }));
        if self.contains(&id) {
            self.note(added);
        }
        dropped.into_iter().for_each(|(id, fate)| self.fates.record(id, fate));
        Ok(Admission::Added)
    }

    /// Follows a new tip, under which only `senders` have spent. With `None` the branch has changed.
    /// `read` gets ascending addresses. Returns what has left the pool, for a block or not.
    fn follow<E>(
        &mut self,
        senders: Option<Vec<Address>>,
        read: impl FnOnce(&[Address]) -> Result<Vec<Account>, E>,
    ) -> Result<Vec<(Hash, Fate)>, E> {
        let is_reorganisation = senders.is_none();
        let mut senders = senders.unwrap_or_else(|| self.queues.keys().copied().collect());
        senders.retain(|sender| self.queues.contains_key(sender));
        senders.extend(&self.awaiting_funds);
        senders.sort_unstable();
        senders.dedup();
        let mut left = Vec::new();
        for (sender, account) in senders.iter().zip(read(&senders)?) {
            left.extend(self.change(*sender, |queue| {
                queue.awaits_funds |= is_reorganisation;
                queue.settle(&account)
            }));
        }
        Ok(left)
    }

    /// Changes a queue, and keeps the indexes in step. `change` returns what it dropped.
    fn change(
        &mut self,
        sender: Address,
        change: impl FnOnce(&mut Queue) -> Vec<(Hash, Fate)>,
    ) -> Vec<(Hash, Fate)> {
        let queue = self.queues.entry(sender).or_default();
        self.pending -= queue.pending();
        queue.worth().map(|worth| self.tails.remove(&worth));
        let dropped = change(queue);
        self.pending += queue.pending();
        self.tails.extend(queue.worth());
        match queue.awaits_funds && !queue.by_nonce.is_empty() {
            true => self.awaiting_funds.insert(sender),
            false => self.awaiting_funds.remove(&sender),
        };
        if queue.by_nonce.is_empty() {
            self.queues.remove(&sender);
        }
        for (id, fate) in &dropped {
            if let Some((sender, nonce)) = self.places.remove(id)
                && *fate != Fate::NonceUsed
            {
                self.note(Change::Dropped { sender, nonce });
            }
        }
        self.revision += 1;
        dropped
    }

    fn note(&mut self, change: Change) {
        match &mut self.unsaved {
            Some(unsaved) if unsaved.len() < self.capacity => unsaved.push(change),
            _ => self.unsaved = None,
        }
    }

    /// The changes since the last call or [`Mempool::take_all_for_saving`], if they are all known.
    fn take_unsaved(&mut self) -> Option<Vec<Change>> {
        self.unsaved.as_mut().map(std::mem::take)
    }

    /// A copy of every transaction. Changes are noted from here on.
    fn take_all_for_saving(&mut self) -> Vec<Transaction> {
        self.unsaved = Some(Vec::new());
        self.all().map(|pooled| (**pooled).clone()).collect()
    }
}
