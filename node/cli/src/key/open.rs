//! Reads key files, and unlocks the key that pays.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, SecretKey};
use zpu_wallet::keys::KeyFile;

use super::{args::KeyArgs, passphrase};
use crate::file;

pub(super) fn read(path: &Path) -> Result<KeyFile> {
    let key = KeyFile::read(path)?;
    if !key.is_encrypted() && file::is_shared(path) {
        tracing::warn!("other users can read the key in {}: chmod 600 it", path.display());
    }
    Ok(key)
}

/// A key whose address is known, and whose secret may still need a passphrase.
pub(crate) struct Key(Form);

enum Form {
    Open(SecretKey),
    /// The file's only key, or account 0 of a wallet. The file shows its address without a passphrase.
    FirstOf(KeyFile),
}

impl Key {
    pub(crate) fn of(args: &KeyArgs) -> Result<Self> {
        let Some(path) = &args.key else {
            let index = args.dev_account.context("give --key FILE or --dev-account N")?;
            return Ok(Self(Form::Open(zpu_genesis::dev_key(index))));
        };
        let file = read(path)?;
        let account = args.account.unwrap_or(0);
        if account == 0 {
            return Ok(Self(Form::FirstOf(file)));
        }
        ensure!(file.is_wallet(), "--account needs a wallet, and {} is a key file", path.display());
        Ok(Self(Form::Open(passphrase::open(&file)?.key(account))))
    }

    pub(crate) fn address(&self) -> Address {
        match &self.0 {
            Form::Open(key) => key.address(),
            Form::FirstOf(file) => file.address(),
        }
    }

    /// The secret, for which it may ask for the passphrase.
    pub(crate) fn unlock(self) -> Result<SecretKey> {
        match self.0 {
            Form::Open(key) => Ok(key),
            Form::FirstOf(file) => Ok(passphrase::open(&file)?.key(0)),
        }
    }
}
