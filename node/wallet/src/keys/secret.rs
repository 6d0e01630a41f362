//! What a key file or a wallet guards, and the keys that follow from it.

use bip39::Mnemonic;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha512;
use zeroize::Zeroizing;
use zpu_consensus::{Address, SecretKey};

use super::error::KeyError;

/// Account N is at `m/44'/1'/N'`.
const PURPOSE: u32 = 44;
/// Every test network has this number.
const COIN: u32 = 1;
const HARDENED: u32 = 1 << 31;

pub(super) type Seed = Zeroizing<[u8; 32]>;

/// A single key, or a wallet's words. It is wiped from memory when dropped.
pub struct Secret(Kind);

enum Kind {
    Key(Seed),
    Wallet {
        words: Mnemonic,
        /// BIP-39's seed, which is slow to derive.
        seed: Zeroizing<[u8; 64]>,
    },
}

impl Secret {
    /// A random key.
    pub fn new_key() -> Result<Self, KeyError> {
        Ok(Self::of_key(random()?))
    }

    /// A random wallet of 24 words.
    pub fn new_wallet() -> Result<Self, KeyError> {
        let words = Mnemonic::from_entropy(&*random::<32>()?);
        Ok(Self::of_words(words.expect("BIP-39 takes 32 bytes")))
    }

    pub(super) fn of_key(seed: Seed) -> Self {
        Self(Kind::Key(seed))
    }

    pub(super) fn of_words(words: Mnemonic) -> Self {
        let seed = Zeroizing::new(words.to_seed_normalized(""));
        Self(Kind::Wallet { words, seed })
    }

    /// A key's ed25519 seed, or a wallet's BIP-39 entropy.
    pub(super) fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(match &self.0 {
            Kind::Key(seed) => seed.to_vec(),
            Kind::Wallet { words, .. } => words.to_entropy(),
        })
    }

    /// A wallet's words, in their order. A single key has none.
    pub fn words(&self) -> Option<Vec<&'static str>> {
        match &self.0 {
            Kind::Key(_) => None,
            Kind::Wallet { words, .. } => Some(words.words().collect()),
        }
    }

    /// The key of an account below 2^31. A single key is the same for every account.
    pub fn key(&self, account: u32) -> SecretKey {
        match &self.0 {
            Kind::Key(seed) => SecretKey::from_bytes(seed),
            Kind::Wallet { seed, .. } => {
                SecretKey::from_bytes(&derive(&seed[..], &[PURPOSE, COIN, account]))
            }
        }
    }

    /// The address of the key, or of account 0.
    pub fn address(&self) -> Address {
        self.key(0).address()
    }
}

/// SLIP-10's ed25519 key at a path, every step of which is hardened.
fn derive(seed: &[u8], path: &[u32]) -> Seed {
    let mut node = hmac(b"ed25519 seed", &[seed]);
    for index in path {
        let (key, chain_code) = node.split_at(32);
        node = hmac(chain_code, &[&[0], key, &(HARDENED | index).to_be_bytes()]);
    }
    let mut key = Seed::default();
    key.copy_from_slice(&node[..32]);
    key
}

fn hmac(key: &[u8], parts: &[&[u8]]) -> Zeroizing<[u8; 64]> {
    let mut mac = Hmac::<Sha512>::new_from_slice(key).expect("HMAC takes any key");
    for part in parts {
        mac.update(part);
    }
    Zeroizing::new(mac.finalize().into_bytes().into())
}

pub(super) fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>, KeyError> {
    let mut bytes = Zeroizing::new([0; N]);
    getrandom::fill(&mut *bytes).map_err(|error| KeyError::NoRandomness(error.to_string()))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Test vector 1 for ed25519 of SatoshiLabs' SLIP-0010.
    #[test]
    fn keys_are_those_of_slip_10() {
        let seed = hex::decode("000102030405060708090a0b0c0d0e0f").unwrap();
        let cases: [(&[u32], _); 4] = [
            (&[], "2b4be7f19ee27bbf30c667b642d5f4aa69fd169872f8fc3059c08ebae2eb19e7"),
            (&[0], "68e0fe46dfb67e368c75379acec591dad19df3cde26e63b93a8e704f1dade7a3"),
            (&[0, 1], "b1d0bad404bf35da785a64ca1ac54b2617211d2777696fbffaf208f746ae84f2"),
            (
                &[0, 1, 2, 2, 1_000_000_000],
                "8f94d394a8e8fd6b1bc2f3f49f5c47e385281d5c17e65324b0f62483e37e8793",
            ),
        ];
        for (path, key) in cases {
            assert_eq!(hex::encode(&derive(&seed, path)[..]), key);
        }
    }

    /// BIP-39's first test phrase, with an empty passphrase.
    #[test]
    fn accounts_come_from_the_seed_of_bip_39() {
        let seed = hex::decode(
            "5eb00bbddcf069084889a8ab9155568165f5c453ccb85e70811aaed6f6da5fc1\
             9a5ac40b389cd370d086206dec8aa6c43daea6690f20ad3d8d48b2d2ce9e38e4",
        );
        let expected = SecretKey::from_bytes(&derive(&seed.unwrap(), &[44, 1, 7]));
        let words = Mnemonic::parse_normalized(&("abandon ".repeat(11) + "about")).unwrap();
        assert_eq!(Secret::of_words(words).key(7).address(), expected.address());
    }
}
