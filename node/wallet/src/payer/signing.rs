//! The three ways in which a payer signs, by which it later tells whose a payment is.
//!
//! Payments with one sender, nonce, payee and amount may be one intent and its bumps, or the
//! intents of two payers. Only their signatures can say which:
//!
//! - A new intent is *salted* at random, and so has an id that no other has.
//! - A payment whose nonce the user has named is *plain* Ed25519, as other programs make it.
//!   Signing it again gives the same bytes.
//! - A *bump* of a plain payment is plain. A bump of a salted one tries salts until its signature
//!   starts with its parent's *mark*, and has a *bump bit* that no new intent's has. So a new
//!   intent is never taken for a bump, and a bump tells which intent it descends from.

use zpu_consensus::{Hash, SecretKey, Terms, Transaction, VerifiedTransaction};

/// Which of a signature's first 16 bits are its mark. Two intents have one mark one time in 4,096.
const MARK: u16 = 0xfff0;
/// Which is its bump bit. With the mark, a bump takes about 8,000 signatures to find.
const BUMP_BIT: u16 = 1;

/// Signs for one account on one chain.
pub(super) struct Signer {
    key: SecretKey,
    genesis: Hash,
    salt: Hash,
}

impl Signer {
    /// `randomness` must be fresh. Every salt is derived from it.
    pub(super) fn new(key: SecretKey, genesis: Hash, randomness: [u8; 32]) -> Self {
        Self { key, genesis, salt: Hash(randomness) }
    }

    pub(super) fn plain(&self, terms: Terms) -> VerifiedTransaction {
        self.verified(self.sign_plain(terms))
    }

    pub(super) fn salted(&mut self, terms: Terms) -> VerifiedTransaction {
        loop {
            self.salt = next_salt(&self.salt);
            let new = self.sign_salted(terms, &self.salt);
            if first_bits(&new) & BUMP_BIT == 0 {
                return self.verified(new);
            }
        }
    }

    /// `old` with a higher fee. Making it again gives the same bytes.
    pub(super) fn bump(&self, old: &Transaction, fee: u64) -> VerifiedTransaction {
        let terms = Terms { fee, ..Terms::of(old) };
        if self.is_plain(old) {
            return self.plain(terms);
        }
        let mut salt = old.id();
        loop {
            let new = self.sign_salted(terms, &salt);
            if is_marked_as_bump_of(&new, old) {
                return self.verified(new);
            }
            salt = next_salt(&salt);
        }
    }

    pub(super) fn is_plain(&self, payment: &Transaction) -> bool {
        self.sign_plain(Terms::of(payment)) == *payment
    }

    fn sign_plain(&self, terms: Terms) -> Transaction {
        self.key.transfer(&self.genesis, terms)
    }

    fn sign_salted(&self, terms: Terms, salt: &Hash) -> Transaction {
        self.key.salted_transfer(&self.genesis, terms, salt)
    }

    fn verified(&self, signed: Transaction) -> VerifiedTransaction {
        signed.verify(&self.genesis).expect("a key's own signature is valid")
    }
}

/// Whether the signature of `new` says that it descends from `old`, or from the same intent.
pub(super) fn is_marked_as_bump_of(new: &Transaction, old: &Transaction) -> bool {
    first_bits(new) & (MARK | BUMP_BIT) == (first_bits(old) & MARK) | BUMP_BIT
}

fn first_bits(payment: &Transaction) -> u16 {
    u16::from_be_bytes([payment.signature[0], payment.signature[1]])
}

fn next_salt(salt: &Hash) -> Hash {
    Hash::tagged("zpu/next-salt/", &[&salt.0])
}

#[cfg(test)]
mod tests {
    use zpu_consensus::Address;

    use super::*;

    const TERMS: Terms = Terms { to: Address([7; 32]), amount: 5, fee: 100_000, nonce: 3 };

    fn signer(seed: u8) -> Signer {
        Signer::new(zpu_genesis::dev_key(1), Hash([1; 32]), [seed; 32])
    }

    #[test]
    fn equal_terms_give_equal_bytes_only_when_they_are_signed_plainly() {
        let mut first = signer(1);
        let mut second = signer(2);
        assert_eq!(first.plain(TERMS), second.plain(TERMS));
        let salted = first.salted(TERMS);
        assert_ne!(salted.id(), first.salted(TERMS).id());
        assert_ne!(salted.id(), second.salted(TERMS).id());
        assert!(!second.is_plain(&salted));
        assert!((0..64).all(|_| first_bits(&first.salted(TERMS)) & BUMP_BIT == 0));
    }

    /// Two signatures of different messages with one `r` would reveal the key.
    #[test]
    fn a_repeated_salt_does_not_repeat_r() {
        let first = signer(1).salted(TERMS);
        let second = signer(1).salted(Terms { amount: 6, ..TERMS });
        assert_ne!(first.signature[..32], second.signature[..32]);
    }

    #[test]
    fn a_bump_is_of_its_parents_kind_whoever_makes_it() {
        let salted = signer(1).salted(TERMS);
        let bumped = signer(2).bump(&salted, 110_000);
        assert_eq!(bumped, signer(3).bump(&salted, 110_000));
        assert!(is_marked_as_bump_of(&bumped, &salted) && !signer(1).is_plain(&bumped));
        assert!(signer(1).is_plain(&signer(2).bump(&signer(1).plain(TERMS), 110_000)));
    }
}
