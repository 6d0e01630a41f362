//! Why a session stops before its branch is ours.

use zpu_consensus::{Fault, RuleError};

use crate::RequestError;

/// Each message completes "stopped syncing from a peer".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum End {
    /// The only one for which the peer is banned.
    #[error("{0}")]
    Invalid(RuleError),
    /// A rule is broken through nobody's fault.
    #[error("{0}")]
    Unusable(RuleError),
    #[error("{0}")]
    Unanswered(RequestError),
    #[error("it is busy")]
    Busy,
    #[error("it answered another question")]
    WrongAnswer,
    #[error("its headers do not follow from our locator")]
    Unconnected,
    #[error("its branch changed after it was weighed")]
    BranchChanged,
    #[error("it withholds a body")]
    Withheld,
    #[error("its heavier branch leaves ours below the blocks that this node keeps")]
    DeepFork,
}

impl From<RuleError> for End {
    fn from(error: RuleError) -> Self {
        match error.fault() {
            Fault::None => Self::Unusable(error),
            Fault::Sender | Fault::Block => Self::Invalid(error),
        }
    }
}
