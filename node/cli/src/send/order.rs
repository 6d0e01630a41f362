//! One payment that is signed here: what it will cost and leave, and the consent to it.

use anyhow::{Error, Result, anyhow, bail, ensure};
use zpu_consensus::{Address, Terms, VerifiedTransaction};
use zpu_wallet::{
    payer::{Consent, Intent, Replace},
    view::{Holder, View},
};

use super::{
    account::Account,
    args::{Amount, PayOptions},
    prompt::{ask, describe, name},
    report,
};
use crate::{
    key::Key,
    output::{Outcome, show, zpu},
};

/// A payment as the user has asked for it.
pub(super) struct Order {
    pub(super) to: Address,
    pub(super) amount: Amount,
    pub(super) fee: u64,
    pub(super) nonce: Option<u64>,
    /// The waiting payment whose fee it raises.
    pub(super) bumps: Option<VerifiedTransaction>,
}

impl Order {
    /// Shows the payment, asks, and makes it. `given_fee` is that of `--fee`.
    pub(super) fn pay(
        self,
        mut account: Account,
        key: Key,
        given_fee: Option<u64>,
        options: &PayOptions,
    ) -> Result<Outcome> {
        let nonce = self.nonce.unwrap_or(account.view().next_nonce());
        let amount = self.amount_at(account.view(), nonce);
        let terms = Terms { to: self.to, amount, fee: self.fee, nonce };
        account.session.payer.add(match (self.bumps, self.nonce) {
            (Some(old), _) => Intent::bump(old),
            (None, Some(nonce)) => Intent::at_nonce(self.to, amount, nonce),
            (None, None) => Intent::new(self.to, amount),
        });
        if nonce < account.view().nonce {
            account.look()?;
            return Err(nonce_is_used(account.view(), terms));
        }
        let may_displace = options.replace && self.nonce.is_some();
        preview(&account, terms, may_displace)?;
        // Naming a nonce allows replacing the payment that was shown there, and no later one.
        let replace = match account.view().holders.get(&nonce) {
            _ if options.replace => Replace::Anything,
            Some(shown) => Replace::Only(shown.payment.id()),
            None => Replace::Nothing,
        };
        ask("Send it?", options)?;
        account.unlock(key)?;
        let fees = options.fees(given_fee);
        // A user who names the nonce may mean to leave a gap before it.
        let fills_gaps = self.nonce.is_none();
        let consent = Consent { fee: self.fee, fees, replace, pay_again: false, fills_gaps };
        report::pay_one(account, consent, terms, options)
    }

    /// The amount in units. `all` is what the fee and the payments with other nonces leave.
    fn amount_at(&self, view: &View, nonce: u64) -> u64 {
        if let Amount::Units(amount) = self.amount {
            return amount;
        }
        let others = cost_of(view.waiting().filter(|other| other.payment.nonce != nonce));
        let left = u128::from(view.balance).saturating_sub(others + u128::from(self.fee));
        // If nothing is left, one unit makes the preview say that the balance is too low.
        (left as u64).max(1)
    }
}

fn cost_of<'a>(payments: impl Iterator<Item = &'a Holder>) -> u128 {
    payments.map(|holder| holder.payment.cost()).sum()
}

fn nonce_is_used(view: &View, terms: Terms) -> Error {
    let nonce = terms.nonce;
    let holder = view.holders.get(&nonce).map(|holder| &holder.payment);
    let by = match holder {
        Some(paid) if paid.to == terms.to && paid.amount == terms.amount => {
            format!("by {}: so that is paid already", name(paid))
        }
        Some(other) => format!("by {}", name(other)),
        None => "by a payment that this node has pruned".into(),
    };
    anyhow!(
        "nothing was sent: nonce {nonce} is used, {by}. The lowest free one is {}",
        view.next_nonce()
    )
}

/// Checks that the account can make the payment, and shows it on stderr.
fn preview(account: &Account, terms: Terms, may_displace: bool) -> Result<()> {
    let view = account.view();
    let earlier = cost_of(view.waiting().filter(|other| other.payment.nonce < terms.nonce));
    let later = cost_of(view.waiting().filter(|other| other.payment.nonce > terms.nonce));
    let available = u128::from(view.balance).saturating_sub(earlier);
    let cost = u128::from(terms.amount) + u128::from(terms.fee);
    ensure!(
        cost <= available,
        "the payment costs {} with its fee, and {} can spend {} on {} (insufficient_balance)",
        zpu(cost),
        view.address,
        zpu(available),
        account.chain
    );
    account.warn_if_fee_is_high(terms.fee);
    let mut rows = describe(&account.chain, view.address, terms);
    let old = view.holders.get(&terms.nonce).map(|holder| &holder.payment);
    if let Some(old) = old {
        let is_same = old.to == terms.to && old.amount == terms.amount && old.fee >= terms.fee;
        rows.push((if is_same { "sent before" } else { "replacing" }, name(old)));
    }
    let left = available - cost;
    let is_cheaper = old.is_some_and(|old| cost <= old.cost());
    rows.push(match left.checked_sub(later) {
        Some(left) => ("left after", zpu(left)),
        None if is_cheaper => ("left after", zpu(0u64)),
        None if may_displace => (
            "left after",
            format!("{}: too little for the later waiting payments, which it displaces", zpu(left)),
        ),
        None => bail!(
            "nothing was sent: it would leave {}, and the later waiting payments need {}. To drop those, name the nonce and pass --replace",
            zpu(left),
            zpu(later)
        ),
    });
    show(rows)
}
