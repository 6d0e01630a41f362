//! What the payer sends, in which order, and what it makes of the answers.

use std::collections::{BTreeMap, HashSet, VecDeque};

use zpu_api::{ErrorCode, ErrorDetail};
use zpu_consensus::{Terms, VerifiedTransaction};

use super::{Consent, InFlight, Note, Origin, Payer, Replace, State, Step, Task};
use crate::{
    fees,
    node::{Delivery, Reservation, Submission},
    view::Holder,
};

/// An intent is sent this often at one nonce between two blocks, however the node treats it.
const MAX_SENDS: u32 = 8;
/// An intent asks this often for a nonce that another payer has reserved. That takes longer than a
/// reservation lasts.
const MAX_NONCE_CONFLICTS: u32 = 60;

impl Payer {
    /// The next thing to do, or `None` if it needs a new view first.
    pub fn next_step(&mut self) -> Option<Step> {
        if self.flight.is_none()
            && let Some((index, nonce)) = self.plan.pop_front()
        {
            self.flight = self.prepare(index, nonce);
        }
        if !self.unstored.is_empty() {
            return Some(Step::Store(std::mem::take(&mut self.unstored)));
        }
        Some(match self.flight.as_ref()? {
            InFlight::Trial { trial, .. } => Step::Reserve(trial.clone()),
            InFlight::Payment { payment, submission, .. } => {
                Step::Send(payment.clone(), *submission)
            }
        })
    }

    /// Takes in what has come of the last [`Step::Reserve`].
    pub fn reserved(&mut self, reservation: Reservation) {
        let Some(InFlight::Trial { index, trial }) = self.flight.take() else { return };
        let Reservation::Refused(refusal) = reservation else {
            self.flight = self.prepare_payment(index, Terms::of(&trial));
            return;
        };
        self.plan.clear();
        if is_nonce_conflict(&refusal) {
            self.tasks[index].nonce_conflicts += 1;
        } else {
            self.count_send(index);
        }
        self.tasks[index].refusal = Some(refusal);
    }

    /// Takes in what has come of the last [`Step::Send`].
    pub fn delivered(&mut self, delivery: Delivery) {
        let Some(InFlight::Payment { index, payment, .. }) = self.flight.take() else { return };
        let task = &mut self.tasks[index];
        task.refusal = None;
        match delivery {
            Delivery::Accepted(status) => {
                task.is_held = true;
                task.was_held = true;
                self.seen.insert(payment.nonce, payment.clone());
                self.view.holders.insert(payment.nonce, Holder::waiting(payment, status));
            }
            Delivery::Refused(refusal) => {
                task.refusal = Some(refusal);
                self.plan.clear();
            }
            Delivery::Uncertain => self.plan.clear(),
        }
    }

    /// The fee with which an intent would be sent under `consent`.
    pub fn fee(&self, index: usize, consent: &Consent) -> u64 {
        match self.may_pay_again(index, consent.pay_again) {
            true => self.new_fee(consent),
            false => self.fee_at_own_nonce(&self.tasks[index], consent),
        }
    }

    /// The intents that the node lacks, lowest nonce first, up to the first that cannot be sent.
    pub(super) fn make_plan(&self) -> VecDeque<(usize, u64)> {
        if self.consent.is_none() {
            return VecDeque::new();
        }
        let mut by_nonce = BTreeMap::new();
        let mut without_nonce = Vec::new();
        let mut taken = HashSet::new();
        for (index, task) in self.tasks.iter().enumerate() {
            if task.intent.is_withdrawn {
                continue;
            }
            let Some(nonce) = task.intent.nonce().filter(|_| !self.takes_new_nonce(index)) else {
                without_nonce.push(index);
                continue;
            };
            taken.insert(nonce);
            let is_lacking = match self.holder(task) {
                Some(holder) => self.is_replacing(task, holder),
                None => nonce >= self.view.nonce && task.lost_replacement.is_none(),
            };
            if is_lacking {
                by_nonce.entry(nonce).or_insert(index);
            }
        }
        by_nonce.extend(self.free_nonces(&taken).zip(without_nonce));
        let can_be_sent =
            |&(index, _): &(usize, u64)| self.unsent_state(&self.tasks[index]) == State::Unsent;
        by_nonce.into_iter().map(|(nonce, index)| (index, nonce)).take_while(can_be_sent).collect()
    }

    /// The state of an intent that the node lacks, and that could have its nonce.
    pub(super) fn unsent_state(&self, task: &Task) -> State {
        let sends = task.sends.filter(|(tip, _)| *tip == self.view.tip).map_or(0, |(_, it)| it);
        let Some(refusal) = task.refusal.clone() else {
            if sends < MAX_SENDS {
                return State::Unsent;
            }
            let message = "it does not reach the mempool, or does not stay there".into();
            return State::Deferred(ErrorDetail::new(ErrorCode::NotKept, message));
        };
        let is_of_a_trial = task.offered.map(|terms| terms.nonce) != task.intent.nonce();
        let next_fee = |consent: &Consent| match is_of_a_trial {
            true => self.new_fee(consent),
            false => self.fee_at_own_nonce(task, consent),
        };
        let has_other_fee = self.consent.as_ref().map(next_fee) != task.offered.map(|it| it.fee);
        // A reorganisation may have taken the money for a while only.
        let can_pass = match refusal.code {
            ErrorCode::PoolFull | ErrorCode::DiskFull => true,
            _ => task.was_held && refusal.code != ErrorCode::FeeTooLow,
        };
        // Another try helps with another fee, or to let the next view show who has the nonce.
        let is_worth_a_try =
            has_other_fee || is_nonce_conflict(&refusal) || (can_pass && sends == 0);
        if is_worth_a_try && sends < MAX_SENDS && task.nonce_conflicts < MAX_NONCE_CONFLICTS {
            State::Unsent
        } else if can_pass {
            State::Deferred(refusal)
        } else {
            State::Refused(refusal)
        }
    }

