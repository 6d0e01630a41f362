//! `history --csv`: an account's whole history for a spreadsheet, with a running balance.

use anyhow::{Result, bail};
use zpu_api::{Client, HistoryEntry, HistoryKind};
use zpu_consensus::{Address, amount};
use zpu_wallet::node::with_retries;

use crate::{
    output::{Outcome, date},
    query::warn_if_behind,
};

const HEADER: &str =
    "time (UTC),height,kind,counterparty,amount (ZPU),fee (ZPU),balance (ZPU),transaction";
const PAGE: usize = 500;
/// A block of the account's may come or go while its history is read.
const TRIES: usize = 20;

pub(crate) fn run(client: &Client, address: &Address) -> Result<Outcome> {
    warn_if_behind(client)?;
    for _ in 0..TRIES {
        if let Some((entries, balance)) = read(client, address)? {
            let earliest = with_retries(|| client.status())?.earliest_body;
            return Ok(Outcome::new((), rows(&entries, balance, earliest)));
        }
    }
    bail!("the account changes faster than it can be read: try again once the node has caught up")
}

/// The history, newest first, and the balance that it ends with; `None` if they may not match.
fn read(client: &Client, address: &Address) -> Result<Option<(Vec<HistoryEntry>, u64)>> {
    let page =
        |cursor: Option<&str>, limit| with_retries(|| client.history(address, cursor, limit));
    let mut history = page(None, 1)?;
    let balance = with_retries(|| client.account(address))?.balance;
    if page(None, 1)?.items != history.items {
        return Ok(None);
    }
    while let Some(cursor) = history.next {
        let older = page(Some(&cursor), PAGE)?;
        history.items.extend(older.items);
        history.next = older.next;
    }
    if let Some(newest) = history.items.first() {
        let there = with_retries(|| client.blocks(Some(newest.height), 1))?.blocks;
        if there.iter().all(|block| block.hash != newest.block_hash) {
            return Ok(None);
        }
    }
    Ok(Some((history.items, balance)))
}

/// The lines of the file, oldest first. The running balance is worked out backwards from the
/// `closing` one, as far as the `earliest` block that the node keeps.
///
/// Every cell is a number, a time, an address, a hash or a word of ours, and so needs no quoting.
fn rows(newest_first: &[HistoryEntry], closing: u64, earliest: u64) -> Vec<String> {
    let mut balance = i128::from(closing);
    let mut rows = Vec::new();
    for entry in newest_first.iter().take_while(|entry| entry.height >= earliest) {
        let amount = i128::from(entry.amount);
        let fee = i128::from(entry.fee);
        let (kind, amount, fee) = match entry.kind {
            HistoryKind::Sent => ("sent", -amount, -fee),
            HistoryKind::SentToSelf => ("sent to itself", 0, -fee),
            HistoryKind::Received => ("received", amount, 0),
            HistoryKind::Reward => ("reward", amount, 0),
        };
        let time = date(entry.timestamp_ms).replace(" UTC", "");
        let other = entry.counterparty.map(|address| address.to_string()).unwrap_or_default();
        let id = entry.id.map(|id| id.to_string()).unwrap_or_default();
        let numbers = [amount, fee, balance].map(signed).join(",");
        rows.push(format!("{time},{},{kind},{other},{numbers},{id}", entry.height));
        balance -= amount + fee;
    }
    let opening = signed(balance);
    if earliest > 0 {
        tracing::warn!("this node is pruned, and its history starts at height {earliest}");
        rows.push(format!(
            ",{earliest},brought forward from pruned blocks,,{opening},0,{opening},"
        ));
    } else if balance != 0 {
        rows.push(format!(",0,genesis,,{opening},0,{opening},"));
    }
    rows.push(HEADER.into());
    rows.reverse();
    rows
}

fn signed(units: i128) -> String {
    let size = amount::format(units.unsigned_abs().try_into().unwrap_or(u64::MAX));
    if units < 0 { format!("-{size}") } else { size }
}
