//! One sender's pooled transactions.

use std::collections::BTreeMap;

use zpu_consensus::{Account, Address, Hash, VerifiedTransaction};

pub(super) struct Pooled {
    pub(super) transaction: VerifiedTransaction,
    /// The pool's revision when it came. Of equal fees, the earlier is mined first.
    pub(super) arrival: u64,
}

/// What a full pool drops first is least: a queue that has a gap, then the lowest fee.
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
    /// The first nonce from there that is missing. Those below it can be mined.
    pub(super) next_nonce: u64,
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

    /// Returns the id of the transaction that it replaces.
    pub(super) fn put(&mut self, pooled: Pooled) -> Option<Hash> {
        self.cost += pooled.transaction.cost();
        let replaced = self.by_nonce.insert(pooled.transaction.nonce, pooled);
        replaced.map(|old| self.removed(&old))
    }

    pub(super) fn pop_last(&mut self) -> Option<Hash> {
        let (nonce, last) = self.by_nonce.pop_last()?;
        self.next_nonce = self.next_nonce.min(nonce);
        Some(self.removed(&last))
    }

    /// Drops used nonces and what the account cannot pay for, and returns their ids.
    pub(super) fn settle(&mut self, account: &Account) -> Vec<Hash> {
        let unused = self.by_nonce.split_off(&account.nonce);
        let used = std::mem::replace(&mut self.by_nonce, unused);
        let mut dropped: Vec<_> = used.values().map(|it| self.removed(it)).collect();
        // A nonce that went back, in a reorganisation, leaves a gap at the start.
        let kept = if account.nonce < self.first_nonce { 0 } else { self.next_nonce };
        (self.first_nonce, self.next_nonce) = (account.nonce, kept.max(account.nonce));
        while self.cost > account.balance.into() {
            dropped.extend(self.pop_last());
        }
        while self.by_nonce.contains_key(&self.next_nonce) {
            self.next_nonce += 1;
        }
        dropped
    }

    fn removed(&mut self, pooled: &Pooled) -> Hash {
        self.cost -= pooled.transaction.cost();
        pooled.transaction.id()
    }
}
