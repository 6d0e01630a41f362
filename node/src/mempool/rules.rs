//! The mempool's limits, and what it can answer to an offered transaction.

pub(super) use zpu_api::RELAY_FLOOR;

use zpu_consensus::amount::format;

/// Eight full blocks. It bounds the memory that a flood of payments can take.
pub(crate) const CAPACITY: usize = 65_536;
/// A nonce is taken up to this far above its account's, which bounds a sender's queue.
pub(super) const NONCE_WINDOW: u64 = 4096;

/// What became of a transaction that was not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is new to the mempool.
    Added,
    /// It was pooled or confirmed before.
    Known,
}

/// Why the mempool does not take a transaction.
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
