//! What a payment will cost and leave, as the node sees it now.

use anyhow::{Result, ensure};
use zpu_api::{Client, SyncState, Transfer};
use zpu_consensus::{Address, Hash, amount::UNITS_PER_ZPU};

use crate::{
    args::Amount,
    output::{self, zpu},
    query::patiently,
};

/// A higher fee is paid only if the user names it: `--yes` must not let a node pick any fee.
const MAX_ESTIMATED_FEE: u64 = UNITS_PER_ZPU;
/// A fee of more than this many times the estimate is probably a slip.
const GENEROUS_FACTOR: u64 = 10;
const PAGE: usize = 500;

/// A payment as the user has asked for it.
pub(super) struct Order {
    pub(super) to: Address,
    pub(super) amount: Amount,
    pub(super) fee: Option<u64>,
    pub(super) nonce: Option<u64>,
}

/// What is about to be signed, beyond the order.
pub(super) struct Plan {
    pub(super) genesis: Hash,
    pub(super) amount: u64,
    pub(super) fee: u64,
    pub(super) nonce: u64,
}

/// Checks that the payment can be made, and shows it on stderr.
pub(super) fn show(client: &Client, from: Address, args: &Order) -> Result<Plan> {
    let (status, account) = (client.status()?, client.account(&from)?);
    if status.sync != SyncState::Synced {
        tracing::warn!("the node has not caught up: the balance and the nonce may be out of date");
    }
    let fee = choose_fee(client, args.fee)?;
    let nonce = args.nonce.unwrap_or(account.next_nonce);
    ensure!(
        nonce >= account.nonce,
        "nonce {nonce} is used: the lowest free one is {}",
        account.nonce
    );

    let pooled = if args.nonce.is_some() { pooled_from(client, from)? } else { Vec::new() };
    let cost_of = |payment: &Transfer| u128::from(payment.amount) + u128::from(payment.fee);
    let replaced = pooled.iter().find(|payment| payment.nonce == nonce);
    let later: u128 = pooled.iter().filter(|payment| payment.nonce > nonce).map(cost_of).sum();
    let earlier = account.pending_out.saturating_sub(later + replaced.map_or(0, cost_of));
    let available = u128::from(account.balance).saturating_sub(earlier);
    let amount = match args.amount {
        Amount::Units(amount) => amount,
        // If nothing is left, the check below says so.
        Amount::All => (available.saturating_sub(later + u128::from(fee)) as u64).max(1),
    };
    let cost = u128::from(amount) + u128::from(fee);
    ensure!(
        cost <= available,
        "the payment costs {} with its fee, and {from} can spend {} on {} (insufficient_balance)",
        zpu(cost),
        zpu(available),
        status.chain
    );
    let mut rows = vec![
        ("chain", status.chain),
        ("from", from.to_string()),
        ("to", args.to.to_string()),
        ("amount", zpu(amount)),
        ("fee", zpu(fee)),
        ("nonce", nonce.to_string()),
    ];
    rows.extend(replaced.map(|old| {
        ("replacing", format!("{}, which pays {} to {}", old.id, zpu(old.amount), old.to))
    }));
    rows.push(match (available - cost).checked_sub(later) {
        Some(left) => ("left after", zpu(left)),
        None => (
            "left after",
            format!(
                "{}: too little for the later pooled payments, which it displaces",
                zpu(available - cost)
            ),
        ),
    });
    output::show(rows)?;
    Ok(Plan { genesis: status.genesis_hash, amount, fee, nonce })
}

pub(super) fn choose_fee(client: &Client, given: Option<u64>) -> Result<u64> {
    let estimate = client.mempool_page(None, 0, 1)?.pool.fee_estimate;
    let Some(fee) = given else {
        ensure!(
            estimate <= MAX_ESTIMATED_FEE,
            "the node suggests a fee of {}: choose one with --fee",
            zpu(estimate)
        );
        return Ok(estimate);
    };
    if fee / GENEROUS_FACTOR > estimate {
        tracing::warn!(
            "the fee of {} is far above the {} that the next block needs",
            zpu(fee),
            zpu(estimate)
        );
    }
    Ok(fee)
}

pub(super) fn pooled_from(client: &Client, from: Address) -> Result<Vec<Transfer>> {
    let (mut own, mut offset) = (Vec::new(), 0);
    loop {
        let page = patiently(|| client.mempool_page(Some(&from), offset, PAGE))?;
        let listed = page.pool.transactions.into_iter().map(|pooled| pooled.transfer);
        own.extend(listed.filter(|payment| payment.from == from));
        offset += PAGE;
        if offset >= page.matching.min(page.pool.capacity) {
            return Ok(own);
        }
    }
}
