//! What the pool takes.

use zpu_consensus::{Account, Transaction, amount::format};

use super::{Mempool, NONCE_WINDOW, RELAY_FLOOR, queue::Queue};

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
    #[error("it would replace or displace pooled transactions, which takes a fee of {} ZPU", format(*.needed))]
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
    /// From a reverted block or the last run, and so held neither to the relay floor, nor to the
    /// window of nonces, nor to the present balance.
    Restored,
}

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
                needed = displaced
                    .iter()
                    .fold(needed.max(RELAY_FLOOR), |sum, old| sum.saturating_add(old.fee));
            }
        }
        if new.fee < needed {
            return Err(Refusal::ReplacementTooCheap { needed });
        }
        if let Some(least) =
            self.tails.first().filter(|_| rival.is_none() && self.len() >= self.capacity)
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
