//! Rows that the record lacks, and that may have been paid all the same.
//!
//! A sheet may have been copied, or moved without its record, and a record may have been cut short.
//! The account's own payments show that, on any machine. The user's data folder adds those that
//! the node has pruned. Other cells are not believed to tell two batches apart: rows get renumbered,
//! and dates get saved in other forms.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use zpu_api::Client;
use zpu_consensus::{Address, Hash};
use zpu_wallet::{
    activity::{ActivityLog, SentRow},
    outgoing::{self, Outgoing},
    payer::State,
    record::Record,
    sheet::Row,
};

use crate::{
    output::printable,
    send::{
        account::{Account, note_activity},
        report::ProgressLog,
    },
};

/// So many of the account's latest payments are read from the node.
const MAX_READ: u64 = 100_000;
const MAX_LISTED: usize = 10;
const LOCK_POLL: Duration = Duration::from_millis(100);

/// Waits until no other batch of the account is being sent from this machine. Two copies that were
/// started together would each find nothing paid. Without a data folder there is no lock.
pub(super) fn wait_for_lock(account: &mut Account, limit: Duration) -> Result<Option<File>> {
    let start = Instant::now();
    let mut log = ProgressLog::default();
    loop {
        let mut batch_lock = None;
        note_activity(&mut account.activity, |activity| {
            batch_lock = activity.try_lock_batches()?;
            Ok(())
        });
        if batch_lock.is_some() || account.activity.is_none() {
            return Ok(batch_lock);
        }
        if start.elapsed() >= limit {
            bail!(
                "nothing was sent: another batch of this account is being sent. Run this again when that has ended"
            );
        }
        log.if_changed("waiting for another batch of this account to be sent".into());
        thread::sleep(LOCK_POLL);
    }
}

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
    let mut unpaid = HashMap::<(Address, u64), &Row>::new();
    for (index, state) in payer.states().iter().enumerate() {
        let intent = payer.intent(index);
        recorded.extend(intent.nonce());
        let needs_a_nonce = !intent.is_signed() || matches!(state, State::Displaced { .. });
        if needs_a_nonce && due.binary_search(&index).is_ok() {
            unpaid.entry((intent.to(), intent.amount())).or_insert(&rows[index]);
        }
    }
    if unpaid.is_empty() {
        return Ok(());
    }

    // The account's payments since the record's first, as far as the node lists them.
    let first = recorded.iter().min().copied().unwrap_or(0);
    let lowest = first.max(view.nonce.saturating_sub(MAX_READ));
    let mut payments = outgoing::since(client, view, lowest).context("nothing was sent")?;
    let is_pruned = lowest < view.nonce && !payments.contains_key(&lowest);

    // The activity log adds those that are older than the node's list.
    let listed_from = payments.keys().next().map_or(view.nonce, |nonce| view.nonce.min(*nonce));
    let mut remembered = HashMap::<Hash, SentRow>::new();
    for sent in account.activity.iter().flat_map(ActivityLog::sent_rows) {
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
        let Some(row) = unpaid.get(&(payment.to, payment.amount)) else { continue };
        equal.push(describe(row, payment, remembered.get(&payment.id)));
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

/// `sent` is the row that the payment was made for, if that is known.
fn describe(row: &Row, payment: &Outgoing, sent: Option<&SentRow>) -> String {
    let origin = match sent.map(|sent| &sent.record) {
        Some(record) if Path::new(record).exists() => {
            format!(", of the record {}", printable(record))
        }
        Some(record) => {
            format!(", of a record that was moved or deleted from {}", printable(record))
        }
        None => String::new(),
    };
    format!("row {} equals the payment {}{origin}", row.number, payment.id)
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
