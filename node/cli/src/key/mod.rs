//! Key files, encrypted or of 64 hex digits, and wallets.

mod passphrase;
mod sealed;
mod secret;
pub(crate) mod wallet;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use zeroize::Zeroizing;
use zpu_consensus::{Address, SecretKey};

use self::{
    sealed::Sealed,
    secret::{Secret, Seed, random},
};
use crate::{args::Payer, file, output::Outcome};

enum KeyFile {
    Plain(Seed),
    Sealed(Sealed),
}

impl KeyFile {
    fn read(path: &Path) -> Result<Self> {
        // The message leaves the argument out, as it may be a secret.
        let is_secret =
            |text: &str| parse_hex(text).is_ok() || text.split_whitespace().count() >= 12;
        ensure!(
            path.exists() || !path.to_str().is_some_and(is_secret),
            "that looks like a key, and not a file's name. Other users can see command lines: put it in a file"
        );
        let text = file::read(path, "key file")?;
        let context = || format!("{} is not a usable key file", path.display());
        if text.trim_start().starts_with('{') {
            return Ok(Self::Sealed(Sealed::parse(&text).with_context(context)?));
        }
        let seed = parse_hex(&text).with_context(context)?;
        if file::is_shared(path) {
            tracing::warn!("other users can read the key in {}: chmod 600 it", path.display());
        }
        Ok(Self::Plain(seed))
    }

    fn is_wallet(&self) -> bool {
        matches!(self, Self::Sealed(sealed) if sealed.is_wallet())
    }

    fn first_address(&self) -> Address {
        match self {
            Self::Plain(seed) => SecretKey::from_bytes(seed).address(),
            Self::Sealed(sealed) => sealed.address,
        }
    }

    /// It may ask for the passphrase.
    fn open(self) -> Result<Secret> {
        match self {
            Self::Plain(seed) => Ok(Secret::Key(seed)),
            Self::Sealed(sealed) => sealed.open(&passphrase::spellings(passphrase::existing()?)),
        }
    }
}

/// A key whose address is known, and whose secret may still need a passphrase.
pub(crate) struct Key(Form);

enum Form {
    Open(SecretKey),
    FirstOf(KeyFile),
}

impl Key {
    pub(crate) fn of(payer: &Payer) -> Result<Self> {
        let Some(path) = &payer.key else {
            let index = payer.dev_account.context("give --key FILE or --dev-account N")?;
            return Ok(Self(Form::Open(zpu_genesis::dev_key(index))));
        };
        let file = KeyFile::read(path)?;
        let Some(account @ 1..) = payer.account else { return Ok(Self(Form::FirstOf(file))) };
        ensure!(file.is_wallet(), "--account needs a wallet, and {} is a key file", path.display());
        Ok(Self(Form::Open(file.open()?.accounts()(account))))
    }

    pub(crate) fn address(&self) -> Address {
        match &self.0 {
            Form::Open(key) => key.address(),
            Form::FirstOf(file) => file.first_address(),
        }
    }

    /// The secret, for which it may ask for the passphrase.
    pub(crate) fn unlock(self) -> Result<SecretKey> {
        match self.0 {
            Form::Open(key) => Ok(key),
            Form::FirstOf(file) => Ok(file.open()?.accounts()(0)),
        }
    }
}

/// Its errors never quote the text.
fn parse_hex(text: &str) -> Result<Seed> {
    let text = text.trim();
    ensure!(!text.is_empty(), "it is empty");
    ensure!(text.parse::<Address>().is_err(), "it holds an address, and not that address's key");
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    if let Some(place) = digits.chars().position(|digit| !digit.is_ascii_hexdigit()) {
        let place = place + 1 + text.len() - digits.len();
        bail!("expected 64 hex digits and nothing else, and character {place} is not one");
    }
    let mut seed = Seed::default();
    let decoded = hex::decode_to_slice(digits, &mut *seed);
    ensure!(decoded.is_ok(), "expected 64 hex digits, and it has {}", digits.len());
    Ok(seed)
}

/// `key new`.
pub(crate) fn new(path: &Path, unencrypted: bool) -> Result<Outcome> {
    file::ensure_absent(path)?;
    let secret = Secret::Key(random()?);
    let text = Zeroizing::new(match unencrypted {
        true => hex::encode(&secret.to_bytes()[..]),
        false => Sealed::new(&secret, &passphrase::new(passphrase::VARIABLE)?)?.to_text()?,
    });
    file::create(path, &text)?;
    tracing::info!(
        "wrote {}. Back it up: nothing else can spend from this address",
        path.display()
    );
    Ok(describe(secret.first_address(), !unencrypted))
}

/// `key show`.
pub(crate) fn show(path: &Path, check: bool) -> Result<Outcome> {
    let file = KeyFile::read(path)?;
    let encrypted = matches!(file, KeyFile::Sealed(_));
    Ok(describe(if check { file.open()?.first_address() } else { file.first_address() }, encrypted))
}

/// `key passphrase`. A key that had none gets one.
pub(crate) fn change_passphrase(path: &Path) -> Result<Outcome> {
    let secret = KeyFile::read(path)?.open()?;
    let sealed = Sealed::new(&secret, &passphrase::new(passphrase::NEW_VARIABLE)?)?;
    file::replace(path, &sealed.to_text()?)?;
    tracing::info!("changed the passphrase of {}. Copies of it keep the old one", path.display());
    Ok(describe(sealed.address, true))
}

fn describe(address: Address, encrypted: bool) -> Outcome {
    Outcome::new(json!({ "address": address, "encrypted": encrypted }), vec![address.to_string()])
}
