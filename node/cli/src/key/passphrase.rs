//! Passphrases, from the environment or the terminal.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

const VARIABLE: &str = "ZPU_PASSPHRASE";

type Passphrase = Zeroizing<String>;

/// The passphrase of a key that exists.
pub(super) fn existing() -> Result<Passphrase> {
    from_environment()?.map_or_else(|| prompt("Passphrase: "), Ok)
}

/// The ways in which a key may have been sealed with this passphrase: composed, as new keys are, or
/// just as it was typed, as release 0.1.0 did. Keyboards give an accent as one code point or as two.
pub(super) fn spellings(typed: Passphrase) -> Vec<Passphrase> {
    let mut all = vec![composed(&typed)];
    for spelling in [Passphrase::new(typed.nfd().collect()), typed] {
        if !all.contains(&spelling) {
            all.push(spelling);
        }
    }
    all
}

fn composed(passphrase: &str) -> Passphrase {
    Passphrase::new(passphrase.nfc().collect())
}

/// The passphrase for a new key. At a terminal it is typed twice.
pub(super) fn new() -> Result<Passphrase> {
    let passphrase = match from_environment()? {
        Some(passphrase) => passphrase,
        None => {
            let first = prompt("Passphrase for the new key: ")?;
            ensure!(
                composed(&first) == composed(&prompt("Once more: ")?),
                "the passphrases differ: no key was made"
            );
            first
        }
    };
    ensure!(!passphrase.is_empty(), "the passphrase is empty: choose one, or pass --unencrypted");
    Ok(composed(&passphrase))
}

fn from_environment() -> Result<Option<Passphrase>> {
    match env::var(VARIABLE) {
        Ok(text) => Ok((!text.is_empty()).then(|| text.into())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{VARIABLE} is not UTF-8 text"),
    }
}

fn prompt(question: &str) -> Result<Passphrase> {
    let typed = rpassword::prompt_password(question).map(Passphrase::new);
    typed.with_context(|| {
        let now = if env::var_os(VARIABLE).is_some() { ", whose passphrase is empty" } else { "" };
        format!("cannot ask for the passphrase: use a terminal, or set {VARIABLE}{now}")
    })
}
