//! A block that the best chain must contain.

use std::{fmt, str::FromStr};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Entry, Hash, hash::shown_as_text};

/// A height and the block that the best chain must have there. As text it is `HEIGHT:HASH`. Pins
/// are ordered by height, and then by hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Pin {
    /// The block's height.
    pub height: u64,
    /// The block's hash.
    pub hash: Hash,
}

/// Text that is not a [`Pin`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PinError {
    /// It has no colon.
    #[error("a checkpoint is a block's height, a colon and its hash, as in 1000:9ff3…")]
    Form,
    /// What is before the colon is no height.
    #[error("a checkpoint starts with the block's height, in digits alone")]
    Height,
    /// What is after the colon is no hash.
    #[error("a checkpoint ends with the block's hash, which is 64 hex digits")]
    Hash,
}

impl From<&Entry> for Pin {
    fn from(entry: &Entry) -> Self {
        Self { height: entry.height(), hash: entry.hash }
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.height, self.hash)
    }
}

impl FromStr for Pin {
    type Err = PinError;

    fn from_str(text: &str) -> Result<Self, PinError> {
        let (height, hash) = text.split_once(':').ok_or(PinError::Form)?;
        let height = height.trim().parse().map_err(|_| PinError::Height)?;
        let hash = hash.trim().parse().map_err(|_| PinError::Hash)?;
        Ok(Self { height, hash })
    }
}

shown_as_text!(Pin);
