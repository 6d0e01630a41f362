//! Reasons to think that a sheet and its record do not fit, so that a row would be paid twice, or
//! be taken for paid. Each refusal names a way on that pays nobody twice.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use anyhow::{Context, Result, bail};
use zpu_api::Client;
use zpu_wallet::{
    outgoing,
    payer::{Payer, State},
    record::{self, Record},
    sheet::Row,
};

use super::progress::list_rows;
use crate::{output::zpu, send::account::Account};

/// A sheet that was renamed without its record would be paid again.
pub(super) fn ensure_no_record_is_stray(
    account: &Account,
    sheet: &Path,
    own: &Path,
    rows: &[Row],
) -> Result<()> {
    let stray = record::find_stray(sheet, own, account.genesis, account.view().address, rows);
    let Some(stray) = stray.context("nothing was sent: cannot look for the sheet's record")? else {
        return Ok(());
    };
    let stray = stray.display();
    let own = own.display();
    bail!(
        "nothing was sent: this sheet has no record, but {stray} holds some of its rows, and the sheet of that name is gone or is a link to this one\n\
         If this is that batch, rename {stray} to {own}, or pass --record {stray}\n\
         If it is a new batch, and every row is owed again, pass --record {own}"
    )
}

/// A row that was changed after it was sent would be paid beside its old self. And a new sheet
/// under an old name would have its unchanged rows taken for paid.
pub(super) fn ensure_no_row_is_gone(payer: &Payer, rows: usize) -> Result<()> {
    for (index, state) in payer.states().iter().enumerate().skip(rows) {
        let intent = payer.intent(index);
        let is_cancelled = matches!(
            state,
            State::Displaced { rival, confirmations: 1.. } if !intent.has_terms_of(rival)
        );
        if !intent.may_be_accepted() || is_cancelled {
            continue;
        }
        let undoing = match state {
            State::Sent { payment, .. } => format!(
                ". To pay less, `cancel {} --wait`, and change the row only if that succeeds",
                payment.id()
            ),
            _ => String::new(),
        };
        bail!(
            "nothing was sent: the record has a payment of {} to {} ({}), and the sheet has no such row\n\
             Put the row back as it was. To pay more, add a row for the difference{undoing}\n\
             A new batch needs a file of its own, with only what is still owed: every row in it is paid",
            zpu(intent.amount()),
            intent.to(),
            state.name()
        );
    }
    Ok(())
}

/// A sent row that has gained another month or invoice number may be a new payment.
pub(super) fn ensure_no_row_has_changed(record: &Record, rows: &[Row]) -> Result<()> {
    let has_changed = |index: usize| record.has_changed(index);
    if (0..rows.len()).any(has_changed) {
        bail!(
            "nothing was sent: an earlier run sent {}, and other cells there have changed since, so they may be new payments\n\
             If they are the same payments, pass --same-payments, and they are not paid again\n\
             If they are new, copy only what is still owed to a file with a new name, and pay that in place of this one",
            list_rows(rows, has_changed)
        );
    }
    Ok(())
}

/// A line that a kill has torn was never sent, but those that a copy has lost were. So the account
/// must have no payment that the record lacks and that equals a `due` row.
pub(super) fn ensure_no_line_is_lost(
    client: &Client,
    payer: &Payer,
    record: &Record,
    rows: &[Row],
    due: &[usize],
) -> Result<()> {
    let mut recorded = HashSet::new();
    let mut lacking = HashMap::new();
    for (index, state) in payer.states().iter().enumerate() {
        let intent = payer.intent(index);
        let is_accepted = intent.may_be_accepted();
        recorded.extend(intent.nonce().filter(|_| is_accepted));
        let needs_a_nonce = !is_accepted || matches!(state, State::Displaced { .. });
        if needs_a_nonce && due.binary_search(&index).is_ok() {
            lacking.insert((intent.to(), intent.amount()), rows[index].number);
        }
    }
    // A record that was cut between two lines looks whole. The next nonce shows that.
    let suspects = match recorded.iter().max() {
        _ if lacking.is_empty() => return Ok(()),
        _ if record.is_torn() => recorded.iter().min().copied().unwrap_or(0)..=u64::MAX,
        Some(highest) => highest.saturating_add(1)..=highest.saturating_add(1),
        None => return Ok(()),
    };
    let lowest = *suspects.start();
    let payments = outgoing::since(client, payer.view(), lowest).context("nothing was sent")?;
    let mut equal = Vec::new();
    for (_, payment) in payments.range(suspects).filter(|(nonce, _)| !recorded.contains(nonce)) {
        if let Some(row) = lacking.get(&(payment.to, payment.amount)) {
            equal.push(format!("row {row} equals the payment {}", payment.id));
        }
    }
    if !equal.is_empty() {
        bail!(
            "nothing was sent: the record may have been cut short or emptied, as the account has made payments that it lacks\n{}\n\
             Restore the whole record, or take the rows that those payments have paid out of the sheet\n\
             If they were for something else, pass --trust-record, and the rows are paid",
            equal.join("\n")
        );
    }
    if record.is_torn() && lowest < payer.view().nonce && !payments.contains_key(&lowest) {
        bail!(
            "nothing was sent: the record is cut short or empty, and this node has pruned the payments that it may have lost\n\
             Restore the whole record, or run this through an archive node. If no row that it lacks was ever sent, pass --trust-record"
        );
    }
    Ok(())
}
