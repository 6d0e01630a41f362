//! Asking the user yes or no.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result};

const MAX_ANSWER_SIZE: u64 = 256;

/// Asks on stderr, and says whether the answer on stdin is yes, unless stdin has ended.
pub(crate) fn is_confirmed(question: &str) -> Result<Option<bool>> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    let mut input = io::stdin().lock().take(MAX_ANSWER_SIZE);
    input.read_line(&mut answer).context("cannot read the answer")?;
    if answer.is_empty() {
        return Ok(None);
    }
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}
