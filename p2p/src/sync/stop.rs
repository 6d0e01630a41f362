//! Why a session stops before its branch is ours, and what the operator is told of that.

use zpu_consensus::{Fault, Pin, RuleError};

use crate::wire::RequestError;

/// Each message completes "stopped syncing from a peer".
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum StopReason {
    /// A rule is broken. This is the only reason for which the peer is banned.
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
    #[error("its better branch leaves ours below the blocks that this node keeps")]
    DeepFork,
    #[error("it has shown how the pin {0} stands to the others")]
    TracedPin(Pin, Result<(), RuleError>),
}

impl From<RuleError> for StopReason {
    fn from(error: RuleError) -> Self {
        match error.fault() {
            Fault::None => Self::Unusable(error),
            Fault::Sender | Fault::Block => Self::Invalid(error),
        }
    }
}

/// Logs what an operator should know about a block that is refused through nobody's fault.
pub fn warn_of(error: &RuleError) {
    match error {
        RuleError::TooEarly { .. } => {
            tracing::warn!("a block is early: {error}. If this repeats, check the clock");
        }
        RuleError::BadVersion { .. } => tracing::warn!("{error}. An upgrade may be due"),
        RuleError::OtherRules { expected, found } if found > expected => {
            tracing::warn!("{error}. An upgrade may be due");
        }
        _ => tracing::debug!("{error}"),
    }
}
