//! Comparing pools, so that a payment reaches the peers that gossip missed.
//!
//! The asker sends a digest of its pool. If the peer's differs, it sends a Bloom filter of what it
//! holds, and gets what is not in that. Each question has a new salt, so a transaction that one
//! filter hides by chance is found by the next.

use borsh::{BorshDeserialize, BorshSerialize};
use siphasher::{sip::SipHasher13, sip128};
use zpu_consensus::{Hash, RuleError, Transaction, VerifiedTransaction};

use crate::{
    limits::{MAX_POOL_ANSWER, MAX_POOL_FILTER},
    wire::{at_most, read_transactions},
};

/// With these, a filter hides about one transaction in 1,700.
const FILTER_BYTES_PER_ID: usize = 2;
const BITS_PER_ID: u64 = 8;

/// What a node asks about a peer's pool.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[non_exhaustive]
pub enum Question {
    /// Is your pool the same as mine?
    Compare {
        /// The key of the hashes.
        salt: u64,
        /// The wrapping sum of each id's hash.
        digest: u64,
    },
    /// What do you have that this filter lacks?
    Fetch {
        /// The key of the hashes.
        salt: u64,
        /// Its bits, lowest first.
        filter: Vec<u8>,
    },
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize)]
#[non_exhaustive]
pub enum Answer {
    /// My pool is the same, or empty.
    NothingNew,
    /// It differs.
    Differs,
    /// Up to [`MAX_POOL_ANSWER`] of those, each sender's in the order of their nonces.
    Missing(Vec<Transaction>),
}

fn digest_of<'a>(salt: u64, pool: impl IntoIterator<Item = &'a VerifiedTransaction>) -> u64 {
    let hasher = SipHasher13::new_with_keys(salt, 0);
    pool.into_iter().fold(0, |sum, pooled| sum.wrapping_add(hasher.hash(&pooled.id().0)))
}

/// The bytes and masks of an id's bits, in a filter of this many bytes.
fn bits_of(salt: u64, id: &Hash, size: usize) -> impl Iterator<Item = (usize, u8)> + use<> {
    let (start, step) = sip128::SipHasher13::new_with_keys(salt, 0).hash(&id.0).as_u64();
    (0..BITS_PER_ID).map(move |round| {
        let bit = start.wrapping_add(step.wrapping_mul(round)) % (8 * size as u64);
        ((bit / 8) as usize, 1 << (bit % 8))
    })
}

impl Question {
    /// Asks whether a peer has just this pool.
    pub fn compare(salt: u64, pool: &[VerifiedTransaction]) -> Self {
        Self::Compare { salt, digest: digest_of(salt, pool) }
    }

    /// Asks for all but these transactions.
    pub fn fetch(salt: u64, unwanted: &[Hash]) -> Self {
        let mut filter = vec![0; (FILTER_BYTES_PER_ID * unwanted.len()).clamp(64, MAX_POOL_FILTER)];
        for id in unwanted {
            bits_of(salt, id, filter.len()).for_each(|(byte, mask)| filter[byte] |= mask);
        }
        Self::Fetch { salt, filter }
    }

    /// Decodes a question within the limits. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        let question = Self::deserialize(&mut bytes)?;
        if let Self::Fetch { filter, .. } = &question {
            at_most("bytes of filter", filter.len(), MAX_POOL_FILTER)?;
        }
        Ok(question)
    }

    /// An honest node's answer.
    pub fn answer(&self, pool: &[VerifiedTransaction]) -> Answer {
        match self {
            Self::Compare { salt, digest }
                if pool.is_empty() || *digest == digest_of(*salt, pool) =>
            {
                Answer::NothingNew
            }
            Self::Compare { .. } => Answer::Differs,
            Self::Fetch { salt, filter } => {
                let is_missing = |pooled: &&VerifiedTransaction| {
                    filter.is_empty()
                        || bits_of(*salt, &pooled.id(), filter.len())
                            .any(|(byte, mask)| filter[byte] & mask == 0)
                };
                let missing = pool.iter().filter(is_missing).take(MAX_POOL_ANSWER);
                Answer::Missing(missing.map(|pooled| (**pooled).clone()).collect())
            }
        }
    }
}

impl Answer {
    /// Decodes an answer within the limits, up to a transaction of an unknown kind. Whatever follows
    /// it is ignored, and one of an unknown kind has nothing new.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(match u8::deserialize(&mut bytes)? {
            1 => Self::Differs,
            2 => Self::Missing(read_transactions(&mut bytes, MAX_POOL_ANSWER)?.0),
            _ => Self::NothingNew,
        })
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::{Address, encode};

    use super::*;

    fn pool(count: u64) -> Vec<VerifiedTransaction> {
        let key = zpu_genesis::dev_key(0);
        let signed =
            (0..count).map(|nonce| key.transfer(&Hash::ZERO, Address([1; 32]), 1, 1, nonce));
        signed.map(|transfer| transfer.verify(&Hash::ZERO).unwrap()).collect()
    }

    fn exchange(question: &Question, pool: &[VerifiedTransaction]) -> Answer {
        let answer = Question::decode(&encode(question)).unwrap().answer(pool);
        Answer::decode(&encode(&answer)).unwrap()
    }

    #[test]
    fn pools_that_agree_cost_18_bytes_and_others_only_what_is_missing() {
        let theirs = pool(300);
        let same = Question::compare(7, &Vec::from_iter(theirs.iter().rev().cloned()));
        assert_eq!(exchange(&same, &theirs), Answer::NothingNew);
        assert_eq!(encode(&same).len() + encode(&Answer::NothingNew).len(), 18);

        let (ours, lacked) = theirs.split_at(250);
        assert_eq!(exchange(&Question::compare(7, ours), &theirs), Answer::Differs);
        let held = Vec::from_iter(ours.iter().map(VerifiedTransaction::id));
        let missing = lacked.iter().map(|pooled| (**pooled).clone()).collect();
        assert_eq!(exchange(&Question::fetch(7, &held), &theirs), Answer::Missing(missing));
    }

    #[test]
    fn sizes_past_the_limits_are_refused() {
        let long = Question::Fetch { salt: 0, filter: vec![0; MAX_POOL_FILTER + 1] };
        assert!(Question::decode(&encode(&long)).is_err());
        assert!(Answer::decode(&encode(&(2u8, MAX_POOL_ANSWER as u32 + 1))).is_err());
        let empty = Question::Fetch { salt: 0, filter: Vec::new() };
        assert!(matches!(exchange(&empty, &pool(2)), Answer::Missing(all) if all.len() == 2));
    }
}
