//! 32-byte hashes, and the tagged SHA3-256 that makes them.

use std::{fmt, str::FromStr};

use borsh::{BorshDeserialize, BorshSerialize};
use rayon::prelude::*;
use sha3::{Digest, Sha3_256};

/// A hash takes a fraction of a microsecond, so smaller shares are not worth another thread.
const HASHES_PER_TASK: usize = 512;

/// A block hash, transaction id or root. As text it is 64 hex digits.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub struct Hash(pub [u8; 32]);

/// Text that is not a [`struct@Hash`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a hash is 64 hex digits")]
pub struct HashError;

impl Hash {
    /// All zeroes: the `tx_root` of an empty block.
    pub const ZERO: Self = Self([0; 32]);

    /// SHA3-256 of `tag` followed by `parts`.
    pub fn tagged(tag: &str, parts: &[&[u8]]) -> Self {
        let mut hasher = Sha3_256::new_with_prefix(tag);
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    /// [`Hash::tagged`] of each item's message, several at a time.
    pub(crate) fn tagged_each<T: Sync, const N: usize>(
        tag: &str,
        items: &[T],
        message: fn(&T) -> [u8; N],
    ) -> Vec<Self> {
        if items.len() > HASHES_PER_TASK {
            let parts = items.par_chunks(HASHES_PER_TASK);
            return parts.flat_map_iter(|part| Self::tagged_each(tag, part, message)).collect();
        }
        let mut joined = Vec::with_capacity(items.len() * (tag.len() + N));
        for item in items {
            joined.extend_from_slice(tag.as_bytes());
            joined.extend_from_slice(&message(item));
        }
        let messages: Vec<&[u8]> = joined.chunks(tag.len() + N).collect();
        zpu_pow::sponge::sha3_256_each(&messages).into_iter().map(Self).collect()
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl FromStr for Hash {
    type Err = HashError;

    fn from_str(text: &str) -> Result<Self, HashError> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| HashError)
    }
}

/// Makes `Debug` and serde use a type's text form.
macro_rules! shown_as_text {
    ($type:ty) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text: String = serde::Deserialize::deserialize(from)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use shown_as_text;

shown_as_text!(Hash);
