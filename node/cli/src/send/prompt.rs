//! Showing a payment, and asking before it is made.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, Terms, VerifiedTransaction};

use super::args::Manner;
use crate::output::zpu;

/// The names and values that show a payment.
pub(super) fn describe(chain: &str, from: Address, terms: Terms) -> Vec<(&'static str, String)> {
    vec![
        ("chain", chain.into()),
        ("from", from.to_string()),
        ("to", terms.to.to_string()),
        ("amount", zpu(terms.amount)),
        ("fee", zpu(terms.fee)),
        ("nonce", terms.nonce.to_string()),
    ]
}

/// Another payment, in a few words.
pub(super) fn name(payment: &VerifiedTransaction) -> String {
    format!("{}, which pays {} to {}", payment.id(), zpu(payment.amount), payment.to)
}

pub(super) fn ask(question: &str, manner: &Manner) -> Result<()> {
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
