//! `balance`, `history`, `tx` and `block`, which only read the chain. Their JSON is the API's.

use anyhow::{Result, bail, ensure};
use zpu_api::{
    Client, ErrorCode, History, HistoryEntry, HistoryKind, Status, SyncState, TransactionStatus,
};
use zpu_consensus::{Address, Hash};
use zpu_wallet::checks;

use crate::output::{Outcome, date, fields, headed_table, table, zpu};

/// History items asked for at a time.
const PAGE: usize = 100;

pub(crate) fn balance(client: &Client, address: &Address) -> Result<Outcome> {
    warn_if_behind(client)?;
    let account = client.account(address)?;
    let mut lines = vec![zpu(account.balance)];
    if account.pending_out > 0 {
        lines
            .push(format!("of which payments in the pool will spend {}", zpu(account.pending_out)));
    }
    Ok(Outcome::new(account, lines))
}

pub(crate) fn history(
    client: &Client,
    address: &Address,
    cursor: Option<&str>,
    limit: u32,
) -> Result<Outcome> {
    warn_if_behind(client)?;
    let mut history = History {
        items: Vec::new(),
        next: cursor.map(Into::into),
        previous: None,
        earliest_body: 0,
    };
    while history.items.len() < limit as usize {
        let wanted = limit as usize - history.items.len();
        let page = client.history(address, history.next.as_deref(), wanted.min(PAGE))?;
        let last = page.next.is_none() || page.items.is_empty();
        if history.items.is_empty() {
            history.previous = page.previous;
        }
        history.items.extend(page.items);
        history.next = page.next;
        if last {
            break;
        }
    }
    let head = ["height", "time", "amount", "fee", "what", "transaction"];
    let mut lines = if history.items.is_empty() {
        vec!["no transfers or rewards".into()]
    } else {
        headed_table(head, history.items.iter().map(history_row))
    };
    let earliest = client.status()?.earliest_body;
    if history.next.is_none() && earliest > 0 {
        lines.push(format!("this node is pruned, and its history starts at height {earliest}"));
    } else if history.next.is_none() {
        let funded = client.account(address)?.genesis_balance;
        if funded > 0 {
            lines.push(format!("it began with {}, at genesis", zpu(funded)));
        }
    }
    lines.extend(history.next.as_ref().map(|next| format!("for older ones, add --cursor {next}")));
    history.earliest_body = earliest;
    Ok(Outcome::new(history, lines))
}

fn history_row(item: &HistoryEntry) -> [String; 6] {
    let other = item.counterparty.unwrap_or_default();
    let (sign, fee, what) = match item.kind {
        HistoryKind::Sent => ("-", zpu(item.fee), format!("to {other}")),
        HistoryKind::SentToSelf => ("", zpu(item.fee), "to itself".into()),
        HistoryKind::Received => ("+", String::new(), format!("from {other}")),
        HistoryKind::Reward => ("+", String::new(), "reward".into()),
    };
    let id = item.id.map(|id| id.to_string()).unwrap_or_default();
    let amount = format!("{sign}{}", zpu(item.amount));
    [item.height.to_string(), date(item.timestamp_ms), amount, fee, what, id]
}

pub(crate) fn transaction(client: &Client, id: &Hash) -> Result<Outcome> {
    let status = warn_if_behind(client)?;
    let info = match client.transaction(id) {
        Err(error)
            if error.code() == Some(&ErrorCode::NotFound) && status.sync != SyncState::Synced =>
        {
            bail!("unknown: the node has not caught up, and may lack the block that has {id}")
        }
        other => other?,
    };
    checks::transaction(&status.genesis_hash, *id, &info)?;
    let transfer = &info.transfer;
    let mut rows = vec![
        ("id", transfer.id.to_string()),
        ("status", describe(info.status).into()),
        ("from", transfer.from.to_string()),
        ("to", transfer.to.to_string()),
        ("amount", zpu(transfer.amount)),
        ("fee", zpu(transfer.fee)),
        ("nonce", transfer.nonce.to_string()),
    ];
    if let Some(block) = &info.block {
        rows.extend([
            ("block", format!("{} ({})", block.height, block.hash)),
            ("time", date(block.timestamp_ms)),
            ("confirmations", depth(info.confirmations, info.is_final)),
            ("work since", format!("{} attempts", info.work_since)),
        ]);
    }
    Ok(Outcome::new(info, fields(rows)))
}

pub(crate) fn describe(status: TransactionStatus) -> &'static str {
    match status {
        TransactionStatus::Pending => "pending: it waits for a block",
        TransactionStatus::Queued => "queued: it waits for an earlier nonce, or for funds",
        TransactionStatus::Confirmed => "confirmed",
    }
}

pub(crate) fn block(client: &Client, id: &str) -> Result<Outcome> {
    let status = warn_if_behind(client)?;
    let block = client.block(id)?;
    let head = &block.summary;
    let is_asked_for = match id.parse::<Hash>() {
        Ok(hash) => hash == head.hash,
        Err(_) => id.parse() == Ok(head.height),
    };
    ensure!(is_asked_for, "the answer is of another block than {id}: do not trust this node");
    checks::block(&status.genesis_hash, &block)?;
    let confirmations = match head.confirmations {
        0 => "none: it is not on the best chain".into(),
        count => depth(count, head.is_final),
    };
    let reward = match (head.confirmations, block.fees) {
        (0, _) => "none".into(),
        (_, 0) => zpu(head.reward),
        (_, fees) => format!("{}, and {} in fees", zpu(head.reward), zpu(fees)),
    };
    let mut lines = fields([
        ("height", head.height.to_string()),
        ("hash", head.hash.to_string()),
        ("parent", head.parent.to_string()),
        ("time", date(head.timestamp_ms)),
        ("confirmations", confirmations),
        ("miner", head.miner.to_string()),
        ("reward", reward),
        ("difficulty", head.difficulty.to_string()),
        ("nonce", head.nonce.to_string()),
        ("state root", head.state_root.to_string()),
        ("transactions", head.transaction_count.to_string()),
    ]);
    let transfers = block.transactions.iter();
    lines.extend(table(
        transfers
            .map(|paid| [format!("  {}", paid.id), zpu(paid.amount), format!("to {}", paid.to)]),
    ));
    Ok(Outcome::new(block, lines))
}

/// The node's status, after a warning if it has not caught up or has not verified its snapshot.
pub(crate) fn warn_if_behind(client: &Client) -> Result<Status> {
    let status = client.status()?;
    if status.sync != SyncState::Synced {
        tracing::warn!("the node has not caught up: this is as of height {}", status.height);
    } else if !status.fully_verified {
        tracing::warn!(
            "the node has joined from a snapshot, and its balances are not verified yet"
        );
    }
    Ok(status)
}

fn depth(confirmations: u64, is_final: bool) -> String {
    if is_final { format!("{confirmations}, and final") } else { confirmations.to_string() }
}
