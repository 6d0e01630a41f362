//! Reasons to think that a sheet and its record do not fit, so that a row would be paid twice, or
//! be taken for paid. Each refusal names a next step that pays nobody twice.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, bail};
use zpu_wallet::{
    payer::{Intent, Payer, State},
    record::{self, Record},
    sheet::{Row, Sheet},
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
         If it is a new batch, and every row is owed again, pass --new-payments"
    )
}

/// Fails if the record has a payment that the sheet lacks. A row that was edited after it was sent
/// would be paid a second time, and a new sheet under an old name would have its unchanged rows
/// taken for paid. The payer's first `rows` intents are the sheet's.
pub(super) fn ensure_no_row_is_gone(payer: &Payer, rows: usize, are_rows_new: bool) -> Result<()> {
    let unsent = (0..rows).map(|index| payer.intent(index)).filter(|intent| !intent.is_signed());
    let new_payees: HashSet<_> = unsent.map(Intent::to).collect();
    for (index, state) in payer.states().iter().enumerate().skip(rows) {
        let intent = payer.intent(index);
        if let State::Displaced { rival, confirmations: 1.. } = state {
            // An equal payment may be the row's bump, and a new row for its payee the row itself.
            if intent.has_terms_of(rival) && new_payees.contains(&intent.to()) && !are_rows_new {
                bail!(
                    "nothing was sent: a row was taken out whose payee has had {}, by {}, and a new row pays that payee too\n\
                     If the new row is owed besides, pass --new-payments. If not, take it out, or make it the difference",
                    zpu(rival.amount),
                    rival.id()
                );
            }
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

/// A sent row that has gained another month or invoice number may be a new payment, and so may all
/// of them under another title.
pub(super) fn ensure_no_row_has_changed(record: &Record, sheet: &Sheet) -> Result<()> {
    let has_changed = |index: usize| record.has_changed(index);
    let change = if (0..sheet.rows.len()).any(has_changed) {
        format!("{}, and other cells there have changed since", list_rows(&sheet.rows, has_changed))
    } else if record.had_other_title(&sheet.title) {
        "rows of this sheet under another title".into()
    } else {
        return Ok(());
    };
    refuse_change(&change)
}

pub(super) fn is_newer_than_its_record(sheet: &Path, record: &Path) -> bool {
    let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    written(sheet).zip(written(record)).is_some_and(|(sheet, record)| sheet > record)
}

/// A record of release 0.2.0 does not say which month or invoice a row had, so in a sheet that was
/// edited since, it may have another.
pub(super) fn ensure_old_rows_are_undated(record: &Record, sheet: &Sheet) -> Result<()> {
    let is_dated = |index: usize| sheet.title.is_dated || sheet.rows[index].is_dated;
    let is_in_doubt = |index: usize| record.lacks_cells(index) && is_dated(index);
    if !(0..sheet.rows.len()).any(is_in_doubt) {
        return Ok(());
    }
    let rows = list_rows(&sheet.rows, is_in_doubt);
    refuse_change(&format!("{rows}, with a date or a number, and the sheet was saved since"))
}

fn refuse_change(change: &str) -> Result<()> {
    bail!(
        "nothing was sent: an earlier run sent {change}, so they may be new payments\n\
         If they are the same payments, pass --same-payments, and they are not paid again\n\
         If they are new, copy only what is still owed to a file with a new name, and pay that in place of this one"
    )
}
