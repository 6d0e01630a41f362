//! Key files: encrypted, or 64 hex digits.

mod passphrase;
mod sealed;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sealed::Sealed;
use serde_json::json;
use zeroize::Zeroizing;
use zpu_consensus::{Address, SecretKey};

use crate::{file, output::Outcome};

type Seed = Zeroizing<[u8; 32]>;

/// A key whose address is known, and whose secret may still need a passphrase.
pub(crate) struct Key(Form);

enum Form {
    Plain(SecretKey),
    Sealed(Sealed),
}

impl Key {
    pub(crate) fn dev(index: u32) -> Self {
        Self(Form::Plain(zpu_genesis::dev_key(index)))
    }

    pub(crate) fn read(path: &Path) -> Result<Self> {
        // The message leaves the argument out, as it may be a secret.
        ensure!(
            path.exists() || path.to_str().is_none_or(|text| parse_hex(text).is_err()),
            "that looks like a key, and not a file's name. Other users can see command lines: put it in a file"
        );
        let text = file::read(path, "key file")?;
        let context = || format!("{} is not a usable key file", path.display());
        if text.trim_start().starts_with('{') {
            return Ok(Self(Form::Sealed(Sealed::parse(&text).with_context(context)?)));
        }
        let seed = parse_hex(&text).with_context(context)?;
        if file::is_shared(path) {
            tracing::warn!("other users can read the key in {}: chmod 600 it", path.display());
        }
        Ok(Self(Form::Plain(SecretKey::from_bytes(&seed))))
    }

    pub(crate) fn address(&self) -> Address {
        match &self.0 {
            Form::Plain(key) => key.address(),
            Form::Sealed(sealed) => sealed.address,
        }
    }

    /// The secret, for which it may ask for the passphrase.
    pub(crate) fn unlock(self) -> Result<SecretKey> {
        match self.0 {
            Form::Plain(key) => Ok(key),
            Form::Sealed(sealed) => sealed.open(&passphrase::spellings(passphrase::existing()?)),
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

fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    let drawn = getrandom::fill(&mut *bytes);
    drawn.map_err(|error| anyhow::anyhow!("the system gives no random numbers: {error}"))?;
    Ok(bytes)
}

/// `key new`.
pub(crate) fn new(path: &Path, unencrypted: bool) -> Result<Outcome> {
    // Creating the file checks again; this check spares the prompt.
    ensure!(
        path.symlink_metadata().is_err(),
        "{} exists already, and is left as it is: choose another name",
        path.display()
    );
    let seed: Seed = random()?;
    let text = Zeroizing::new(match unencrypted {
        true => hex::encode(&seed[..]),
        false => serde_json::to_string_pretty(&Sealed::new(&seed, &passphrase::new()?)?)?,
    });
    file::create(path, &text)?;
    tracing::info!(
        "wrote {}. Back it up: nothing else can spend from this address",
        path.display()
    );
    Ok(describe(SecretKey::from_bytes(&seed).address(), !unencrypted))
}

/// `key show`.
pub(crate) fn show(path: &Path, check: bool) -> Result<Outcome> {
    let key = Key::read(path)?;
    let encrypted = matches!(key.0, Form::Sealed(_));
    Ok(describe(if check { key.unlock()?.address() } else { key.address() }, encrypted))
}

fn describe(address: Address, encrypted: bool) -> Outcome {
    Outcome::new(json!({ "address": address, "encrypted": encrypted }), vec![address.to_string()])
}
