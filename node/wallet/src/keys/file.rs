//! The two forms of a key on disk: sealed with a passphrase, or as 64 hex digits.

use std::{io, path::Path};

use zeroize::Zeroizing;
use zpu_consensus::{Address, SecretKey};
use zpu_support::{file::KIB, text};

use super::{
    error::KeyError,
    sealed::Sealed,
    secret::{Secret, Seed},
};

/// A key file has under 600 bytes.
const MAX_SIZE: u64 = 16 * KIB;
/// The shortest backup has this many words.
const FEWEST_WORDS: usize = 12;

/// The contents of a key file or a wallet.
pub struct KeyFile(Form);

enum Form {
    Plain(Seed),
    Sealed(Sealed),
}

impl KeyFile {
    /// Reads a file, however an editor saved it.
    pub fn read(path: &Path) -> Result<Self, KeyError> {
        // The other errors quote the name, so this comes first.
        if !path.exists() && path.to_str().is_some_and(looks_like_a_secret) {
            return Err(KeyError::SecretAsName);
        }
        let unreadable = |cause| KeyError::Unreadable { path: path.into(), cause };
        let bytes = Zeroizing::new(zpu_support::file::read(path, MAX_SIZE).map_err(unreadable)?);
        let text = text::decode(&bytes).ok_or_else(|| unreadable(io::Error::other(text::NOT_TEXT)));
        Self::parse(&Zeroizing::new(text?))
            .map_err(|cause| KeyError::Unusable { path: path.into(), cause: cause.into() })
    }

    /// Reads a file's text.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        if text.trim_start().starts_with('{') {
            return Ok(Self(Form::Sealed(Sealed::parse(text)?)));
        }
        Ok(Self(Form::Plain(parse_hex(text).map_err(KeyError::Malformed)?)))
    }

    /// Encrypts a secret.
    pub fn seal(secret: &Secret, passphrase: &str) -> Result<Self, KeyError> {
        Ok(Self(Form::Sealed(Sealed::new(secret, passphrase)?)))
    }

    /// A new key that has no passphrase.
    pub fn new_unencrypted() -> Result<Self, KeyError> {
        Ok(Self(Form::Plain(super::secret::random()?)))
    }

    /// The text to write to a file.
    pub fn to_text(&self) -> Zeroizing<String> {
        Zeroizing::new(match &self.0 {
            Form::Plain(seed) => hex::encode(&seed[..]),
            Form::Sealed(sealed) => sealed.to_text(),
        })
    }

    /// Whether it has words and many accounts, and not a single key.
    pub fn is_wallet(&self) -> bool {
        matches!(&self.0, Form::Sealed(sealed) if sealed.is_wallet())
    }

    /// Whether it takes a passphrase to open it.
    pub fn is_encrypted(&self) -> bool {
        matches!(self.0, Form::Sealed(_))
    }

    /// The address of the key, or of account 0. Only [`KeyFile::open`] proves that of an encrypted
    /// file.
    pub fn address(&self) -> Address {
        match &self.0 {
            Form::Plain(seed) => SecretKey::from_bytes(seed).address(),
            Form::Sealed(sealed) => sealed.address(),
        }
    }

    /// Gives the secret. A file that is not encrypted opens with any passphrase.
    pub fn open(&self, passphrase: &str) -> Result<Secret, KeyError> {
        match &self.0 {
            Form::Plain(seed) => Ok(Secret::of_key(seed.clone())),
            Form::Sealed(sealed) => sealed.open(passphrase),
        }
    }
}

fn looks_like_a_secret(text: &str) -> bool {
    parse_hex(text).is_ok() || looks_like_words(text)
}

fn looks_like_words(text: &str) -> bool {
    let words = text.split(|c: char| c.is_whitespace() || c == ',');
    let is_word = |word: &&str| word.len() >= 3 && word.chars().all(char::is_alphabetic);
    words.filter(is_word).count() >= FEWEST_WORDS
}

/// Its errors never quote the text.
fn parse_hex(text: &str) -> Result<Seed, String> {
    let text = text.trim();
    if text.is_empty() {
        return Err("it is empty".into());
    }
    if text.parse::<Address>().is_ok() {
        return Err("it holds an address, and not that address's key".into());
    }
    if text.contains("\"ciphertext\"") {
        return Err("something stands before the `{` of its JSON: delete that".into());
    }
    if looks_like_words(text) {
        return Err("it holds words. `zpu-cli wallet restore` makes a wallet of a backup".into());
    }
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    if let Some(index) = digits.chars().position(|digit| !digit.is_ascii_hexdigit()) {
        let place = text.len() - digits.len() + index + 1;
        return Err(format!(
            "expected 64 hex digits and nothing else, and character {place} is not one"
        ));
    }
    let mut seed = Seed::default();
    if hex::decode_to_slice(digits, &mut *seed).is_err() {
        return Err(format!("expected 64 hex digits, and it has {}", digits.len()));
    }
    Ok(seed)
}
