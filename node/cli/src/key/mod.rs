//! The commands for key files and wallets: the prompts, the files and the printing around
//! `zpu_wallet::keys`.

pub(crate) mod address;
mod args;
mod open;
mod passphrase;
pub(crate) mod wallet;

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use zpu_wallet::keys::{KeyFile, Secret};

pub(crate) use self::{
    args::{ACCOUNTS, KeyArgs, KeyCommand, WalletCommand},
    open::Key,
};
use crate::{file, output::Outcome};

pub(crate) fn run(command: &KeyCommand) -> Result<Outcome> {
    match command {
        KeyCommand::New { file, unencrypted } => new(file, *unencrypted),
        KeyCommand::Show { file, check } => show(file, *check),
        KeyCommand::Passphrase { file } => change_passphrase(file),
    }
}

fn new(path: &Path, unencrypted: bool) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let key = if unencrypted {
        KeyFile::new_unencrypted()?
    } else {
        KeyFile::seal(&Secret::new_key()?, &passphrase::new(passphrase::VARIABLE)?)?
    };
    file::create(path, &key.to_text())?;
    tracing::info!(
        "wrote {}. Back it up: nothing else can spend from this address",
        path.display()
    );
    Ok(describe(&key, Ownership::Checked))
}

fn show(path: &Path, must_check: bool) -> Result<Outcome> {
    let key = open::read(path)?;
    if must_check {
        passphrase::open(&key)?;
        return Ok(describe(&key, Ownership::Checked));
    }
    let is_checked = passphrase::check_without_asking(&key)?;
    Ok(describe(&key, if is_checked { Ownership::Checked } else { Ownership::Stated }))
}

/// A key that had no passphrase gets one.
fn change_passphrase(path: &Path) -> Result<Outcome> {
    let secret = passphrase::open(&open::read(path)?)?;
    let key = KeyFile::seal(&secret, &passphrase::new(passphrase::NEW_VARIABLE)?)?;
    file::replace(path, &key.to_text())?;
    tracing::info!("changed the passphrase of {}. Copies of it keep the old one", path.display());
    Ok(describe(&key, Ownership::Checked))
}

/// How the address in a key file is known to be that of its key.
#[derive(PartialEq, Eq)]
enum Ownership {
    /// The key was opened, and gives that address.
    Checked,
    /// The file only says so.
    Stated,
}

fn describe(key: &KeyFile, ownership: Ownership) -> Outcome {
    let is_checked = ownership == Ownership::Checked;
    let address = key.address();
    let result =
        json!({ "address": address, "encrypted": key.is_encrypted(), "checked": is_checked });
    Outcome::new(result, vec![address.to_string()])
}
