//! The error with which the emulator refuses a kernel or stops a launch.

/// Why a kernel cannot be read, or what it did that would go wrong on a card.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// Returns a [`Fault`] with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::fault::Fault(format!($($message)+)));
        }
    };
}
pub(crate) use require;
