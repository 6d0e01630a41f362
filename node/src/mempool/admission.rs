//! Decides whether the mempool takes a transaction.
//!
//! Every node relays what it takes, so each rule here keeps a sender from having the network carry
//! transactions that will never pay a fee.

use zpu_consensus::{Account, Transaction};

use super::{
    queue::Queue,
    queues::Mempool,
    rules::{Admission, NONCE_WINDOW, Origin, RELAY_FLOOR, Refusal},
};

impl Mempool {
    /// What [`Mempool::insert`] would say, if the signature is valid.
    pub(crate) fn screen(
        &self,
        new: &Transaction,
        account: &Account,
        origin: Origin,
    ) -> Result<Admission, Refusal> {
        let rival = self.rival_of(new);
        if rival == Some(new) {
            return Ok(Admission::Known);
        }
        if new.nonce < account.nonce {
            return Err(Refusal::NonceUsed { account: account.nonce, found: new.nonce });
        }
        let mut displaced = Vec::new();
        if origin == Origin::New {
            if new.nonce - account.nonce >= NONCE_WINDOW {
                return Err(Refusal::NonceTooHigh { account: account.nonce });
            }
            displaced = self.displaced_by(new, account)?;
            if new.fee < RELAY_FLOOR {
                return Err(Refusal::BelowFloor);
            }
        }
        let needed = replacement_fee(rival, &displaced);
        if new.fee < needed {
            return Err(Refusal::ReplacementTooCheap { needed });
        }
        if rival.is_none() && !self.has_room_for(new, account) {
            return Err(Refusal::Full { needed: self.minimum_fee() });
        }
        Ok(Admission::Added)
    }

    /// Whether `new` has the nonce of a pooled transaction, or would displace one.
    pub(super) fn is_contested(&self, new: &Transaction, account: &Account) -> bool {
        self.rival_of(new).is_some()
            || self.displaced_by(new, account).is_ok_and(|displaced| !displaced.is_empty())
    }

    /// The pooled transaction with the sender and the nonce of `new`.
    pub(super) fn rival_of(&self, new: &Transaction) -> Option<&Transaction> {
        let pooled = self.queues.get(&new.from)?.by_nonce.get(&new.nonce)?;
        Some(&*pooled.transaction)
    }

    /// Whether there is a free place, or `new` is worth more than the transaction to be evicted.
    fn has_room_for(&self, new: &Transaction, account: &Account) -> bool {
        if !self.is_full() {
            return true;
        }
        let Some(least) = self.tails.first() else { return true };
        let queue = self.queues.get(&new.from);
        // Evicting its own predecessor would leave it behind a gap.
        let follows_all = |queue: &Queue| queue.by_nonce.range(new.nonce..).next().is_none();
        if least.sender == new.from && queue.is_some_and(follows_all) {
            return false;
        }
        let next_nonce = queue.map_or(account.nonce, |queue| queue.next_nonce);
        let would_be_pending = new.nonce == next_nonce;
        if would_be_pending != least.pending {
            return would_be_pending;
        }
        new.fee > least.fee
    }

    /// The later transactions that the account could no longer pay for beside `new`.
    fn displaced_by(
        &self,
        new: &Transaction,
        account: &Account,
    ) -> Result<Vec<&Transaction>, Refusal> {
        let queue = self.queues.get(&new.from);
        let pooled_cost = queue.map_or(0, |queue| queue.cost);
        let rivals_cost = self.rival_of(new).map_or(0, Transaction::cost);
        let mut cost = pooled_cost + new.cost() - rivals_cost;
        let last_first = queue.into_iter().flat_map(|queue| queue.by_nonce.values().rev());
        let mut later =
            last_first.map(|pooled| &*pooled.transaction).take_while(|old| old.nonce > new.nonce);
        let mut displaced = Vec::new();
        while cost > account.balance.into() {
            let last =
                later.next().ok_or(Refusal::InsufficientBalance { balance: account.balance })?;
            cost -= last.cost();
            displaced.push(last);
        }
        // A queue that awaits funds drops nothing for lack of money.
        if queue.is_some_and(|queue| queue.awaits_funds) {
            displaced.clear();
        }
        Ok(displaced)
    }
}

/// The least fee with which a transaction may replace `rival` and push out `displaced`. Each of
/// those has been relayed, and that must not be free.
fn replacement_fee(rival: Option<&Transaction>, displaced: &[&Transaction]) -> u64 {
    let mut needed = 0;
    if let Some(rival) = rival {
        let tenth = rival.fee.div_ceil(10).max(1);
        needed = rival.fee.saturating_add(tenth);
    }
    if !displaced.is_empty() {
        needed = needed.max(RELAY_FLOOR);
    }
    for old in displaced {
        needed = needed.saturating_add(old.fee);
    }
    needed
}
