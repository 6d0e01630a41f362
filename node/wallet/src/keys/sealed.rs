//! Encrypted key files and wallets: Argon2id makes a key from the passphrase, and XChaCha20-Poly1305
//! seals the secret with it.
//!
//! Every later release must open these files. To change the format, add a version.

use argon2::{Algorithm, Argon2, Params, Version};
use bip39::Mnemonic;
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;
use zpu_consensus::Address;

use super::{
    error::KeyError,
    secret::{Secret, Seed, random},
};

const KEY: &str = "zpu-key";
const WALLET: &str = "zpu-wallet";
const VERSION: u32 = 1;
/// RFC 9106's choice for machines without memory to spare.
const COST: Cost = Cost { memory_kib: 64 << 10, passes: 3, lanes: 4 };
/// A damaged file must not take all memory, or hours.
const MAX_COST: Cost = Cost { memory_kib: 2 << 20, passes: 64, lanes: 64 };
const TAG_SIZE: usize = 16;
const KEY_SIZES: &[usize] = &[32];
/// The entropy of 12 to 24 words.
const WALLET_SIZES: &[usize] = &[16, 20, 24, 28, 32];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sealed {
    format: String,
    version: u32,
    /// That of account 0. It is readable without the passphrase, and authenticated with it.
    address: Address,
    argon2id: Cost,
    #[serde(with = "hex")]
    salt: [u8; 16],
    #[serde(with = "hex")]
    nonce: [u8; 24],
    /// A key's ed25519 seed or a wallet's BIP-39 entropy, then the tag.
    #[serde(with = "hex")]
    ciphertext: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cost {
    memory_kib: u32,
    passes: u32,
    lanes: u32,
}

/// What every version has.
#[derive(Deserialize)]
struct Label {
    format: String,
    version: u32,
}

impl Sealed {
    pub(super) fn new(secret: &Secret, passphrase: &str) -> Result<Self, KeyError> {
        if passphrase.is_empty() {
            return Err(KeyError::EmptyPassphrase);
        }
        let mut sealed = Self {
            format: if secret.words().is_some() { WALLET } else { KEY }.into(),
            version: VERSION,
            address: secret.address(),
            argon2id: COST,
            salt: *random()?,
            nonce: *random()?,
            ciphertext: Vec::new(),
        };
        let composed: Zeroizing<String> = Zeroizing::new(passphrase.nfc().collect());
        let bytes = secret.to_bytes();
        let payload = Payload { msg: &bytes, aad: &sealed.address.0 };
        let encrypted = sealed.cipher(&composed)?.encrypt(&sealed.nonce.into(), payload);
        sealed.ciphertext = encrypted.expect("the cipher refuses only messages of many gigabytes");
        Ok(sealed)
    }

    /// It refuses all damage that shows without the passphrase.
    pub(super) fn parse(text: &str) -> Result<Self, KeyError> {
        let malformed = |error: serde_json::Error| KeyError::Malformed(error.to_string());
        let Label { format, version } = serde_json::from_str(text).map_err(malformed)?;
        if format != KEY && format != WALLET {
            let cause = format!("its format is {format:?}, and not {KEY:?} or {WALLET:?}");
            return Err(KeyError::Malformed(cause));
        }
        if version != VERSION {
            return Err(KeyError::Malformed(format!(
                "it has version {version}, and this program knows only version {VERSION}: upgrade it"
            )));
        }
        let sealed: Self = serde_json::from_str(text).map_err(malformed)?;
        sealed.argon2id.params()?;
        let sizes = if sealed.is_wallet() { WALLET_SIZES } else { KEY_SIZES };
        if !sizes.iter().any(|size| size + TAG_SIZE == sealed.ciphertext.len()) {
            let cause = "its ciphertext has the wrong length: the file is damaged, or was altered";
            return Err(KeyError::Malformed(cause.into()));
        }
        Ok(sealed)
    }

    pub(super) fn is_wallet(&self) -> bool {
        self.format == WALLET
    }

    pub(super) fn address(&self) -> Address {
        self.address
    }

    pub(super) fn to_text(&self) -> String {
        serde_json::to_string_pretty(self).expect("its fields are text and numbers")
    }

    pub(super) fn open(&self, passphrase: &str) -> Result<Secret, KeyError> {
        for spelling in spellings(passphrase) {
            let payload = Payload { msg: &self.ciphertext, aad: &self.address.0 };
            let Ok(bytes) = self.cipher(&spelling)?.decrypt(&self.nonce.into(), payload) else {
                continue;
            };
            // The cipher does not cover `format`, which decides what the bytes mean.
            let secret = self.secret_of(&Zeroizing::new(bytes));
            if let Some(secret) = secret.filter(|secret| secret.address() == self.address) {
                return Ok(secret);
            }
        }
        Err(KeyError::WrongPassphrase)
    }

    fn secret_of(&self, bytes: &[u8]) -> Option<Secret> {
        if self.is_wallet() {
            return Mnemonic::from_entropy(bytes).ok().map(Secret::of_words);
        }
        Some(Secret::of_key(Seed::new(bytes.try_into().ok()?)))
    }

    fn cipher(&self, passphrase: &str) -> Result<XChaCha20Poly1305, KeyError> {
        let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, self.argon2id.params()?);
        let mut key = Zeroizing::new([0; 32]);
        argon2
            .hash_password_into(passphrase.as_bytes(), &self.salt, &mut *key)
            .map_err(cannot_run_argon2)?;
        Ok(XChaCha20Poly1305::new((&*key).into()))
    }
}

impl Cost {
    fn params(self) -> Result<Params, KeyError> {
        let Self { memory_kib, passes, lanes } = self;
        if memory_kib > MAX_COST.memory_kib || passes > MAX_COST.passes || lanes > MAX_COST.lanes {
            let cause = "its argon2id cost is beyond reason: the file is damaged";
            return Err(KeyError::Malformed(cause.into()));
        }
        Params::new(memory_kib, passes, lanes, Some(32)).map_err(cannot_run_argon2)
    }
}

fn cannot_run_argon2(error: argon2::Error) -> KeyError {
    KeyError::Malformed(format!("cannot run Argon2id as the key file asks: {error}"))
}

/// The ways in which a key may have been sealed with this passphrase: composed, as new keys are, or
/// just as it was typed, as release 0.1.0 did. Keyboards give an accent as one code point or as two.
fn spellings(typed: &str) -> Vec<Zeroizing<String>> {
    let mut distinct = Vec::new();
    for spelling in [typed.nfc().collect(), typed.nfd().collect(), typed.to_owned()] {
        let spelling = Zeroizing::new(spelling);
        if !distinct.contains(&spelling) {
            distinct.push(spelling);
        }
    }
    distinct
}
