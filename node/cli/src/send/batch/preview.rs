//! What a batch is about to send, for the user to agree to.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use zpu_wallet::{
    payer::{Consent, State},
    sheet::Sheet,
};

use super::progress::{Progress, list_rows};
use crate::{
    output::{self, zpu},
    send::{account::Account, prompt::name},
};

/// So many rows are shown in full, and so many of the payments that rows replace.
const SHOWN_ROWS: usize = 5;

/// Checks that the account can pay the rows whose indexes are `due`, and shows them on stderr.
pub(super) fn show(
    account: &Account,
    sheet: &Sheet,
    progress: &Progress,
    due: &[usize],
    consent: &Consent,
) -> Result<()> {
    let payer = &account.session.payer;
    let view = account.view();
    let rows = &sheet.rows;
    let states = payer.states();
    let is_due = |index: usize| due.binary_search(&index).is_ok();

    let gaps = payer.gaps(consent.pay_again);
    let mut total = 0;
    let mut fees = u128::from(consent.fee) * gaps.len() as u128;
    let mut replaced = Vec::new();
    let mut paid_anew = HashSet::new();
    for &index in due {
        total += u128::from(rows[index].amount);
        fees += u128::from(payer.fee(index, consent));
        match &states[index] {
            State::Displaced { rival, confirmations: 0 } => replaced.push(rival),
            State::Displaced { .. } => {
                paid_anew.insert(index);
            }
            _ => {}
        }
    }
    let available = view.spendable() + replaced.iter().map(|rival| rival.cost()).sum::<u128>();
    ensure!(
        total + fees <= available,
        "nothing was sent: with the fees it takes {} to pay {}, and {} can spend {} (insufficient_balance)",
        zpu(total + fees),
        list_rows(rows, is_due),
        view.address,
        zpu(available)
    );
    account.warn_if_fee_is_high(consent.fee);
    let mut seen = HashSet::new();
    if let Some(again) = rows.iter().find(|row| !seen.insert((row.to, row.amount))) {
        tracing::warn!("row {} is the same as an earlier one; each such row is paid", again.number);
    }

    let mut lines = vec![
        ("chain", account.chain.clone()),
        ("from", view.address.to_string()),
        ("addresses", format!("column {}", sheet.address_column)),
        ("amounts", format!("column {}", sheet.amount_column)),
    ];
    lines.extend(sheet.notes.iter().map(|note| ("note", note.clone())));
    if due.len() < rows.len() {
        lines.extend(progress.by_state());
    }
    lines.push(("payments", format!("{}, in {}", due.len(), list_rows(rows, is_due))));
    for row in due.iter().take(SHOWN_ROWS).map(|index| &rows[*index]) {
        lines.push(("", format!("row {}: {} to {}", row.number, zpu(row.amount), row.to)));
    }
    if !paid_anew.is_empty() {
        let listed = list_rows(rows, |index| paid_anew.contains(&index));
        lines.push(("new nonces", format!("for {listed}, which other payments have displaced")));
    }
    lines.extend(replaced.iter().take(SHOWN_ROWS).map(|rival| ("replacing", name(rival))));
    if replaced.len() > SHOWN_ROWS {
        lines.push(("replacing", format!("{} more", replaced.len() - SHOWN_ROWS)));
    }
    for lost in payer.lost_replacements().take(SHOWN_ROWS).filter(|it| !replaced.contains(it)) {
        lines.push(("sent again", format!("{}: it had replaced a row, and is lost", name(lost))));
    }
    if !gaps.is_empty() {
        let nonces: Vec<_> = gaps.iter().map(u64::to_string).collect();
        let nonces = nonces.join(", ");
        let text = format!("a payment of nothing fills each lost nonce before the rows: {nonces}");
        lines.push(("gaps", text));
    }
    lines.extend([
        ("total", zpu(total)),
        ("fees", zpu(fees)),
        ("left after", zpu(available - total - fees)),
    ]);
    output::show(lines)
}
