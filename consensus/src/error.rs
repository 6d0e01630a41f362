//! One error for each rule.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Hash, version::FIRST_VERSION};

/// A rule that a block or a transaction breaks. `index` is a transaction's place in its block.
///
/// Databases store this type, so variants keep their order and their fields.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, BorshSerialize, BorshDeserialize)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum RuleError {
    #[error("the header has version {found}, and this node knows only version {FIRST_VERSION}")]
    BadVersion { found: u32 },
    #[error("the bytes do not decode: {reason}")]
    Malformed { reason: String },
    #[error("the parent block {parent} is not known")]
    UnknownParent { parent: Hash },
    #[error("the height is {found}, and should be {expected}")]
    BadHeight { expected: u64, found: u64 },
    #[error("the timestamp {found} is not above the parent's {parent} and below 2^48")]
    BadTimestamp { parent: u64, found: u64 },
    #[error("the difficulty is {found}, and should be {expected}")]
    BadDifficulty { expected: u64, found: u64 },
    #[error("the timestamp is {wait_ms} ms past the limit ahead of this node's clock")]
    TooEarly { wait_ms: u64 },
    #[error("the proof of work does not meet difficulty {difficulty}")]
    BadPow { difficulty: u64 },
    #[error("the transactions have the root {computed}, and the header says {stated}")]
    BadTxRoot { computed: Hash, stated: Hash },
    #[error("the block has {found} transactions, and the limit is {limit}")]
    TooManyTransactions { limit: u32, found: u64 },
    #[error("transaction {index} has an invalid signature")]
    BadSignature { index: u32 },
    #[error("transaction {index} has nonce {found}, and the sender's is {expected}")]
    BadNonce { index: u32, expected: u64, found: u64 },
    #[error("transaction {index} spends {needed} units, and the sender has {balance}")]
    InsufficientBalance { index: u32, balance: u64, needed: u128 },
    #[error("a balance or the sum of the fees passes 64 bits")]
    Overflow,
    #[error("the accounts have the root {computed}, and the header says {stated}")]
    BadStateRoot { computed: Hash, stated: Hash },
    /// What [`RuleError::BadVersion`] is on a chain with upgrades.
    #[error("the header has version {found}, and this node's spec calls for {expected} there")]
    OtherRules { expected: u32, found: u32 },
    /// This and the next are the node's own choice. The block may be valid, and is never marked.
    #[error("its branch lacks the pinned block {hash} at height {height}")]
    MissesPin { height: u64, hash: Hash },
    #[error("its branch has the block {hash}, which is excluded")]
    Excluded { hash: Hash },
}

/// What follows from a [`RuleError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nobody did wrong: the block may be valid later, or to a newer node.
    None,
    /// The sender's data is wrong. The same header may still come with a valid body.
    Sender,
    /// The block and all its descendants are invalid.
    Block,
}

impl RuleError {
    /// The stable name that the API and the logs use.
    pub fn code(&self) -> &'static str {
        match self {
            Self::BadVersion { .. } | Self::OtherRules { .. } => "bad_version",
            Self::Malformed { .. } => "malformed",
            Self::UnknownParent { .. } => "unknown_parent",
            Self::BadHeight { .. } => "bad_height",
            Self::BadTimestamp { .. } => "bad_timestamp",
            Self::BadDifficulty { .. } => "bad_difficulty",
            Self::TooEarly { .. } => "too_early",
            Self::BadPow { .. } => "bad_pow",
            Self::BadTxRoot { .. } => "bad_tx_root",
            Self::TooManyTransactions { .. } => "too_many_transactions",
            Self::BadSignature { .. } => "bad_signature",
            Self::BadNonce { .. } => "bad_nonce",
            Self::InsufficientBalance { .. } => "insufficient_balance",
            Self::Overflow => "overflow",
            Self::BadStateRoot { .. } => "bad_state_root",
            Self::MissesPin { .. } => "checkpoint",
            Self::Excluded { .. } => "excluded",
        }
    }

    /// Who is at fault.
    pub fn fault(&self) -> Fault {
        match self {
            Self::BadVersion { found } if *found > FIRST_VERSION => Fault::None,
            // The sender may just have another spec.
            Self::OtherRules { .. } => Fault::None,
            Self::UnknownParent { .. } | Self::TooEarly { .. } => Fault::None,
            Self::MissesPin { .. } | Self::Excluded { .. } => Fault::None,
            Self::Malformed { .. } | Self::BadTxRoot { .. } => Fault::Sender,
            _ => Fault::Block,
        }
    }
}

impl From<borsh::io::Error> for RuleError {
    fn from(error: borsh::io::Error) -> Self {
        Self::Malformed { reason: error.to_string() }
    }
}
