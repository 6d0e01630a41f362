//! `send`: plan a payment, ask, sign, submit and follow it.

pub(crate) mod batch;
mod follow;
pub(crate) mod offline;
mod plan;
pub(crate) mod replace;

use std::{
    io::{self, BufRead, Read, Write},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use zpu_api::{Client, ClientError, TransactionReceipt};
use zpu_consensus::{SecretKey, Transaction};

use self::{
    follow::{Report, follow},
    plan::{Order, Plan},
};
use crate::{
    args::{Manner, SendArgs},
    key::Key,
    output::Outcome,
    query::describe,
};

/// Each try that fails means that another payment got in, so this many can be sent at once.
const MAX_TRIES: u64 = 256;

pub(crate) fn run(client: &Client, args: &SendArgs) -> Result<Outcome> {
    let (to, amount) = args.to.zip(args.amount).context("give --to and --amount")?;
    let order = Order { to, amount, fee: args.fee, nonce: args.nonce };
    pay(client, Key::of(&args.payer)?, &order, &args.manner)
}

fn pay(client: &Client, key: Key, order: &Order, manner: &Manner) -> Result<Outcome> {
    let plan = plan::show(client, key.address(), order)?;
    ask("Send it?", manner)?;
    let (transaction, receipt) = submit(client, &key.unlock()?, &plan, order)?;
    if transaction.nonce != plan.nonce {
        tracing::info!(
            "other payments came in between, so this one has nonce {}",
            transaction.nonce
        );
    }
    Ok(conclude(client, &transaction, &receipt, manner))
}

/// Reports a payment that the node has taken, after waiting for it if that is wanted.
fn conclude(
    client: &Client,
    transaction: &Transaction,
    receipt: &TransactionReceipt,
    manner: &Manner,
) -> Outcome {
    let (id, mut report) = (transaction.id(), Report::new(transaction, receipt.status));
    tracing::info!("sent {id} ({})", describe(receipt.status));
    let failure = manner.wait.then(|| follow(client, transaction, manner, &mut report).err());
    Outcome::new(report, vec![id.to_string()]).failing(failure.flatten())
}

/// Without `--nonce`, the node gives each nonce to one payment only, and the others try the next.
fn submit(
    client: &Client,
    key: &SecretKey,
    plan: &Plan,
    args: &Order,
) -> Result<(Transaction, TransactionReceipt)> {
    let next_nonce =
        || anyhow::Ok(client.account(&key.address()).context("nothing was sent")?.next_nonce);
    let mut nonce = args.nonce.map_or_else(next_nonce, Ok)?;
    let mut tries = 0;
    loop {
        let transaction = key.transfer(&plan.genesis, args.to, plan.amount, plan.fee, nonce);
        let submitted = match args.nonce {
            Some(_) => client.submit_transaction(&transaction),
            None => client.submit_new_transaction(&transaction),
        };
        let error = match submitted {
            Ok(receipt) => return Ok((transaction, receipt)),
            Err(error) => error,
        };
        tries += 1;
        if error.code() == Some("nonce_taken") && tries < MAX_TRIES {
            thread::sleep(Duration::from_millis(fastrand::u64(..=tries)));
            // If it is the same, no payment came in, and the same try would fail the same way.
            if std::mem::replace(&mut nonce, next_nonce()?) != nonce {
                continue;
            }
        }
        return Err(match error {
            ClientError::Refused(_) => anyhow!(error).context("the node refused the payment"),
            _ => anyhow!(error).context(format!(
                "the payment may have arrived or not. Look for {}, or repeat it safely with --nonce {nonce}",
                transaction.id()
            )),
        });
    }
}

fn ask(question: &str, manner: &Manner) -> Result<()> {
    if manner.yes {
        return Ok(());
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().lock().take(256).read_line(&mut answer).context("cannot read the answer")?;
    ensure!(
        !answer.is_empty(),
        "no answer, so nothing was sent: pass --yes to send without asking"
    );
    ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was sent");
    Ok(())
}
