//! Passphrases, from the environment or the terminal.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use zeroize::Zeroizing;
use zpu_wallet::keys::{KeyFile, Secret};

pub(super) const VARIABLE: &str = "ZPU_PASSPHRASE";
/// For the passphrase that takes the place of that one.
pub(super) const NEW_VARIABLE: &str = "ZPU_NEW_PASSPHRASE";

type Passphrase = Zeroizing<String>;

/// Opens a file, and asks for its passphrase if need be.
pub(super) fn open(file: &KeyFile) -> Result<Secret> {
    if !file.is_encrypted() {
        return Ok(file.open("")?);
    }
    let passphrase = match from_environment(VARIABLE)? {
        Some(passphrase) => passphrase,
        None => prompt("Passphrase: ", VARIABLE)?,
    };
    Ok(file.open(&passphrase)?)
}

/// Proves that a file can spend from its address, if that takes no prompt. Says whether it did.
pub(super) fn check_without_asking(file: &KeyFile) -> Result<bool> {
    if !file.is_encrypted() {
        return Ok(true);
    }
    let Some(passphrase) = from_environment(VARIABLE)? else { return Ok(false) };
    if let Err(error) = file.open(&passphrase) {
        bail!("{error}. If {VARIABLE} is another key's, unset it");
    }
    Ok(true)
}

/// A new passphrase, from this variable. At a terminal it is typed twice.
pub(super) fn new(variable: &str) -> Result<Passphrase> {
    if let Some(passphrase) = from_environment(variable)? {
        return Ok(passphrase);
    }
    let first = prompt("New passphrase: ", variable)?;
    let second = prompt("Once more: ", variable)?;
    ensure!(first == second, "the passphrases differ: nothing was written");
    Ok(first)
}

fn from_environment(variable: &str) -> Result<Option<Passphrase>> {
    match env::var(variable) {
        Ok(text) if text.is_empty() => Ok(None),
        Ok(text) => Ok(Some(text.into())),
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
