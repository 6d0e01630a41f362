//! Showing a payment, and asking before it is made.

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, Terms, VerifiedTransaction};

use super::args::Manner;
use crate::{output::zpu, question::is_confirmed};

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
    let is_confirmed = is_confirmed(question)?
        .context("no answer, so nothing was sent: pass --yes to send without asking")?;
    ensure!(is_confirmed, "nothing was sent");
    Ok(())
}
