//! What has become of a payment that an earlier run signed.

use anyhow::{Context, Result, bail};
use zpu_api::{Client, HistoryKind, Transfer};
use zpu_consensus::{Hash, Transaction};

use crate::{query::patiently, send::plan::pooled_from};

const PAGE: usize = 500;

pub(super) enum Fate {
    /// By this transaction, pooled or confirmed: the signed one, or one that `bump` made of it.
    Paid(Hash),
    /// Its nonce is free, and sending it again is safe.
    Unsent,
    /// Its nonce has gone to another payment, so it can never be mined.
    Void,
}

pub(super) fn of(client: &Client, signed: &Transaction) -> Result<Fate> {
    match patiently(|| client.transaction(&signed.id())) {
        Err(error) if error.code() == Some("not_found") => {}
        found => return Ok(Fate::Paid(found?.transfer.id)),
    }
    let is_same = |other: &Transfer| (other.to, other.amount) == (signed.to, signed.amount);
    // The pool first, so that a block between the two calls hides nothing.
    match pooled_from(client, signed.from)?.into_iter().find(|other| other.nonce == signed.nonce) {
        Some(other) if is_same(&other) => Ok(Fate::Paid(other.id)),
        Some(other) => bail!(
            "its nonce is held by the waiting payment {}, and either may be mined. Run again once one is",
            other.id
        ),
        None if patiently(|| client.account(&signed.from))?.nonce <= signed.nonce => {
            Ok(Fate::Unsent)
        }
        None => {
            let other = confirmed_with_nonce(client, signed)?;
            Ok(if is_same(&other) { Fate::Paid(other.id) } else { Fate::Void })
        }
    }
}

/// The history has no nonces, but an account's payments are in their order.
fn confirmed_with_nonce(client: &Client, signed: &Transaction) -> Result<Transfer> {
    let (mut cursor, mut to_skip) = (None::<String>, 0);
    loop {
        let page = patiently(|| client.history(&signed.from, cursor.as_deref(), PAGE))?;
        let sent = page
            .items
            .iter()
            .filter(|it| matches!(it.kind, HistoryKind::Sent | HistoryKind::SentToSelf));
        for id in sent.filter_map(|item| item.id) {
            if to_skip > 0 {
                to_skip -= 1;
                continue;
            }
            let transfer = patiently(|| client.transaction(&id))?.transfer;
            if transfer.nonce == signed.nonce {
                return Ok(transfer);
            }
            to_skip = transfer.nonce.saturating_sub(signed.nonce + 1);
        }
        let pruned =
            "this node has pruned the block that shows whether it was paid: use an archive node";
        cursor = Some(page.next.context(pruned)?);
    }
}
