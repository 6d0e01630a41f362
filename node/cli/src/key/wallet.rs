//! `wallet new`, `restore` and `show`.

use std::{
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use bip39::{Language, Mnemonic};
use serde_json::json;
use zeroize::Zeroizing;

use super::{
    KeyFile, passphrase,
    sealed::Sealed,
    secret::{Secret, random},
};
use crate::{
    file,
    output::{Outcome, table},
};

const SUGGESTIONS: usize = 3;

pub(crate) fn new(path: &Path) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let words = Mnemonic::from_entropy(&*random::<32>()?)?;
    let address = save(path, &words)?;
    tracing::info!(
        "wrote {}. Copy the words onto paper: they restore it without the passphrase, for anyone who has them",
        path.display()
    );
    let lines = [grid(&words), vec![String::new(), address.clone()]].concat();
    Ok(Outcome::new(json!({ "address": address, "words": words.to_string() }), lines))
}

pub(crate) fn restore(path: &Path) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let typed = if io::stdin().is_terminal() { prompt()? } else { file::read_stdin()? };
    let address = save(path, &parse(&typed)?)?;
    tracing::info!("wrote {}", path.display());
    Ok(Outcome::new(json!({ "address": address }), vec![address]))
}

pub(crate) fn show(path: &Path, accounts: u32, with_words: bool) -> Result<Outcome> {
    let file = KeyFile::read(path)?;
    ensure!(
        file.is_wallet(),
        "{} is a key file, and no wallet: `key show` reads it",
        path.display()
    );
    let (mut addresses, mut words) = (vec![file.first_address()], None);
    if accounts > 1 || with_words {
        let secret = file.open()?;
        addresses = (0..accounts).map(secret.accounts()).map(|key| key.address()).collect();
        if let (Secret::Words(opened), true) = (secret, with_words) {
            words = Some(opened);
        }
    }
    let rows =
        addresses.iter().enumerate().map(|(it, address)| [it.to_string(), address.to_string()]);
    let mut result = json!({ "addresses": addresses });
    let mut lines = table(rows);
    if let Some(words) = words {
        result["words"] = words.to_string().into();
        lines = [grid(&words), vec![String::new()], lines].concat();
    }
    Ok(Outcome::new(result, lines))
}

/// Gives the first address.
fn save(path: &Path, words: &Mnemonic) -> Result<String> {
    let sealed =
        Sealed::new(&Secret::Words(words.clone()), &passphrase::new(passphrase::VARIABLE)?)?;
    file::create(path, &sealed.to_text()?)?;
    Ok(sealed.address.to_string())
}

/// Numbered along each row, so that it can be pasted back.
fn grid(words: &Mnemonic) -> Vec<String> {
    let cells: Vec<_> =
        words.words().zip(1..).map(|(word, it)| format!("{it:>2}. {word:<8}")).collect();
    cells.chunks(4).map(|row| row.join("  ").trim_end().into()).collect()
}

fn split(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty())
}

fn prompt() -> Result<Zeroizing<String>> {
    let mut typed = Zeroizing::new(String::with_capacity(4096));
    while let count @ ..24 = split(&typed).count() {
        let question = format!("Words from number {}, unseen (none to end): ", count + 1);
        let line = Zeroizing::new(
            rpassword::prompt_password(question).context("cannot ask for the words")?,
        );
        if line.trim().is_empty() {
            break;
        }
        typed.extend([&line, " "]);
    }
    Ok(typed)
}

/// Takes any case, spacing and numbering. Its errors quote only what is no word of the list.
fn parse(text: &str) -> Result<Mnemonic> {
    let lower = Zeroizing::new(text.to_lowercase());
    let words: Vec<_> = split(&lower).collect();
    let count = words.len();
    ensure!(
        (12..=24).contains(&count) && count.is_multiple_of(3),
        "expected the wallet's 24 words and nothing else, and there are {count}"
    );
    let unknown =
        words.iter().zip(1..).filter(|(word, _)| Language::English.find_word(word).is_none());
    let complaints: Vec<_> = unknown
        .map(|(word, number)| {
            format!(
                "word {number}, \"{word:.20}\", is not in the list; the nearest are {}",
                nearest(word)
            )
        })
        .collect();
    if !complaints.is_empty() {
        bail!(complaints.join("\n"));
    }
    Mnemonic::parse_normalized(&Zeroizing::new(words.join(" "))).ok().context(
        "every word is in the list, but their checksum fails: one is wrong, or two are swapped",
    )
}

/// No two words of the list share their first four letters, so a match there comes first.
fn nearest(typed: &str) -> String {
    let typed = &typed[..typed.floor_char_boundary(20)];
    let mut list = Language::English.word_list().to_vec();
    list.sort_by_cached_key(|word| {
        let is_start = typed.get(..4).is_some_and(|start| word.starts_with(start));
        (!is_start, strsim::damerau_levenshtein(typed, word))
    });
    list[..SUGGESTIONS].join(", ")
}
