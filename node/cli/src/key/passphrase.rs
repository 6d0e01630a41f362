//! Passphrases, from the environment or the terminal.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

pub(super) const VARIABLE: &str = "ZPU_PASSPHRASE";
/// For the passphrase that takes the place of that one.
pub(super) const NEW_VARIABLE: &str = "ZPU_NEW_PASSPHRASE";

type Passphrase = Zeroizing<String>;

/// The passphrase of a key that exists.
pub(super) fn existing() -> Result<Passphrase> {
    from_environment(VARIABLE)?.map_or_else(|| prompt("Passphrase: ", VARIABLE), Ok)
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

/// A new passphrase, from this variable. At a terminal it is typed twice.
pub(super) fn new(variable: &str) -> Result<Passphrase> {
    let passphrase = match from_environment(variable)? {
        Some(passphrase) => passphrase,
        None => {
            let first = prompt("New passphrase: ", variable)?;
            ensure!(
                composed(&first) == composed(&prompt("Once more: ", variable)?),
                "the passphrases differ: nothing was written"
            );
            first
        }
    };
    ensure!(
        !passphrase.is_empty(),
        "the passphrase is empty: choose one. Only `key new --unencrypted` does without"
    );
    Ok(composed(&passphrase))
}

fn from_environment(variable: &str) -> Result<Option<Passphrase>> {
    match env::var(variable) {
        Ok(text) => Ok((!text.is_empty()).then(|| text.into())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{variable} is not UTF-8 text"),
    }
}

fn prompt(question: &str, variable: &str) -> Result<Passphrase> {
    let typed = rpassword::prompt_password(question).map(Passphrase::new);
    typed.with_context(|| {
        let now = if env::var_os(variable).is_some() { ", whose passphrase is empty" } else { "" };
        format!("cannot ask for the passphrase: use a terminal, or set {variable}{now}")
    })
}
