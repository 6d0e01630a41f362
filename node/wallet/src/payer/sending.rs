//! What the payer sends, in which order, and what it makes of the answers.

use std::collections::{BTreeMap, HashSet, VecDeque};

use zpu_api::{ErrorCode, ErrorDetail};
use zpu_consensus::{Terms, VerifiedTransaction};

use super::{Consent, Flight, Note, Origin, Payer, Replace, State, Step, Task};
use crate::{
    fees,
    node::{Delivery, Submission},
    view::Holder,
};

/// An intent is sent this often at one nonce between two blocks, however the node treats it.
const MAX_SENDS: u32 = 8;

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
        let flight = self.flight.as_ref()?;
        Some(Step::Send(flight.payment.clone(), flight.submission))
    }

    /// Takes in what has come of the last [`Step::Send`].
    pub fn delivered(&mut self, delivery: Delivery) {
        let Some(Flight { index, payment, is_first, .. }) = self.flight.take() else { return };
        let task = &mut self.tasks[index];
        task.refusal = None;
        match delivery {
            Delivery::Accepted(status) => {
                task.is_held = true;
                task.was_held = true;
                self.view.holders.insert(payment.nonce, Holder::waiting(payment, status));
            }
            Delivery::Refused(refusal) => {
                task.refusal = Some(refusal);
                self.plan.clear();
                if is_first {
                    self.note(index, Note::Refused(payment.id()));
                }
            }
            Delivery::Uncertain => self.plan.clear(),
        }
    }

    /// The fee with which an intent would be sent under `consent`.
    pub fn fee(&self, index: usize, consent: &Consent) -> u64 {
        match self.may_pay_again(index, consent.pay_again) {
            true => self.offer(consent),
            false => self.fee_of(&self.tasks[index], consent),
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
            let Some(nonce) = task.intent.nonce().filter(|_| !self.is_moving(index)) else {
                without_nonce.push(index);
                continue;
            };
            taken.insert(nonce);
            let is_lacking = match self.holder(task) {
                Some(holder) => self.is_replacing(task, holder),
                None => nonce >= self.view.nonce,
            };
            if is_lacking {
                by_nonce.entry(nonce).or_insert(index);
            }
        }
        by_nonce.extend(self.free_nonces(&taken).zip(without_nonce));
        let can_be_sent = |&(index, nonce): &(usize, u64)| {
            let task = &self.tasks[index];
            task.intent.nonce() != Some(nonce) || self.unsent_state(task) == State::Unsent
        };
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
        let latest_fee = task.intent.latest().map(|payment| payment.fee);
        let has_other_fee = self.consent.as_ref().map(|it| self.fee_of(task, it)) != latest_fee;
        // A reorganisation may have taken the money for a while only.
        let can_pass = match refusal.code {
            ErrorCode::PoolFull | ErrorCode::DiskFull => true,
            _ => task.was_held && refusal.code != ErrorCode::FeeTooLow,
        };
        let is_contest = matches!(refusal.code, ErrorCode::NonceTaken | ErrorCode::BadNonce);
        // Another try helps with another fee, or to let the next view show who has the nonce.
        let is_worth_a_try = has_other_fee || is_contest || (can_pass && sends == 0);
        if is_worth_a_try && sends < MAX_SENDS {
            State::Unsent
        } else if can_pass {
            State::Deferred(refusal)
        } else {
            State::Refused(refusal)
        }
    }

    /// Signs for an intent if need be, and notes that a node may get the signature.
    fn prepare(&mut self, index: usize, nonce: u64) -> Option<Flight> {
        let consent = self.consent.clone()?;
        let task = &self.tasks[index];
        let intent = &task.intent;
        let is_moving = intent.nonce() != Some(nonce);
        let fee = if is_moving { self.offer(&consent) } else { self.fee_of(task, &consent) };
        let terms = Terms { to: intent.to, amount: intent.amount, fee, nonce };
        let may_displace = consent.replace == Replace::Anything
            && !matches!(intent.origin, Origin::New | Origin::Gap(_))
            && !task.was_held;
        let is_replacing = may_displace || self.view.holders.contains_key(&nonce);

        let payment = self.sign(index, terms)?;
        let task = &mut self.tasks[index];
        let is_first = task.intent.signature(payment.id()).is_none_or(|it| it.is_refused);
        let submission = match task.intent.origin {
            _ if is_replacing => Submission::Replacing,
            Origin::New if is_first => Submission::First,
            _ => Submission::Again,
        };
        let tip = self.view.tip;
        let earlier = task.sends.filter(|(at, _)| *at == tip && !is_moving);
        task.sends = Some((tip, earlier.map_or(1, |(_, sends)| sends + 1)));
        if is_moving {
            task.may_move = false;
            task.was_held = false;
        }
        if is_first {
            self.note(index, Note::Signed(payment.clone()));
        }
        Some(Flight { index, payment, submission, is_first })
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
    fn offer(&self, consent: &Consent) -> u64 {
        consent.fees.choose(self.view.minimum_fee).map_or(consent.fee, |fee| fee.max(consent.fee))
    }

    /// The fee with which an intent is sent at the nonce that it has.
    fn fee_of(&self, task: &Task, consent: &Consent) -> u64 {
        let latest = task.intent.signatures.last();
        let signature = match (&task.intent.origin, latest) {
            (Origin::New, Some(signature)) => signature,
            (Origin::New, None) => return self.offer(consent),
            (Origin::Signed, Some(signature)) => return signature.payment.fee,
            (_, Some(signature)) if task.was_held => return signature.payment.fee,
            _ => return consent.fee,
        };
        let signed = signature.payment.fee;
        let mut offer = self.offer(consent);
        let mut needed = self.view.minimum_fee;
        if let Some(rival) = self.rival(task) {
            needed = needed.max(fees::to_replace(rival.payment.fee));
            if consent.fees.given.is_none() {
                offer = consent.fees.check(needed).map_or(offer, |fee| fee.max(offer));
            }
        }
        let is_too_low = signed < needed && signed < offer;
        let is_too_high = consent.fees.check(signed).is_err();
        if signature.is_refused || is_too_low || is_too_high { offer } else { signed }
    }
}
