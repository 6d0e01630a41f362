//! Comparing mempools, so that a payment reaches the peers that gossip missed.
//!
//! The asker sends a digest of its mempool. If the peer's differs, it sends a Bloom filter of what
//! it holds, and gets what is not in that. Each question has a new salt, so a transaction that one
//! filter hides by chance is found by the next.

use borsh::{BorshDeserialize, BorshSerialize};
use siphasher::{sip::SipHasher13, sip128};
use zpu_consensus::{Hash, RuleError, Transaction, VerifiedTransaction};

use super::list::{at_most, read_transactions};
use crate::limits::{MAX_MEMPOOL_ANSWER, MAX_MEMPOOL_FILTER};

/// With these, a filter hides about one transaction in 1,700.
const FILTER_BYTES_PER_ID: usize = 2;
const BITS_PER_ID: u64 = 8;
const MIN_FILTER_BYTES: usize = 64;

/// The tags of the answers, as the order of [`Answer`]'s variants gives them.
const DIFFERS_TAG: u8 = 1;
const MISSING_TAG: u8 = 2;

/// What a node asks about a peer's mempool.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Question {
    /// Is your mempool the same as mine?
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
pub enum Answer {
    /// My mempool is the same, or empty.
    NothingNew,
    /// It differs.
    Differs,
    /// Up to [`MAX_MEMPOOL_ANSWER`] of those, each sender's in the order of their nonces.
    Missing(Vec<Transaction>),
}

fn digest_of(salt: u64, mempool: &[VerifiedTransaction]) -> u64 {
    let hasher = SipHasher13::new_with_keys(salt, 0);
    let mut sum = 0u64;
    for transaction in mempool {
        sum = sum.wrapping_add(hasher.hash(&transaction.id().0));
    }
    sum
}

/// One bit of a filter.
struct Bit {
    byte: usize,
    mask: u8,
}

/// The bits that an id sets in a filter of `size` bytes.
fn bits_of(salt: u64, id: &Hash, size: usize) -> impl Iterator<Item = Bit> + use<> {
    let (start, step) = sip128::SipHasher13::new_with_keys(salt, 0).hash(&id.0).as_u64();
    (0..BITS_PER_ID).map(move |round| {
        let index = start.wrapping_add(step.wrapping_mul(round)) % (8 * size as u64);
        Bit { byte: (index / 8) as usize, mask: 1 << (index % 8) }
    })
}

fn filter_contains(filter: &[u8], salt: u64, id: &Hash) -> bool {
    !filter.is_empty()
        && bits_of(salt, id, filter.len()).all(|bit| filter[bit.byte] & bit.mask != 0)
}

impl Question {
    /// Asks whether a peer has just this mempool.
    pub fn compare(salt: u64, mempool: &[VerifiedTransaction]) -> Self {
        Self::Compare { salt, digest: digest_of(salt, mempool) }
    }

    /// Asks for all but these transactions.
    pub fn fetch(salt: u64, unwanted: &[Hash]) -> Self {
        let size =
            (FILTER_BYTES_PER_ID * unwanted.len()).clamp(MIN_FILTER_BYTES, MAX_MEMPOOL_FILTER);
        let mut filter = vec![0; size];
        for id in unwanted {
            for bit in bits_of(salt, id, size) {
                filter[bit.byte] |= bit.mask;
            }
        }
        Self::Fetch { salt, filter }
    }

    /// Decodes a question within the limits. Whatever follows it is ignored.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        let question = Self::deserialize(&mut bytes)?;
        if let Self::Fetch { filter, .. } = &question {
            at_most("bytes of filter", filter.len(), MAX_MEMPOOL_FILTER)?;
        }
        Ok(question)
    }

    /// An honest node's answer.
    pub fn answer(&self, mempool: &[VerifiedTransaction]) -> Answer {
        match self {
            Self::Compare { salt, digest } => {
                let is_same = *digest == digest_of(*salt, mempool);
                if mempool.is_empty() || is_same { Answer::NothingNew } else { Answer::Differs }
            }
            Self::Fetch { salt, filter } => {
                let missing = mempool
                    .iter()
                    .filter(|transaction| !filter_contains(filter, *salt, &transaction.id()))
                    .take(MAX_MEMPOOL_ANSWER);
                Answer::Missing(missing.map(|transaction| (**transaction).clone()).collect())
            }
        }
    }
}

impl Answer {
    /// Decodes an answer within the limits, up to a transaction of an unknown kind. Whatever
    /// follows it is ignored, and one of an unknown kind has nothing new.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, RuleError> {
        Ok(match u8::deserialize(&mut bytes)? {
            DIFFERS_TAG => Self::Differs,
            MISSING_TAG => Self::Missing(read_transactions(&mut bytes, MAX_MEMPOOL_ANSWER)?.items),
            _ => Self::NothingNew,
        })
    }
}

#[cfg(test)]
mod tests {
    use zpu_consensus::{Address, Terms, encode};

    use super::*;

    fn mempool(count: u64) -> Vec<VerifiedTransaction> {
        let key = zpu_genesis::dev_key(0);
        let signed = (0..count).map(|nonce| {
            key.transfer(&Hash::ZERO, Terms { to: Address([1; 32]), amount: 1, fee: 1, nonce })
        });
        signed.map(|transfer| transfer.verify(&Hash::ZERO).unwrap()).collect()
    }

    fn exchange(question: &Question, mempool: &[VerifiedTransaction]) -> Answer {
        let answer = Question::decode(&encode(question)).unwrap().answer(mempool);
        Answer::decode(&encode(&answer)).unwrap()
    }

    #[test]
    fn mempools_that_agree_cost_18_bytes_and_others_only_what_is_missing() {
        let theirs = mempool(300);
        let same = Question::compare(7, &Vec::from_iter(theirs.iter().rev().cloned()));
        assert_eq!(exchange(&same, &theirs), Answer::NothingNew);
        assert_eq!(encode(&same).len() + encode(&Answer::NothingNew).len(), 18);

        let (ours, lacked) = theirs.split_at(250);
        assert_eq!(exchange(&Question::compare(7, ours), &theirs), Answer::Differs);
        let held = Vec::from_iter(ours.iter().map(VerifiedTransaction::id));
        let missing = lacked.iter().map(|transaction| (**transaction).clone()).collect();
        assert_eq!(exchange(&Question::fetch(7, &held), &theirs), Answer::Missing(missing));
    }

    #[test]
    fn sizes_past_the_limits_are_refused() {
        let long = Question::Fetch { salt: 0, filter: vec![0; MAX_MEMPOOL_FILTER + 1] };
        assert!(Question::decode(&encode(&long)).is_err());
        assert!(Answer::decode(&encode(&(2u8, MAX_MEMPOOL_ANSWER as u32 + 1))).is_err());
        let empty = Question::Fetch { salt: 0, filter: Vec::new() };
        assert!(matches!(exchange(&empty, &mempool(2)), Answer::Missing(all) if all.len() == 2));
    }
}
