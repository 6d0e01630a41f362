//! What the mempool takes.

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
        let queue = self.queues.get(&new.from);
        let rival = queue.and_then(|queue| queue.by_nonce.get(&new.nonce));
        if rival.is_some_and(|rival| *rival.transaction == *new) {
            return Ok(Admission::Known);
        }
        match new.nonce.checked_sub(account.nonce) {
            None => return Err(Refusal::NonceUsed { account: account.nonce, found: new.nonce }),
            Some(NONCE_WINDOW..) if origin == Origin::New => {
                return Err(Refusal::NonceTooHigh { account: account.nonce });
            }
            Some(_) => {}
        }
        // Each that it pushes out has been relayed, and that must not be free.
        let mut needed = rival.map_or(0, |rival| {
            let fee = rival.transaction.fee;
            fee.saturating_add(fee.div_ceil(10).max(1))
        });
        if origin == Origin::New {
            let displaced = self.displaced_by(new, account)?;
            if new.fee < RELAY_FLOOR {
                return Err(Refusal::BelowFloor);
            }
            if !displaced.is_empty() {
                needed = needed.max(RELAY_FLOOR);
                for old in displaced {
                    needed = needed.saturating_add(old.fee);
                }
            }
        }
        if new.fee < needed {
            return Err(Refusal::ReplacementTooCheap { needed });
        }
        if rival.is_none()
            && self.is_full()
            && let Some(least) = self.tails.first()
        {
            let is_next = new.nonce == queue.map_or(account.nonce, |queue| queue.next_nonce);
            let outbids = (is_next, new.fee) > (least.pending, least.fee);
            // Dropping its own predecessor would leave it behind a gap.
            let is_last = |queue: &Queue| queue.by_nonce.range(new.nonce..).next().is_none();
            if !outbids || (least.sender == new.from && queue.is_some_and(is_last)) {
                return Err(Refusal::Full { needed: self.minimum_fee() });
            }
        }
        Ok(Admission::Added)
    }

    /// Whether taking `new` would cost its sender any other pooled transaction, or add none.
    pub(super) fn is_contested(&self, new: &Transaction, account: &Account) -> bool {
        self.queues.get(&new.from).is_some_and(|queue| queue.by_nonce.contains_key(&new.nonce))
            || self.displaced_by(new, account).is_ok_and(|displaced| !displaced.is_empty())
    }

    /// The later transactions that the account could no longer pay for beside `new`.
    fn displaced_by(
        &self,
        new: &Transaction,
        account: &Account,
    ) -> Result<Vec<&Transaction>, Refusal> {
        let queue = self.queues.get(&new.from);
        let rival = queue.and_then(|queue| queue.by_nonce.get(&new.nonce));
        let mut cost = queue.map_or(0, |queue| queue.cost) + new.cost()
            - rival.map_or(0, |rival| rival.transaction.cost());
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
        // There they stay, and wait.
        if queue.is_some_and(|queue| queue.awaits_funds) {
            displaced.clear();
        }
        Ok(displaced)
    }
}
