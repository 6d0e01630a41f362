//! The running sums at the end of each minute that has a block.

use zpu_consensus::{Entry, Hash, encode};

use super::{
    period::{MINUTE_MS, Period, Steps},
    state::{MINUTE, State, Sums},
};
use crate::{StoreError, View, schema::Column, writes::Writes};

fn key(timestamp_ms: u64) -> Vec<u8> {
    [MINUTE, &(timestamp_ms / MINUTE_MS).to_be_bytes()].concat()
}

/// The number of a block's payments and the sum of their fees, unless its body is pruned.
fn payments_of(view: &View, entry: &Entry) -> Result<Option<(u64, u128)>, StoreError> {
    if entry.header.tx_root == Hash::ZERO {
        return Ok(Some((0, 0)));
    }
    if view.is_pruned(entry) {
        return Ok(None);
    }
    let transactions = view.block(entry)?.transactions;
    let fees = transactions.iter().map(|transaction| u128::from(transaction.fee)).sum();
    Ok(Some((transactions.len() as u64, fees)))
}

/// Makes `entry` the last block, both of the state and of its minute.
fn move_to(state: &mut State, writes: &mut Writes, entry: &Entry) {
    state.block = entry.hash;
    state.sums = Sums { payments: state.sums.payments, fees: state.sums.fees, ..Sums::at(entry) };
    writes.set(Column::Meta, &key(entry.header.timestamp_ms), Some(&encode(&state.sums)));
}

/// Counts the child of the last block. Gives the number of payments that it read.
pub(super) fn push(
    view: &View,
    state: &mut State,
    writes: &mut Writes,
    entry: &Entry,
) -> Result<u64, StoreError> {
    let counted = payments_of(view, entry)?;
    if counted.is_none() {
        state.payments_from = entry.height() + 1;
    }
    let (payments, fees) = counted.unwrap_or_default();
    state.sums.payments += payments;
    state.sums.fees += fees;
    move_to(state, writes, entry);
    Ok(payments)
}

/// Takes back the last block, which is `entry`. Gives the number of payments that it read.
pub(super) fn pop(
    view: &View,
    state: &mut State,
    writes: &mut Writes,
    entry: &Entry,
    parent: &Entry,
) -> Result<u64, StoreError> {
    let is_counted = entry.height() >= state.payments_from;
    let counted = if is_counted { payments_of(view, entry)? } else { None };
    if counted.is_none() {
        // The sums cannot be set back, so they hold only for differences from the parent on.
        state.payments_from = entry.height();
    }
    let (payments, fees) = counted.unwrap_or_default();
    state.sums.payments = state.sums.payments.saturating_sub(payments);
    state.sums.fees = state.sums.fees.saturating_sub(fees);
    if parent.height() == 0 {
        state.sums = Sums::at(parent);
    }
    writes.set(Column::Meta, &key(entry.header.timestamp_ms), None);
    move_to(state, writes, parent);
    Ok(payments)
}

/// The committed sums at the last counted block before a whole minute, if there is one.
pub(super) fn before(view: &View, time_ms: u64) -> Result<Option<Sums>, StoreError> {
    Ok(before_each(view, &[time_ms])?[0])
}

/// Like [`before`] for each time, and faster than one by one.
pub(super) fn before_each(view: &View, times_ms: &[u64]) -> Result<Vec<Option<Sums>>, StoreError> {
    // Nothing is before time 0, and every minute's key is above the bare prefix.
    let last_key = |time_ms: &u64| time_ms.checked_sub(1).map_or(MINUTE.to_vec(), key);
    let keys: Vec<_> = times_ms.iter().map(last_key).collect();
    let mut all = Vec::new();
    for row in view.snapshot.rows_at_or_below(Column::Meta, &keys)? {
        let minute = row.filter(|(key, _)| key.starts_with(MINUTE));
        all.push(minute.map(|(_, sums)| Column::Meta.decode(&sums)).transpose()?);
    }
    Ok(all)
}

/// The steps of a period that ends at the last counted block.
pub(super) fn steps(view: &View, state: &State, period: Period) -> Result<Steps, StoreError> {
    let last_ms = state.sums.timestamp_ms;
    // Time starts at block 1, as genesis may be stamped long before anyone mined.
    let has_first_block = state.sums.height > 0 && view.tip().height() > 0;
    let first_height = if has_first_block { 1 } else { 0 };
    let first_ms = view.best_entry(first_height)?.header.timestamp_ms;
    Ok(period.steps(first_ms.min(last_ms), last_ms))
}
