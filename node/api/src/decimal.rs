//! Wide integers as decimal strings. Plain numbers are accepted too.

use std::{fmt::Display, str::FromStr};

use serde::{Deserialize, Deserializer, Serializer, de::Error};

pub(crate) fn serialize<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

pub(crate) fn deserialize<'de, D, T>(from: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr + From<u64>,
{
    let value = serde_json::Value::deserialize(from)?;
    let number = value.as_u64().map(T::from).or_else(|| value.as_str()?.parse().ok());
    number.ok_or_else(|| D::Error::custom("expected a whole number in range, in decimal"))
}
