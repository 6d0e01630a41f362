//! Encrypted key files and wallets: Argon2id makes a key from the passphrase, and XChaCha20-Poly1305
//! seals the secret with it.
//!
//! Every later release must open these files. To change the format, add a version.

use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;
use zpu_consensus::Address;

use super::secret::{Secret, random};

const KEY: &str = "zpu-key";
const WALLET: &str = "zpu-wallet";
const VERSION: u32 = 1;
/// RFC 9106's choice for machines without memory to spare.
const COST: Cost = Cost { memory_kib: 64 << 10, passes: 3, lanes: 4 };
/// A damaged file must not take all memory, or hours.
const MAX_COST: Cost = Cost { memory_kib: 2 << 20, passes: 64, lanes: 64 };

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Sealed {
    format: String,
    version: u32,
    /// That of account 0. It is readable without the passphrase, and authenticated with it.
    pub address: Address,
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
    pub(super) fn new(secret: &Secret, passphrase: &str) -> Result<Self> {
        let mut sealed = Self {
            format: if matches!(secret, Secret::Words(_)) { WALLET } else { KEY }.into(),
            version: VERSION,
            address: secret.first_address(),
            argon2id: COST,
            salt: *random()?,
            nonce: *random()?,
            ciphertext: Vec::new(),
        };
        let bytes = secret.to_bytes();
        let payload = Payload { msg: &bytes, aad: &sealed.address.0 };
        let encrypted = sealed.cipher(passphrase)?.encrypt(&sealed.nonce.into(), payload);
        sealed.ciphertext =
            encrypted.map_err(|error| anyhow!("cannot encrypt the key: {error}"))?;
        Ok(sealed)
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let Label { format, version } = serde_json::from_str(text)?;
        ensure!(
            [KEY, WALLET].contains(&&*format),
            "its format is {format:?}, and not {KEY:?} or {WALLET:?}"
        );
        ensure!(
            version == VERSION,
            "it has version {version}, and this zpu-cli knows only version {VERSION}: upgrade it"
        );
        let sealed: Self = serde_json::from_str(text)?;
        let Cost { memory_kib, passes, lanes } = sealed.argon2id;
        ensure!(
            memory_kib <= MAX_COST.memory_kib
                && passes <= MAX_COST.passes
                && lanes <= MAX_COST.lanes,
            "its argon2id cost is beyond reason: the file is damaged"
        );
        Ok(sealed)
    }

    pub(super) fn is_wallet(&self) -> bool {
        self.format == WALLET
    }

    pub(super) fn to_text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }

    /// Opens it with the first of these spellings of the passphrase that fits.
    pub(super) fn open(&self, spellings: &[Zeroizing<String>]) -> Result<Secret> {
        let opened = spellings.iter().find_map(|spelling| self.try_open(spelling).transpose());
        opened.context("the passphrase is wrong, or the key file was altered")?
    }

    fn try_open(&self, passphrase: &str) -> Result<Option<Secret>> {
        let payload = Payload { msg: &self.ciphertext, aad: &self.address.0 };
        let opened = self.cipher(passphrase)?.decrypt(&self.nonce.into(), payload);
        let bytes = opened.ok().map(Zeroizing::new);
        let secret = bytes.and_then(|bytes| Secret::from_bytes(&bytes, self.is_wallet()));
        Ok(secret.filter(|secret| secret.first_address() == self.address))
    }

    fn cipher(&self, passphrase: &str) -> Result<XChaCha20Poly1305> {
        let Cost { memory_kib, passes, lanes } = self.argon2id;
        let mut key = Zeroizing::new([0; 32]);
        Params::new(memory_kib, passes, lanes, Some(key.len()))
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| {
                argon2.hash_password_into(passphrase.as_bytes(), &self.salt, &mut *key)
            })
            .map_err(|error| anyhow!("cannot run Argon2id as the key file asks: {error}"))?;
        Ok(XChaCha20Poly1305::new((&*key).into()))
    }
}
