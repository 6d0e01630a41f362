//! `wallet new`, `restore` and `show`.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zeroize::Zeroizing;
use zpu_consensus::Address;
use zpu_wallet::keys::{KeyFile, Secret, words};

use super::{args::WalletCommand, open, passphrase};
use crate::{
    file,
    output::{Outcome, table},
};

const WORDS_IN_A_ROW: usize = 4;

pub(crate) fn run(command: &WalletCommand) -> Result<Outcome> {
    match command {
        WalletCommand::New { file } => new(file),
        WalletCommand::Restore { file, word_count, address } => {
            restore(file, *word_count, *address)
        }
        WalletCommand::Show { file, accounts, words } => show(file, *accounts, *words),
    }
}

fn new(path: &Path) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let wallet = Secret::new_wallet()?;
    save(path, &wallet)?;
    tracing::info!(
        "wrote {}. Copy the words onto paper, with their numbers and the address. They restore it \
         without the passphrase, for anyone who has them",
        path.display()
    );
    let address = wallet.address();
    let words = wallet.words().unwrap_or_default();
    let lines = [grid(&words), vec![String::new(), address.to_string()]].concat();
    Ok(Outcome::new(json!({ "address": address, "words": words.join(" ") }), lines))
}

fn restore(path: &Path, count: usize, expected: Option<Address>) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let typed = if io::stdin().is_terminal() { prompt(count)? } else { file::read_stdin()? };
    let wallet = words::restore(&typed, count, expected)?;
    save(path, &wallet)?;
    tracing::info!("wrote {}", path.display());
    let address = wallet.address();
    Ok(Outcome::new(json!({ "address": address }), vec![address.to_string()]))
}

fn show(path: &Path, accounts: u32, with_words: bool) -> Result<Outcome> {
    let file = open::read(path)?;
    ensure!(
        file.is_wallet(),
        "{} is a key file, and no wallet: `key show` reads it",
        path.display()
    );
    let mut addresses = vec![file.address()];
    let mut words = None;
    if accounts > 1 || with_words {
        let wallet = passphrase::open(&file)?;
        addresses = (0..accounts).map(|account| wallet.key(account).address()).collect();
        words = wallet.words().filter(|_| with_words);
    } else {
        passphrase::check_without_asking(&file)?;
    }
    let row = |(account, address): (usize, &Address)| [account.to_string(), address.to_string()];
    let mut lines = table(addresses.iter().enumerate().map(row));
    let mut result = json!({ "addresses": addresses });
    if let Some(words) = words {
        result["words"] = words.join(" ").into();
        lines = [grid(&words), vec![String::new()], lines].concat();
    }
    Ok(Outcome::new(result, lines))
}

fn save(path: &Path, wallet: &Secret) -> Result<()> {
    let sealed = KeyFile::seal(wallet, &passphrase::new(passphrase::VARIABLE)?)?;
    file::create(path, &sealed.to_text())
}

/// Numbered along each row.
fn grid(words: &[&str]) -> Vec<String> {
    let cell = |(word, number): (&&str, usize)| format!("{number:>2}. {word:<8}");
    let cells: Vec<_> = words.iter().zip(1..).map(cell).collect();
    cells.chunks(WORDS_IN_A_ROW).map(|row| row.join("  ").trim_end().into()).collect()
}

/// The lines are kept apart, as their shape may show columns.
fn prompt(count: usize) -> Result<Zeroizing<String>> {
    let mut typed = Zeroizing::new(String::with_capacity(4096));
    while words::count(&typed) < count {
        let next = words::count(&typed) + 1;
        let question = format!("Words from number {next}, unseen (none to end): ");
        let line = rpassword::prompt_password(question).context("cannot ask for the words")?;
        let line = Zeroizing::new(line);
        if line.trim().is_empty() {
            break;
        }
        typed.push_str(&line);
        typed.push('\n');
    }
    Ok(typed)
}
