//! Transactions that wait for a block: a queue by nonce for each sender.

mod queue;
mod shared;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap},
};

use zpu_consensus::{Account, Address, Hash, Transaction, VerifiedTransaction, amount::format};

use self::queue::{Pooled, Queue, Worth};
pub(crate) use self::shared::SharedPool;

/// Eight full blocks.
pub(crate) const CAPACITY: usize = 65_536;
/// A nonce is taken up to this far above its account's, which bounds a sender's queue.
const NONCE_WINDOW: u64 = 4096;
/// At this fee a full block costs about one reward.
pub(crate) const RELAY_FLOOR: u64 = 100_000;

/// What became of a transaction that was not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is new to the pool.
    Added,
    /// It was pooled or confirmed before.
    Known,
}

/// Why the pool does not take a transaction.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Refusal {
    #[error("the signature is not valid on this chain")]
    BadSignature,
    #[error("nonce {found} is used; the sender's account is at {account}")]
    NonceUsed { account: u64, found: u64 },
    #[error(
        "the nonce is {NONCE_WINDOW} or more above the account's {account}: wait for earlier ones to confirm"
    )]
    NonceTooHigh { account: u64 },
    #[error("the sender has {} ZPU, too little for this and its earlier pooled transactions", format(*.balance))]
    InsufficientBalance { balance: u64 },
    #[error("the fee is below the least that is relayed, {} ZPU", format(RELAY_FLOOR))]
    BelowFloor,
    #[error("another transaction with this nonce is pooled; replacing it takes a fee of {} ZPU", format(*.needed))]
    ReplacementTooCheap { needed: u64 },
    #[error("the pool is full; it takes only a next nonce with a fee of {} ZPU or more", format(*.needed))]
    Full { needed: u64 },
}

impl Refusal {
    /// The stable name that the API uses.
    pub fn code(&self) -> &'static str {
        match self {
            Self::BadSignature => "bad_signature",
            Self::NonceUsed { .. } => "bad_nonce",
            Self::InsufficientBalance { .. } => "insufficient_balance",
            Self::BelowFloor | Self::ReplacementTooCheap { .. } => "fee_too_low",
            Self::NonceTooHigh { .. } | Self::Full { .. } => "pool_full",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    New,
    /// From a reverted block or the last run, and so not held to the relay floor.
    Restored,
}

pub(crate) struct Mempool {
    capacity: usize,
    queues: BTreeMap<Address, Queue>,
    places: HashMap<Hash, (Address, u64)>,
    /// Each queue's [`Queue::worth`].
    tails: BTreeSet<Worth>,
    pending: usize,
    revision: u64,
}

impl Default for Mempool {
    fn default() -> Self {
        let (queues, places, tails) = Default::default();
        Self { capacity: CAPACITY, queues, places, tails, pending: 0, revision: 0 }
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
        self.queues.get(&transaction.from).is_some_and(|it| transaction.nonce < it.next_nonce)
    }

    /// An account's first free nonce, and what its pooled transactions spend.
    pub(crate) fn commitments(&self, address: &Address, account: &Account) -> (u64, u128) {
        self.queues.get(address).map_or((account.nonce, 0), |it| (it.next_nonce, it.cost))
    }

    /// Every transaction, each sender's in the order of their nonces.
    pub(crate) fn all(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        self.queues.values().flat_map(|it| it.by_nonce.values()).map(|it| &it.transaction)
    }

    /// The pending transactions in the order of mining: highest fee first, as nonces allow. Each
    /// comes with the revision at which it arrived.
    pub(crate) fn best(&self) -> impl Iterator<Item = (&VerifiedTransaction, u64)> {
        let rank = |sender: Address, pooled: &Pooled| {
            (pooled.transaction.fee, Reverse(pooled.arrival), sender, pooled.transaction.nonce)
        };
        let first = |(sender, it): (&Address, &Queue)| {
            Some(rank(*sender, it.by_nonce.get(&it.first_nonce)?))
        };
        let mut heads: BinaryHeap<_> = self.queues.iter().filter_map(first).collect();
        std::iter::from_fn(move || {
            let (_, Reverse(arrival), sender, nonce) = heads.pop()?;
            let queue = &self.queues[&sender].by_nonce;
            heads.extend(queue.get(&(nonce + 1)).map(|next| rank(sender, next)));
            Some((&queue[&nonce].transaction, arrival))
        })
    }

