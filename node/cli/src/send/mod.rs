//! `send`: plan a payment, ask, sign, submit and follow it.

mod follow;
mod plan;

use std::{
    io::{self, BufRead, Read, Write},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use zpu_api::{Client, ClientError, TransactionReceipt, Transfer};
use zpu_consensus::{SecretKey, Transaction};

use self::{
    follow::{Report, follow},
    plan::Plan,
};
use crate::{args::SendArgs, key::Key, output::Outcome, query::describe};

/// Each try that fails means that another payment got in, so this many can be sent at once.
const MAX_TRIES: u64 = 256;

pub(crate) fn run(client: &Client, args: &SendArgs) -> Result<Outcome> {
    let key = match &args.key {
        Some(path) => Key::read(path)?,
        None => Key::dev(args.dev_account.context("give --key FILE or --dev-account N")?),
    };
    let plan = plan::show(client, key.address(), args)?;
    if !args.yes {
        ask()?;
    }
    let (transaction, receipt) = submit(client, &key.unlock()?, &plan, args)?;
    let id = transaction.id();
    let transfer = Transfer::new(id, &transaction);
    let mut report = Report { transfer, status: receipt.status, height: None, confirmations: 0 };
    if transaction.nonce != plan.nonce {
        tracing::info!(
            "other payments came in between, so this one has nonce {}",
            transaction.nonce
        );
    }
    tracing::info!("sent {id} ({})", describe(receipt.status));
    let failure = args.wait.then(|| follow(client, &transaction, args, &mut report).err());
    Ok(Outcome::new(report, vec![id.to_string()]).failing(failure.flatten()))
}

/// Without `--nonce`, the node gives each nonce to one payment only, and the others try the next.
fn submit(
    client: &Client,
    key: &SecretKey,
    plan: &Plan,
    args: &SendArgs,
) -> Result<(Transaction, TransactionReceipt)> {
    let next_nonce =
        || anyhow::Ok(client.account(&key.address()).context("nothing was sent")?.next_nonce);
    let mut nonce = args.nonce.map_or_else(next_nonce, Ok)?;
    let mut tries = 0;
    loop {
        let transaction = key.transfer(&plan.genesis, args.to, args.amount, plan.fee, nonce);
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
