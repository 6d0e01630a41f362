//! Showing a payment, and asking before it is made.

use anyhow::{Result, bail};
use zpu_consensus::{Address, Terms, VerifiedTransaction};

use super::args::PayOptions;
use crate::{
    output::zpu,
    question::{self, Answer},
};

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

/// Fails unless the user agrees, or has passed `--yes`.
pub(super) fn ask(question: &str, options: &PayOptions) -> Result<()> {
    if options.yes {
        return Ok(());
    }
    match question::ask(question)? {
        Answer::Yes => Ok(()),
        Answer::No => bail!("nothing was sent"),
        Answer::Missing => {
            bail!("no answer, so nothing was sent: pass --yes to send without asking")
        }
    }
}