    /// A trial for a nonce that the intent does not have yet, and otherwise its payment.
    fn prepare(&mut self, index: usize, nonce: u64) -> Option<InFlight> {
        let consent = self.consent.as_ref()?;
        let task = &self.tasks[index];
        let intent = &task.intent;
        let is_new_nonce = intent.nonce() != Some(nonce);
        let fee =
            if is_new_nonce { self.new_fee(consent) } else { self.fee_at_own_nonce(task, consent) };
        let terms = Terms { to: intent.to, amount: intent.amount, fee, nonce };
        let task = &mut self.tasks[index];
        if task.offered.replace(terms).is_none_or(|earlier| earlier.nonce != nonce) {
            task.sends = None;
            task.nonce_conflicts = 0;
        }
        if is_new_nonce {
            let trial = self.signer.as_ref()?.trial(terms, &self.name?);
            return Some(InFlight::Trial { index, trial });
        }
        self.prepare_payment(index, terms)
    }

    /// Signs for an intent if need be, and notes that a node may get the signature.
    fn prepare_payment(&mut self, index: usize, terms: Terms) -> Option<InFlight> {
        let payment = self.sign(index, terms)?;
        let may_replace = self.consent.as_ref()?.replace == Replace::Anything;
        let task = &mut self.tasks[index];
        let may_displace = may_replace
            && !matches!(task.intent.origin, Origin::New | Origin::Gap(_))
            && !task.was_held;
        let is_first = task.intent.signature(payment.id()).is_none();
        let submission = match task.intent.origin {
            _ if may_displace || self.view.holders.contains_key(&terms.nonce) => {
                Submission::Replacing
            }
            Origin::New if is_first => Submission::First,
            _ => Submission::Again,
        };
        if task.intent.nonce() != Some(terms.nonce) {
            task.may_move = false;
            task.was_held = false;
            // Whatever had the nonce before has not replaced this payment.
            self.seen.remove(&terms.nonce);
        }
        self.count_send(index);
        if is_first {
            self.note(index, Note::Signed(payment.clone()));
        }
        Some(InFlight::Payment { index, payment, submission })
    }

    /// Counts one more send of an intent at the present tip.
    fn count_send(&mut self, index: usize) {
        let tip = self.view.tip;
        let task = &mut self.tasks[index];
        let earlier = task.sends.filter(|(at, _)| *at == tip).map_or(0, |(_, sends)| sends);
        task.sends = Some((tip, earlier + 1));
    }

    /// The intent's payment with these terms. It is `None` if that takes a key, and there is none.
    fn sign(&mut self, index: usize, terms: Terms) -> Option<VerifiedTransaction> {
        let intent = &self.tasks[index].intent;
        if let Some(latest) = intent.latest().filter(|latest| Terms::of(latest) == terms) {
            return Some(latest.clone());
        }
        let signer = self.signer.as_mut()?;
        Some(match &intent.origin {
            Origin::New => signer.salted(terms),
            Origin::AtNonce(_) | Origin::Gap(_) | Origin::Signed => signer.plain(terms),
            Origin::Bump(old) => signer.bump(old, terms.fee),
        })
    }

    /// The fee for a new signature: the agreed one, or the least that the node takes.
    fn new_fee(&self, consent: &Consent) -> u64 {
        consent.fees.choose(self.view.minimum_fee).map_or(consent.fee, |fee| fee.max(consent.fee))
    }

    /// The fee with which an intent is sent at the nonce that it has.
    fn fee_at_own_nonce(&self, task: &Task, consent: &Consent) -> u64 {
        let latest = task.intent.latest();
        let signature = match (&task.intent.origin, latest) {
            (Origin::New | Origin::Gap(_), Some(signature)) => signature,
            (Origin::New | Origin::Gap(_), None) => return self.new_fee(consent),
            (Origin::Signed, Some(signature)) => return signature.fee,
            (_, Some(signature)) if task.was_held => return signature.fee,
            _ => return consent.fee,
        };
        let signed = signature.fee;
        let mut new_fee = self.new_fee(consent);
        let mut needed = self.view.minimum_fee;
        if let Some(rival) = self.rival(task) {
            needed = needed.max(fees::to_replace(rival.payment.fee));
            if consent.fees.given.is_none() {
                new_fee = consent.fees.check(needed).map_or(new_fee, |fee| fee.max(new_fee));
            }
        }
        let is_too_low = signed < needed && signed < new_fee;
        let is_too_high = consent.fees.check(signed).is_err();
        if is_too_low || is_too_high { new_fee } else { signed }
    }
}

/// Whether the node says that another payment has the nonce.
fn is_nonce_conflict(refusal: &ErrorDetail) -> bool {
    matches!(refusal.code, ErrorCode::NonceTaken | ErrorCode::BadNonce)
}
