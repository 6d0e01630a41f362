//! Rows that the record lacks, and that may have been paid all the same.
//!
//! A sheet may have been copied, or moved without its record, and a record may have been cut short.
//! The account's own payments show that, on any machine. The user's data folder adds those that
//! the node has pruned, and says which were for another month or invoice.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use zpu_api::Client;
use zpu_consensus::{Address, Hash};
use zpu_wallet::{
    memory::{Memory, SentRow},
    outgoing::{self, Outgoing},
    payer::State,
    record::Record,
    sheet::Row,
};

use crate::{output::printable, send::account::Account};

/// So many of the account's latest payments are read from the node.
const MAX_READ: u64 = 100_000;
/// A payment is compared with so many equal rows. If there are more, it may be any of theirs.
const MAX_COMPARED: usize = 100;
const MAX_LISTED: usize = 10;

/// Fails if a `due` row equals a payment that the record lacks. Those that the account made before
/// the record's first do not count, as they were looked at then.
pub(super) fn ensure_no_row_is_paid(
    client: &Client,
    account: &Account,
    record: &Record,
    rows: &[Row],
    due: &[usize],
) -> Result<()> {
    let payer = &account.session.payer;
    let view = account.view();
    let mut recorded = HashSet::new();
    let mut unpaid = HashMap::<(Address, u64), Vec<&Row>>::new();
    for (index, state) in payer.states().iter().enumerate() {
        let intent = payer.intent(index);
        recorded.extend(intent.nonce());
        let needs_a_nonce = !intent.is_signed() || matches!(state, State::Displaced { .. });
        if needs_a_nonce && due.binary_search(&index).is_ok() {
            unpaid.entry((intent.to(), intent.amount())).or_default().push(&rows[index]);
        }
    }
    if unpaid.is_empty() {
        return Ok(());
    }

    let first = recorded.iter().min().copied().unwrap_or(0);
    let lowest = first.max(view.nonce.saturating_sub(MAX_READ));
    let mut payments = outgoing::since(client, view, lowest).context("nothing was sent")?;
    let is_pruned = lowest < view.nonce && !payments.contains_key(&lowest);
    let listed_from = payments.keys().next().map_or(view.nonce, |nonce| view.nonce.min(*nonce));
    let mut remembered = HashMap::<Hash, SentRow>::new();
    for sent in account.memory.iter().flat_map(Memory::sent_rows) {
        if !unpaid.contains_key(&(sent.to, sent.amount)) {
            continue;
        }
        if (first..listed_from).contains(&sent.nonce) {
            payments.insert(sent.nonce, Outgoing { id: sent.id, to: sent.to, amount: sent.amount });
        }
        remembered.insert(sent.id, sent);
    }

    let mut equal = Vec::new();
    for (_, payment) in payments.iter().rev().filter(|(nonce, _)| !recorded.contains(nonce)) {
        let Some(rows) = unpaid.get(&(payment.to, payment.amount)) else { continue };
        equal.extend(describe_if_equal(payment, rows, remembered.get(&payment.id)));
    }
    if !equal.is_empty() {
        refuse(equal)?;
    }
    if record.is_torn() && is_pruned {
        bail!(
            "nothing was sent: the record is cut short or empty, and this node has pruned the payments that it may have lost\n\
             Restore the whole record, or run this through an archive node. If no row that it lacks was ever sent, pass --new-payments"
        );
    }
    Ok(())
}

/// `rows` have the payment's payee and amount. `sent` is the row that it was made for, if known.
fn describe_if_equal(payment: &Outgoing, rows: &[&Row], sent: Option<&SentRow>) -> Option<String> {
    let could_be_it = |(position, row): &(usize, &&Row)| {
        *position >= MAX_COMPARED || sent.is_none_or(|sent| !row.differs_from(&sent.references))
    };
    let (_, row) = rows.iter().enumerate().find(could_be_it)?;
    let origin = sent.map(|sent| format!(", of the record {}", printable(&sent.record)));
    let origin = origin.unwrap_or_default();
    Some(format!("row {} equals the payment {}{origin}", row.number, payment.id))
}

fn refuse(mut equal: Vec<String>) -> Result<()> {
    if equal.len() > MAX_LISTED {
        let more = equal.len() - MAX_LISTED;
        equal.truncate(MAX_LISTED);
        equal.push(format!("and {more} older payments equal rows too"));
    }
    bail!(
        "nothing was sent: rows may be paid already, as the account has made equal payments that this sheet's record lacks\n{}\n\
         If the sheet was copied or moved, name its record with --record. If that is lost or cut short, take the paid rows out\n\
         If they are owed again, as in another month, pass --new-payments",
        equal.join("\n")
    )
}
