//! `send`: plan a payment, ask, sign, submit and follow it.

use std::{
    io::{self, BufRead, Read, Write},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use zpu_api::{Client, ClientError, SyncState, TransactionInfo, TransactionStatus, Transfer};
use zpu_consensus::{Address, Hash, Transaction, amount::UNITS_PER_ZPU};

use crate::{
    args::SendArgs,
    key::Key,
    output::{Outcome, fields, printable, span, zpu},
    query::describe,
};

/// A higher fee is paid only if the user names it: `--yes` must not let a node pick any fee.
const MAX_ESTIMATED_FEE: u64 = UNITS_PER_ZPU;
const POLL: Duration = Duration::from_millis(250);

/// What is about to be signed, beyond the arguments.
struct Plan {
    genesis: Hash,
    fee: u64,
    nonce: u64,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    transfer: Transfer,
    status: TransactionStatus,
    /// Of its block.
    height: Option<u64>,
    confirmations: u64,
}

pub(crate) fn run(client: &Client, args: &SendArgs) -> Result<Outcome> {
    let key = match &args.key {
        Some(path) => Key::read(path)?,
        None => Key::dev(args.dev_account.context("give --key FILE or --dev-account N")?),
    };
    let Plan { genesis, fee, nonce } = plan(client, key.address(), args)?;
    if !args.yes {
        ask()?;
    }
    let transaction = key.unlock()?.transfer(&genesis, args.to, args.amount, fee, nonce);
    let id = transaction.id();
    let receipt = client.submit_transaction(&transaction).map_err(|error| match error {
        ClientError::Refused(_) => anyhow!(error).context("the node refused the payment"),
        _ => anyhow!(error).context(format!(
            "the payment may have arrived or not. Look for {id}, or repeat it safely with --nonce {nonce}"
        )),
    })?;
    let transfer = Transfer::new(id, &transaction);
    let mut report = Report { transfer, status: receipt.status, height: None, confirmations: 0 };
    tracing::info!("sent {id} ({})", describe(receipt.status));
    let failure = args.wait.then(|| follow(client, &transaction, args, &mut report).err());
    Ok(Outcome::new(report, vec![id.to_string()]).failing(failure.flatten()))
}

/// Checks that the payment can be made, and shows it on stderr.
fn plan(client: &Client, from: Address, args: &SendArgs) -> Result<Plan> {
    let (status, account) = (client.status()?, client.account(&from)?);
    if status.sync != SyncState::Synced {
        tracing::warn!("the node has not caught up: the balance and the nonce may be out of date");
    }
    let fee = args.fee.map_or_else(|| estimate_fee(client), Ok)?;
    let nonce = args.nonce.unwrap_or(account.next_nonce);
    ensure!(
        nonce >= account.nonce,
        "nonce {nonce} is used: the lowest free one is {}",
        account.nonce
    );
    // A replacement frees what the replaced payment reserved, and the node knows how much.
    let reserved = if args.nonce.is_none() { account.pending_out } else { 0 };
    let available = u128::from(account.balance).saturating_sub(reserved);
    let cost = u128::from(args.amount) + u128::from(fee);
    ensure!(
        cost <= available,
        "the payment costs {} with its fee, and {from} can spend {} on {} (insufficient_balance)",
        zpu(cost),
        zpu(available),
        status.chain
    );
    let replaces = if nonce < account.next_nonce { ", replacing a pooled payment" } else { "" };
    let lines = fields([
        ("chain", status.chain),
        ("from", from.to_string()),
        ("to", args.to.to_string()),
        ("amount", zpu(args.amount)),
        ("fee", zpu(fee)),
        ("nonce", format!("{nonce}{replaces}")),
        ("left after", zpu(available - cost)),
    ]);
    for line in lines {
        writeln!(io::stderr(), "{}", printable(&line))?;
    }
    Ok(Plan { genesis: status.genesis_hash, fee, nonce })
}

fn estimate_fee(client: &Client) -> Result<u64> {
    let fee = client.mempool()?.fee_estimate;
    ensure!(
        fee <= MAX_ESTIMATED_FEE,
        "the node suggests a fee of {}: choose one with --fee",
        zpu(fee)
    );
    Ok(fee)
}

fn ask() -> Result<()> {
    write!(io::stderr(), "Send it? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().lock().take(256).read_line(&mut answer).context("cannot read the answer")?;
    ensure!(
        !answer.is_empty(),
        "no answer, so nothing was sent: pass --yes to send without asking"
    );
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was sent");
    Ok(())
}

/// Keeps `report` up to date until the payment has enough confirmations.
fn follow(
    client: &Client,
    transaction: &Transaction,
    args: &SendArgs,
    report: &mut Report,
) -> Result<()> {
    let (id, start) = (transaction.id(), Instant::now());
    let mut said = describe(report.status).to_owned();
    while start.elapsed() < args.timeout {
        let news = match look_up(client, transaction) {
            Ok(Some(TransactionInfo { status, block, confirmations, .. })) => {
                let height = block.map(|block| block.height);
                (report.status, report.height, report.confirmations) =
                    (status, height, confirmations);
                height.map_or(describe(status).into(), |height| {
                    format!("confirmed in block {height}, {confirmations} deep")
                })
            }
            Ok(None) => {
                bail!("another payment with nonce {} was confirmed in its place", transaction.nonce)
            }
            Err(error) => format!("waiting: {error}"),
        };
        if news != said {
            tracing::info!("{}", printable(&news));
            said = news;
        }
        if report.confirmations >= args.confirmations {
            return Ok(());
        }
        thread::sleep(POLL);
    }
    bail!(
        "gave up after {}. The payment can still be mined, so do not repeat it: see `zpu-cli tx {id}`",
        span(args.timeout.as_secs_f64())
    )
}

/// `None` once another transaction has used the nonce. One that the node has lost is sent again.
fn look_up(
    client: &Client,
    transaction: &Transaction,
) -> Result<Option<TransactionInfo>, ClientError> {
    // In this order, so that a block between the two calls cannot make it look replaced.
    let nonce_is_used = client.account(&transaction.from)?.nonce > transaction.nonce;
    match client.transaction(&transaction.id()) {
        Err(error) if error.code() == Some("not_found") => {
            if nonce_is_used {
                return Ok(None);
            }
            client.transaction(&client.submit_transaction(transaction)?.id).map(Some)
        }
        other => other.map(Some),
    }
}
