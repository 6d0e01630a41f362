//! Asking the user yes or no.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result};

const MAX_ANSWER_SIZE: u64 = 256;

#[derive(PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    /// Anything else was typed.
    No,
    /// Stdin has ended, so nobody is there to ask.
    Missing,
}

/// Asks on stderr, and reads the answer from stdin.
pub(crate) fn ask(question: &str) -> Result<Answer> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut line = String::new();
    let mut input = io::stdin().lock().take(MAX_ANSWER_SIZE);
    input.read_line(&mut line).context("cannot read the answer")?;
    if line.is_empty() {
        return Ok(Answer::Missing);
    }
    Ok(match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Answer::Yes,
        _ => Answer::No,
    })
}
