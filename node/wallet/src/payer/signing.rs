//! The three ways in which a payer signs, by which it later tells whose a payment is.
//!
//! Payments with one sender, nonce, payee and amount may be one intent and its bumps, or the
//! intents of two payers. Only their signatures can say which:
//!
//! - A new intent is *salted* at random, and so has an id that no other has.
//! - A payment whose nonce the user has named is *plain* Ed25519, as other programs make it.
//!   Signing it again gives the same bytes.
//! - A *bump* of a plain payment is plain. A bump of any other has its parent's id for a salt. So
//!   the key's holder can tell for certain that it descends from a payment, by making it again.

use zpu_consensus::{Hash, SecretKey, Terms, Transaction, VerifiedTransaction};

use crate::fees;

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
        self.salt = Hash::tagged("zpu/next-salt/", &[&self.salt.0]);
        self.verified(self.sign_salted(terms, &self.salt))
    }

    /// A payment that is valid on no chain, with which a node reserves its nonce.
    pub(super) fn trial(&self, terms: Terms, payer: &Hash) -> Transaction {
        self.key.salted_transfer(&zpu_api::trial_genesis(&self.genesis), terms, payer)
    }

    /// `old` with a higher fee. Making it again gives the same bytes.
    pub(super) fn bump(&self, old: &Transaction, fee: u64) -> VerifiedTransaction {
        match self.is_plain(old) {
            true => self.plain(Terms { fee, ..Terms::of(old) }),
            false => self.verified(self.sign_bump(old, fee)),
        }
    }

    /// Whether `payment` is a bump of the salted `ancestor`, or of bumps of it by the least fee.
    pub(super) fn descends(&self, payment: &Transaction, ancestor: &Transaction) -> bool {
        let mut parent = ancestor.clone();
        while parent.fee < payment.fee {
            if self.sign_bump(&parent, payment.fee) == *payment {
                return true;
            }
            parent = self.sign_bump(&parent, fees::to_replace(parent.fee));
        }
        false
    }

    pub(super) fn is_plain(&self, payment: &Transaction) -> bool {
        self.sign_plain(Terms::of(payment)) == *payment
    }

    fn sign_bump(&self, old: &Transaction, fee: u64) -> Transaction {
        self.sign_salted(Terms { fee, ..Terms::of(old) }, &old.id())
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
        assert!(!signer(1).is_plain(&bumped));
        assert!(signer(1).is_plain(&signer(2).bump(&signer(1).plain(TERMS), 110_000)));
    }

    #[test]
    fn a_bump_descends_from_its_own_payment_and_from_no_equal_one() {
        let mut signer = signer(1);
        let first = signer.salted(TERMS);
        let bumped = signer.bump(&first, 110_000);
        let bumped_again = signer.bump(&bumped, 500_000);
        assert!(signer.descends(&bumped, &first) && signer.descends(&bumped_again, &first));
        for _ in 0..5000 {
            let equal = signer.salted(TERMS);
            assert!(!signer.descends(&bumped, &equal));
        }
    }

    #[test]
    fn a_trial_is_no_payment() {
        assert!(signer(1).trial(TERMS, &Hash::ZERO).verify(&Hash([1; 32])).is_err());
    }
}
