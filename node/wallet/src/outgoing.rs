//! An account's past payments, as a node lists them.
//!
//! The list is not checked, so it can be a reason to stop, and never a reason to say "paid".

use std::collections::{BTreeMap, BTreeSet};

use zpu_api::HistoryKind;
use zpu_consensus::{Address, Hash};

use crate::{Error, node::Node, view::View};

/// A payment from the account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// Its id.
    pub id: Hash,
    /// Who is paid.
    pub to: Address,
    /// In units.
    pub amount: u64,
}

/// The waiting and mined payments of `view` by their nonces, from `lowest` on. Those that the
/// node has pruned are missing.
pub fn since(node: &impl Node, view: &View, lowest: u64) -> Result<BTreeMap<u64, Outgoing>, Error> {
    let mut payments = BTreeMap::new();
    for payment in view.waiting().map(|holder| &holder.payment).filter(|it| it.nonce >= lowest) {
        let outgoing = Outgoing { id: payment.id(), to: payment.to, amount: payment.amount };
        payments.insert(payment.nonce, outgoing);
    }
    // The history gives no nonces, but it lists the payments in their order, newest first.
    let mut nonce = view.nonce;
    let mut cursor = None;
    let mut cursors = BTreeSet::new();
    while nonce > lowest {
        let page = node.history(&view.address, cursor.as_deref())?;
        for entry in page.items.iter().filter(|entry| entry.height <= view.tip.height) {
            if let (HistoryKind::Sent | HistoryKind::SentToSelf, Some(id), Some(to)) =
                (entry.kind, entry.id, entry.counterparty)
                && nonce > lowest
            {
                nonce -= 1;
                payments.insert(nonce, Outgoing { id, to, amount: entry.amount });
            }
        }
        match page.next {
            None => break,
            Some(next) if cursors.insert(next.clone()) => cursor = Some(next),
            Some(_) => return Err(Error::Changing),
        }
    }
    Ok(payments)
}
