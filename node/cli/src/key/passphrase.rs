//! Passphrases, from the environment or the terminal.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use zeroize::Zeroizing;

const VARIABLE: &str = "ZPU_PASSPHRASE";

type Passphrase = Zeroizing<String>;

/// The passphrase of a key that exists.
pub(super) fn existing() -> Result<Passphrase> {
    from_environment()?.map_or_else(|| prompt("Passphrase: "), Ok)
}

/// The passphrase for a new key. At a terminal it is typed twice.
pub(super) fn new() -> Result<Passphrase> {
    let passphrase = match from_environment()? {
        Some(passphrase) => passphrase,
        None => {
            let first = prompt("Passphrase for the new key: ")?;
            ensure!(first == prompt("Once more: ")?, "the passphrases differ: no key was made");
            first
        }
    };
    ensure!(!passphrase.is_empty(), "the passphrase is empty: choose one, or pass --unencrypted");
    Ok(passphrase)
}

fn from_environment() -> Result<Option<Passphrase>> {
    match env::var(VARIABLE) {
        Ok(text) => Ok(Some(text.into())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{VARIABLE} is not UTF-8 text"),
    }
}

fn prompt(question: &str) -> Result<Passphrase> {
    let typed = rpassword::prompt_password(question).map(Passphrase::new);
    typed.with_context(|| {
        format!("cannot ask for the passphrase: use a terminal, or set {VARIABLE}")
    })
}
