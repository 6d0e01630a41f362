//! What the payer does about payments that the node has lost, and that are not its own.
//!
//! - If the lost payment had replaced an intent's payment, the payer sends the replacement again.
//!   Sending its own payment would undo the user's cancellation.
//! - If the lost payment has a lower nonce than an intent, and so holds that up, the payer sends it
//!   again too.
//! - If the payer has never seen the payment with such a nonce, it fills the gap with a payment of
//!   nothing.

use std::collections::HashSet;

use zpu_consensus::{Hash, VerifiedTransaction};

use super::{Intent, Note, Origin, Payer, Replace, Task};
use crate::fees;

/// The most gaps that are filled. Each costs a fee, and a node could make them up.
const MAX_GAPS: usize = 100;

impl Payer {
    /// Takes in that the user has replaced the payment `old` with `new`, in any process.
    pub fn learn_replacement(&mut self, old: Hash, new: VerifiedTransaction) {
        if new.from == self.view.address {
            self.replacements.add(old, new);
        }
    }

    /// The payments that had replaced those of intents, and that the node has lost.
    pub fn lost_replacements(&self) -> impl Iterator<Item = &VerifiedTransaction> {
        self.tasks.iter().filter_map(|task| task.lost_replacement.as_ref())
    }

    /// The nonces that hold up an intent, and that no payment or intent has or will take. There are
    /// none if they are too many to fill. `is_insisting` is as for [`Payer::may_pay_again`].
    pub fn gaps(&self, is_insisting: bool) -> Vec<u64> {
        let (taken, without_nonce) = self.taken_nonces(is_insisting);
        let highest = taken.iter().copied().max().unwrap_or(0);
        let free = self.free_nonces(&taken).take_while(|nonce| *nonce < highest);
        let is_filler = |task: &&Task| matches!(task.intent.origin, Origin::Gap(_));
        let room = MAX_GAPS.saturating_sub(self.tasks.iter().filter(is_filler).count());
        let gaps: Vec<_> = free.skip(without_nonce).take(room + 1).collect();
        if gaps.len() > room { Vec::new() } else { gaps }
    }

    /// Keeps, for each nonce, the payment that a node would prefer of those that views have shown.
    pub(super) fn remember_holders(&mut self) {
        for (nonce, holder) in &self.view.holders {
            let known = self.seen.get(nonce);
            if known.is_none_or(|known| known.fee < holder.payment.fee) {
                self.seen.insert(*nonce, holder.payment.clone());
            }
        }
    }

    /// Finds the intents whose nonce is free, and whose payment was replaced before that.
    pub(super) fn find_lost_replacements(&mut self) {
        for index in 0..self.tasks.len() {
            let task = &self.tasks[index];
            let replacement = self.lost_replacement_of(task).cloned();
            match replacement {
                Some(bump) if self.pays(task, &bump) => {
                    self.tasks[index].lost_replacement = None;
                    self.note(index, Note::Signed(bump));
                }
                other => self.tasks[index].lost_replacement = other,
            }
        }
    }

    /// Adds a task for each payment that must be sent besides those of the intents.
    pub(super) fn add_helpers(&mut self) {
        let Some(consent) = self.consent.clone() else { return };
        let mut lost: Vec<_> = self.lost_replacements().cloned().collect();
        let own = self.tasks.iter().filter(|task| !task.is_helper && !task.intent.is_withdrawn);
        let own: HashSet<_> = own.filter_map(|task| task.intent.nonce()).collect();
        let highest = own.iter().copied().max().unwrap_or(0).max(self.view.nonce);
        for (nonce, payment) in self.seen.range(self.view.nonce..highest) {
            if !own.contains(nonce) && !self.view.holders.contains_key(nonce) {
                lost.push(self.replacements.last_of(payment).clone());
            }
        }
        for payment in lost {
            // A cancellation that has become too cheap is as good as any other payment of nothing.
            let is_nothing = payment.to == self.view.address && payment.amount == 0;
            if consent.fills_gaps && is_nothing && payment.fee < self.view.minimum_fee {
                self.fill(payment.nonce);
            } else {
                self.send_again(payment);
            }
        }
        if consent.fills_gaps {
            for nonce in self.gaps(consent.pay_again) {
                self.fill(nonce);
            }
        }
    }

    /// Adds a helper that pays nothing with this nonce, unless there is one.
    fn fill(&mut self, nonce: u64) {
        let helper = self.helpers.get(&nonce).map(|index| &self.tasks[*index].intent);
        if helper.is_none_or(|helper| !matches!(helper.origin, Origin::Gap(_))) {
            let nothing = Intent::new(self.view.address, 0);
            self.add_helper(nonce, Intent { origin: Origin::Gap(nonce), ..nothing });
        }
    }

    /// Adds a helper that sends this payment as it is, unless there is one.
    fn send_again(&mut self, payment: VerifiedTransaction) {
        let nonce = payment.nonce;
        let helper = self.helpers.get(&nonce).map(|index| &self.tasks[*index].intent);
        if helper.and_then(Intent::latest) != Some(&payment) {
            let index = self.add_helper(nonce, Intent::signed(payment));
            // A node has had it, so it replaces nothing, and a refusal of it may pass.
            self.tasks[index].was_held = true;
        }
    }

    /// It takes the place of any earlier helper with this nonce.
    fn add_helper(&mut self, nonce: u64, intent: Intent) -> usize {
        let index = self.add(intent);
        self.tasks[index].is_helper = true;
        if let Some(earlier) = self.helpers.insert(nonce, index) {
            self.tasks[earlier].intent.is_withdrawn = true;
        }
        index
    }

    /// The payment that had replaced the task's own, if the node has neither of them.
    fn lost_replacement_of<'a>(&'a self, task: &'a Task) -> Option<&'a VerifiedTransaction> {
        let own = task.intent.latest()?;
        let is_lost = own.nonce >= self.view.nonce && self.holder(task).is_none();
        let may_replace = self.consent.as_ref().is_some_and(|it| it.replace == Replace::Anything);
        // Naming a nonce, or --replace, is the user's latest word on who is to have it.
        let is_insisted_on = !task.was_held && (task.intent.has_fixed_nonce() || may_replace);
        if !is_lost || is_insisted_on || task.is_helper || task.intent.is_withdrawn {
            return None;
        }
        let signed = task.intent.signatures.iter();
        let seen = self.seen.get(&own.nonce);
        let lasts = signed.chain(seen).map(|payment| self.replacements.last_of(payment));
        let last = lasts.max_by_key(|payment| payment.fee)?;
        let is_own = task.intent.signature(last.id()).is_some();
        (!is_own && last.fee >= fees::to_replace(own.fee)).then_some(last)
    }

    /// The nonces that tasks have and will keep, and how many tasks need one.
    fn taken_nonces(&self, is_insisting: bool) -> (HashSet<u64>, usize) {
        let mut taken = HashSet::new();
        let mut without_nonce = 0;
        for (index, task) in self.tasks.iter().enumerate() {
            let takes_new_nonce = match self.consent {
                Some(_) => self.takes_new_nonce(index),
                None => self.may_pay_again(index, is_insisting),
            };
            match task.intent.nonce() {
                _ if task.intent.is_withdrawn => {}
                Some(nonce) if !takes_new_nonce => _ = taken.insert(nonce),
                _ => without_nonce += 1,
            }
        }
        (taken, without_nonce)
    }
}
