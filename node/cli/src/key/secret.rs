//! What a key file or a wallet guards, and the keys that follow from it.

use anyhow::{Result, anyhow};
use bip39::Mnemonic;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha512;
use zeroize::Zeroizing;
use zpu_consensus::{Address, SecretKey};

/// Account N is at `m/44'/1'/N'`. Coin 1 is every test network's.
const PATH: [u32; 2] = [44, 1];
const HARDENED: u32 = 1 << 31;

pub(super) type Seed = Zeroizing<[u8; 32]>;

pub(super) enum Secret {
    Key(Seed),
    Words(Mnemonic),
}

impl Secret {
    pub(super) fn from_bytes(bytes: &[u8], is_wallet: bool) -> Option<Self> {
        match is_wallet {
            true => Mnemonic::from_entropy(bytes).ok().map(Self::Words),
            false => Some(Self::Key(Seed::new(bytes.try_into().ok()?))),
        }
    }

    pub(super) fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(match self {
            Self::Key(seed) => seed.to_vec(),
            Self::Words(words) => words.to_entropy(),
        })
    }

    /// Gives each account's key. A key file's is the same for all.
    pub(super) fn accounts(&self) -> Box<dyn Fn(u32) -> SecretKey + '_> {
        match self {
            Self::Key(seed) => Box::new(|_| SecretKey::from_bytes(seed)),
            Self::Words(words) => {
                let seed = Zeroizing::new(words.to_seed_normalized(""));
                Box::new(move |account| {
                    SecretKey::from_bytes(&derive(&*seed, &[PATH[0], PATH[1], account]))
                })
            }
        }
    }

    pub(super) fn first_address(&self) -> Address {
        self.accounts()(0).address()
    }
}

/// SLIP-10's ed25519 key at a path, every step of which is hardened.
fn derive(seed: &[u8], path: &[u32]) -> Seed {
    /// A key, and then its chain code.
    fn node(key: &[u8], parts: &[&[u8]]) -> Zeroizing<[u8; 64]> {
        let mut mac = Hmac::<Sha512>::new_from_slice(key).expect("HMAC takes any key");
        parts.iter().for_each(|part| mac.update(part));
        Zeroizing::new(mac.finalize().into_bytes().into())
    }
    let last = path.iter().fold(node(b"ed25519 seed", &[seed]), |parent, index| {
        node(&parent[32..], &[&[0], &parent[..32], &(HARDENED | index).to_be_bytes()])
    });
    Seed::new(last.as_chunks().0[0])
}

pub(super) fn random<const N: usize>() -> Result<Zeroizing<[u8; N]>> {
    let mut bytes = Zeroizing::new([0; N]);
    let drawn = getrandom::fill(&mut *bytes);
    drawn.map_err(|error| anyhow!("the system gives no random numbers: {error}"))?;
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
        assert_eq!(Secret::Words(words).accounts()(7).address(), expected.address());
    }
}
