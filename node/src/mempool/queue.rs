//! One sender's pooled transactions.

use std::collections::BTreeMap;

use zpu_consensus::{Account, Address, Hash, VerifiedTransaction};

use super::dropped::DropReason;

pub(super) struct Pooled {
    pub(super) transaction: VerifiedTransaction,
    /// The mempool's revision when it came. Of equal fees, the earlier is mined first.
    pub(super) arrival: u64,
}

/// The rank of a queue's last transaction, by the order of the fields. A full mempool evicts the
/// least: first one that cannot be mined yet, and then the one with the lowest fee.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Worth {
    pub(super) pending: bool,
    pub(super) fee: u64,
    pub(super) sender: Address,
}

#[derive(Default)]
pub(super) struct Queue {
    pub(super) by_nonce: BTreeMap<u64, Pooled>,
    /// The sum of the amounts and fees.
    pub(super) cost: u128,
    /// The account's nonce.
    pub(super) first_nonce: u64,
    /// The first nonce from there that is missing, or that the account cannot pay for. Those below
    /// it can be mined.
    pub(super) next_nonce: u64,
    /// The cost of the transactions that can be mined.
    pending_cost: u128,
    /// A reorganisation has taken away the money for some of it. Nothing is dropped for that,
    /// because the payments that brought the money are likely to be mined again.
    pub(super) awaits_funds: bool,
}

impl Queue {
    pub(super) fn pending(&self) -> usize {
        (self.next_nonce - self.first_nonce) as usize
    }

    /// The worth of the last transaction, the only one that can go without leaving a gap.
    pub(super) fn worth(&self) -> Option<Worth> {
        let last = &self.by_nonce.last_key_value()?.1.transaction;
        Some(Worth { pending: last.nonce < self.next_nonce, fee: last.fee, sender: last.from })
    }

    /// Returns the id of the transaction that it replaces. [`Queue::settle`] must follow.
    pub(super) fn put(&mut self, pooled: Pooled) -> Option<Hash> {
        let nonce = pooled.transaction.nonce;
        let cost = pooled.transaction.cost();
        self.cost += cost;
        if nonce < self.next_nonce {
            self.pending_cost += cost;
        }
        self.by_nonce.insert(nonce, pooled).map(|old| self.removed(&old))
    }

    pub(super) fn pop_last(&mut self) -> Option<Hash> {
        let (nonce, last) = self.by_nonce.pop_last()?;
        let id = self.removed(&last);
        self.next_nonce = self.next_nonce.min(nonce);
        Some(id)
    }

    /// Drops used nonces and what the account cannot pay for, and says what became of each.
    pub(super) fn settle(&mut self, account: &Account) -> Vec<(Hash, DropReason)> {
        let balance = u128::from(account.balance);
        let unused = self.by_nonce.split_off(&account.nonce);
        let used = std::mem::replace(&mut self.by_nonce, unused);
        let mut dropped: Vec<_> =
            used.values().map(|old| (self.removed(old), DropReason::NonceUsed)).collect();
        // A nonce that went back, in a reorganisation, leaves a gap at the start.
        if !(self.first_nonce..=self.next_nonce).contains(&account.nonce) {
            self.next_nonce = account.nonce;
            self.pending_cost = 0;
        }
        self.first_nonce = account.nonce;

        if self.cost <= balance {
            self.awaits_funds = false;
        }
        while self.cost > balance && !self.awaits_funds {
            dropped.extend(self.pop_last().map(|id| (id, DropReason::Unfunded)));
        }
        // The pending part shrinks to what the balance pays for, or grows as far as that allows.
        while self.pending_cost > balance {
            self.next_nonce -= 1;
            self.pending_cost -= self.by_nonce[&self.next_nonce].transaction.cost();
        }
        while let Some(next) = self.by_nonce.get(&self.next_nonce)
            && self.pending_cost + next.transaction.cost() <= balance
        {
            self.pending_cost += next.transaction.cost();
            self.next_nonce += 1;
        }
        dropped
    }

    /// Takes the cost of a transaction that has left out of the sums, and gives its id.
    fn removed(&mut self, pooled: &Pooled) -> Hash {
        self.cost -= pooled.transaction.cost();
        if pooled.transaction.nonce < self.next_nonce {
            self.pending_cost -= pooled.transaction.cost();
        }
        pooled.transaction.id()
    }
}
