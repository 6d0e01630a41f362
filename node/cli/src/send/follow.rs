//! Following a payment until it is confirmed.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use serde::Serialize;
use zpu_api::{Client, ClientError, TransactionInfo, TransactionStatus, Transfer};
use zpu_consensus::Transaction;

use crate::{
    args::Manner,
    output::{printable, span},
    query::describe,
};

const POLL: Duration = Duration::from_millis(250);

#[derive(Serialize)]
pub(super) struct Report {
    #[serde(flatten)]
    pub(super) transfer: Transfer,
    pub(super) status: TransactionStatus,
    /// Of its block.
    pub(super) height: Option<u64>,
    pub(super) confirmations: u64,
}

impl Report {
    pub(super) fn new(transaction: &Transaction, status: TransactionStatus) -> Self {
        let transfer = Transfer::new(transaction.id(), transaction);
        Self { transfer, status, height: None, confirmations: 0 }
    }
}

/// Keeps `report` up to date until the payment has enough confirmations.
pub(super) fn follow(
    client: &Client,
    transaction: &Transaction,
    args: &Manner,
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
