//! An intent, "pay this address this amount", with everything that was signed for it.

use zpu_consensus::{Address, Hash, Transaction, VerifiedTransaction};

use super::{replacements::Replacements, signing::Signer};
use crate::node::BlockId;

/// Where an intent's nonce and signature come from.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    /// The payer chooses the nonce, and may choose another.
    New,
    /// The user has named the nonce, and with it the payment.
    AtNonce(u64),
    /// It fills the gap at this nonce, unless another payment does.
    Gap(u64),
    /// This waiting payment is to get a higher fee.
    Bump(VerifiedTransaction),
    /// It was signed elsewhere.
    Signed,
}

/// A fact about an intent that must outlast the process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// This payment is the intent's, and a node may have it. One with another nonce than the
    /// earlier ones takes their place.
    Signed(VerifiedTransaction),
    /// The payment with this id was seen in this block.
    Mined(Hash, BlockId),
}

/// The wish to pay an address an amount, once.
#[derive(Clone, Debug)]
pub struct Intent {
    pub(super) to: Address,
    pub(super) amount: u64,
    pub(super) origin: Origin,
    /// Oldest first. They share a nonce, so at most one can be mined.
    pub(super) signatures: Vec<VerifiedTransaction>,
    /// Which of them was last seen mined, and where.
    pub(super) sighting: Option<(Hash, BlockId)>,
    /// Whether it is only followed, and never sent.
    pub(super) is_withdrawn: bool,
}

impl Intent {
    /// A payment of its own, at whichever nonce is free.
    pub fn new(to: Address, amount: u64) -> Self {
        let signatures = Vec::new();
        Self { to, amount, origin: Origin::New, signatures, sighting: None, is_withdrawn: false }
    }

    /// The payment with this nonce. Any with the same payee and amount there counts, so that
    /// repeating the order is safe.
    pub fn at_nonce(to: Address, amount: u64, nonce: u64) -> Self {
        Self { origin: Origin::AtNonce(nonce), ..Self::new(to, amount) }
    }

    /// A waiting payment, signed again with a higher fee.
    pub fn bump(old: VerifiedTransaction) -> Self {
        let new = Self::new(old.to, old.amount);
        Self { origin: Origin::Bump(old), ..new }
    }

    /// A payment that was signed elsewhere.
    pub fn signed(payment: VerifiedTransaction) -> Self {
        let mut intent = Self { origin: Origin::Signed, ..Self::new(payment.to, payment.amount) };
        intent.recall(Note::Signed(payment));
        intent
    }

    /// The same intent, which is followed and never sent.
    #[must_use]
    pub fn withdrawn(self) -> Self {
        Self { is_withdrawn: true, ..self }
    }

    /// Who is paid.
    pub fn to(&self) -> Address {
        self.to
    }

    /// Units that the payee gets.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// Its nonce, once it has one.
    pub fn nonce(&self) -> Option<u64> {
        match &self.origin {
            Origin::AtNonce(nonce) | Origin::Gap(nonce) => Some(*nonce),
            Origin::Bump(old) => Some(old.nonce),
            Origin::New | Origin::Signed => self.latest().map(|payment| payment.nonce),
        }
    }

    /// Whether its nonce was given to the payer, which then never chooses another.
    pub fn has_fixed_nonce(&self) -> bool {
        !matches!(self.origin, Origin::New)
    }

    /// The last payment that was signed for it.
    pub fn latest(&self) -> Option<&VerifiedTransaction> {
        self.signatures.last()
    }

    /// Whether a payment was signed for it. That may be mined, whatever a node has said of it.
    pub fn is_signed(&self) -> bool {
        !self.signatures.is_empty()
    }

    /// Takes in a note, of this run or of an earlier one.
    pub fn recall(&mut self, note: Note) {
        match note {
            Note::Signed(payment) => {
                self.signatures.retain(|it| it.nonce == payment.nonce && *it != payment);
                self.signatures.push(payment);
            }
            Note::Mined(id, block) => self.sighting = Some((id, block)),
        }
    }

    pub(super) fn signature(&self, id: Hash) -> Option<&VerifiedTransaction> {
        self.signatures.iter().find(|signature| signature.id() == id)
    }

    /// Whether `payment`, which has the intent's nonce, pays it. Without a `signer`, a bump is
    /// recognised only if it is among the `replacements`.
    pub(super) fn is_paid_by(
        &self,
        payment: &VerifiedTransaction,
        signer: Option<&Signer>,
        replacements: &Replacements,
    ) -> bool {
        if self.signature(payment.id()).is_some() {
            return true;
        }
        let is_plain = || signer.is_some_and(|signer| signer.is_plain(payment));
        match &self.origin {
            Origin::AtNonce(_) | Origin::Gap(_) => self.has_terms_of(payment),
            Origin::Signed => self.could_be_bumped_to(payment),
            // An equal salted payment may be another payer's. It counts only if it is a bump of the
            // old payment, or the old payment is a bump of it.
            Origin::Bump(old) => {
                let is_related = || {
                    is_bump_of(payment, old, signer, replacements)
                        || is_bump_of(old, payment, signer, replacements)
                };
                self.has_terms_of(payment) && (is_plain() || is_related())
            }
            Origin::New => {
                let is_ancestor = |own| is_bump_of(payment, own, signer, replacements);
                self.could_be_bumped_to(payment)
                    && (is_plain() || self.signatures.iter().any(is_ancestor))
            }
        }
    }

    /// Whether `payment` has the terms that a bump would have.
    pub(super) fn could_be_bumped_to(&self, payment: &Transaction) -> bool {
        let is_cheaper = |own: &VerifiedTransaction| own.fee < payment.fee;
        self.has_terms_of(payment) && self.signatures.iter().any(is_cheaper)
    }

    /// Whether `payment` has the intent's payee and amount.
    pub fn has_terms_of(&self, payment: &Transaction) -> bool {
        payment.to == self.to && payment.amount == self.amount
    }
}

/// Whether `payment` is `ancestor`, or a bump of it or of its known replacements.
fn is_bump_of(
    payment: &VerifiedTransaction,
    ancestor: &VerifiedTransaction,
    signer: Option<&Signer>,
    replacements: &Replacements,
) -> bool {
    replacements
        .with_successors(ancestor)
        .into_iter()
        .any(|old| old == payment || signer.is_some_and(|signer| signer.descends(payment, old)))
}
