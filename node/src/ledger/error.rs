//! Why the ledger refuses a block.

use zpu_consensus::RuleError;
use zpu_storage::StoreError;

/// Why a block was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChainError {
    /// It breaks a rule.
    #[error(transparent)]
    Rule(#[from] RuleError),
    /// The database failed, which says nothing about the block.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The node is shutting down.
    #[error("the node is stopping")]
    Stopping,
}
