//! Addresses and their bech32m text form.

use std::{cmp::Ordering, fmt, str::FromStr};

use bech32::{Bech32m, Hrp, primitives::decode::UncheckedHrpstring};
use borsh::{BorshDeserialize, BorshSerialize};

const PREFIX: Hrp = Hrp::parse_unchecked("tzpu");
const KEY_TYPE: u8 = 0;
/// The prefix and separator (5), 33 bytes in groups of five bits (53) and the checksum (6).
const TEXT_LENGTH: usize = 64;

/// An account's name: an ed25519 public key, or any other 32 bytes, which nobody can spend from.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Address(pub [u8; 32]);

impl Address {
    /// The first or the second 16 bytes, as a number that sorts as they do.
    #[inline]
    fn half(&self, which: usize) -> u128 {
        u128::from_be_bytes(self.0.as_chunks().0[which])
    }
}

/// The order of the bytes. A full block takes half a million comparisons, and this one is inlined
/// where the derived one calls `memcmp`.
impl Ord for Address {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.half(0).cmp(&other.half(0)).then_with(|| self.half(1).cmp(&other.half(1)))
    }
}

impl PartialOrd for Address {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Why text is not an [`Address`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum AddressError {
    /// It does not start with `tzpu1`.
    #[error("an address starts with \"tzpu1\"")]
    Prefix,
    /// It has this many characters instead of 64.
    #[error("an address has {TEXT_LENGTH} characters, and this has {0}")]
    Length(usize),
    /// It has mixed case, or a character outside the alphabet.
    #[error("the address mixes upper and lower case, or has a character that addresses never do")]
    Character,
    /// The checksum does not match.
    #[error("the address's checksum does not match: it was mistyped")]
    Checksum,
    /// The type byte or the padding is not zero.
    #[error("the address is of a type that this version does not know")]
    Type,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let payload = [&[KEY_TYPE], &self.0[..]].concat();
        f.pad(&bech32::encode::<Bech32m>(PREFIX, &payload).map_err(|_| fmt::Error)?)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        if !text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("tzpu1")) {
            return Err(AddressError::Prefix);
        }
        let length = text.chars().count();
        if length != TEXT_LENGTH {
            return Err(AddressError::Length(length));
        }
        let checked = UncheckedHrpstring::new(text)
            .map_err(|_| AddressError::Character)?
            .validate_and_remove_checksum::<Bech32m>()
            .map_err(|_| AddressError::Checksum)?;
        let key: Vec<u8> = checked.byte_iter().skip(1).collect();
        let address = Self(key.try_into().map_err(|_| AddressError::Type)?);
        // Rule: an address has one spelling, apart from case.
        if !address.to_string().eq_ignore_ascii_case(text) {
            return Err(AddressError::Type);
        }
        Ok(address)
    }
}

crate::hash::shown_as_text!(Address);

#[cfg(test)]
mod tests {
    use bech32::{Bech32, ByteIterExt, Fe32, Fe32IterExt};

    use super::*;

    #[test]
    fn text_round_trips_in_either_case() {
        let address = Address([0xa7; 32]);
        assert_eq!(address.to_string().parse(), Ok(address));
        assert_eq!(address.to_string().to_uppercase().parse(), Ok(address));
    }

    #[test]
    fn addresses_sort_as_their_bytes_do() {
        let marked = |at: usize| Address(std::array::from_fn(|index| u8::from(index == at) << 7));
        for (a, b) in (0..33).flat_map(|a| (0..33).map(move |b| (marked(a), marked(b)))) {
            assert_eq!(a.cmp(&b), a.0.cmp(&b.0));
        }
    }

    #[test]
    fn each_kind_of_bad_text_is_named() {
        let good = Address([7; 32]).to_string();
        let payload = |kind: u8| [&[kind], &[7; 32][..]].concat();
        let mut groups: Vec<Fe32> = payload(0).into_iter().bytes_to_fes().collect();
        groups[52] += Fe32::P;
        let padded = groups.into_iter().with_checksum::<Bech32m>(&PREFIX).chars().collect();
        let cases = [
            (good[1..].to_string(), AddressError::Prefix),
            ("tzp\u{e9}\u{e9}".to_string(), AddressError::Prefix),
            (good[..63].to_string(), AddressError::Length(63)),
            (good.replacen('t', "T", 1), AddressError::Character),
            (good.replacen("1q", "1b", 1), AddressError::Character),
            (good.replacen("1q", "1p", 1), AddressError::Checksum),
            (bech32::encode::<Bech32>(PREFIX, &payload(0)).unwrap(), AddressError::Checksum),
            (bech32::encode::<Bech32m>(PREFIX, &payload(1)).unwrap(), AddressError::Type),
            (padded, AddressError::Type),
        ];
        for (text, error) in cases {
            assert_eq!(text.parse::<Address>(), Err(error), "{text}");
        }
    }
}