    /// The lowest fee that a sender's next transaction gets in with.
    pub(crate) fn minimum_fee(&self) -> u64 {
        let cheapest = self.tails.first().filter(|it| it.pending && self.len() >= self.capacity);
        cheapest.map_or(0, |it| it.fee.saturating_add(1)).max(RELAY_FLOOR)
    }

    /// What [`Mempool::insert`] would say, if the signature is valid.
    pub(crate) fn screen(
        &self,
        new: &Transaction,
        account: &Account,
        origin: Origin,
    ) -> Result<Admission, Refusal> {
        let empty = Queue { next_nonce: account.nonce, ..Queue::default() };
        let queue = self.queues.get(&new.from).unwrap_or(&empty);
        let rival = queue.by_nonce.get(&new.nonce).map(|it| &*it.transaction);
        if rival == Some(new) {
            return Ok(Admission::Known);
        }
        match new.nonce.checked_sub(account.nonce) {
            None => return Err(Refusal::NonceUsed { account: account.nonce, found: new.nonce }),
            Some(NONCE_WINDOW..) => return Err(Refusal::NonceTooHigh { account: account.nonce }),
            Some(_) => {}
        }
        // Later nonces make way if they must.
        let later: u128 =
            queue.by_nonce.range(new.nonce..).map(|(_, it)| it.transaction.cost()).sum();
        if queue.cost - later + new.cost() > account.balance.into() {
            return Err(Refusal::InsufficientBalance { balance: account.balance });
        }
        if new.fee < RELAY_FLOOR && origin == Origin::New {
            return Err(Refusal::BelowFloor);
        }
        if let Some(rival) = rival {
            let needed = rival.fee.saturating_add(rival.fee.div_ceil(10).max(1));
            if new.fee < needed {
                return Err(Refusal::ReplacementTooCheap { needed });
            }
        } else if let Some(least) = self.tails.first().filter(|_| self.len() >= self.capacity) {
            let outbids = (new.nonce == queue.next_nonce, new.fee) > (least.pending, least.fee);
            // Dropping its own predecessor would leave it behind a gap.
            let follows_it = least.sender == new.from && later == 0;
            if !outbids || follows_it {
                return Err(Refusal::Full { needed: self.minimum_fee() });
            }
        }
        Ok(Admission::Added)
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
        let (sender, nonce) = (transaction.from, transaction.nonce);
        let replaces = self.queues.get(&sender).is_some_and(|it| it.by_nonce.contains_key(&nonce));
        if let Some(least) = self.tails.first().filter(|_| !replaces && self.len() >= self.capacity)
        {
            self.change(least.sender, |queue| Vec::from_iter(queue.pop_last()));
        }
        self.places.insert(transaction.id(), (sender, nonce));
        let pooled = Pooled { transaction, arrival: self.revision };
        self.change(sender, |queue| {
            let replaced = queue.put(pooled);
            queue.settle(account).into_iter().chain(replaced).collect()
        });
        Ok(Admission::Added)
    }

    /// Follows a new tip, under which only `senders` have spent, or anyone if `None`. `read` gets
    /// ascending addresses.
    pub(crate) fn follow<E>(
        &mut self,
        senders: Option<Vec<Address>>,
        read: impl FnOnce(&[Address]) -> Result<Vec<Account>, E>,
    ) -> Result<(), E> {
        let mut senders = senders.unwrap_or_else(|| self.queues.keys().copied().collect());
        senders.retain(|sender| self.queues.contains_key(sender));
        senders.sort_unstable();
        senders.dedup();
        for (sender, account) in senders.iter().zip(read(&senders)?) {
            self.change(*sender, |queue| queue.settle(&account));
        }
        Ok(())
    }

    /// Changes a queue, and keeps the indexes in step. `change` returns the ids that it dropped.
    fn change(&mut self, sender: Address, change: impl FnOnce(&mut Queue) -> Vec<Hash>) {
        let queue = self.queues.entry(sender).or_default();
        self.pending -= queue.pending();
        queue.worth().map(|worth| self.tails.remove(&worth));
        for id in change(queue) {
            self.places.remove(&id);
        }
        self.pending += queue.pending();
        self.tails.extend(queue.worth());
        if queue.by_nonce.is_empty() {
            self.queues.remove(&sender);
        }
        self.revision += 1;
    }
}
