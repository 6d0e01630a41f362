//! The JSON form of a vector file.

use serde::{Deserialize, Deserializer, de};

use super::checks::{DigestCases, Vectors};
use crate::{Attempt, Profile, challenge, epoch_seed};

/// Why a text is not a vector file.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// It is not JSON, or a field is missing or of the wrong type.
    #[error("not a vector file: {0}")]
    Json(serde_json::Error),
    /// The table of operands does not cover each byte once.
    #[error("`edge.byte_to_val` has {0} values instead of 256")]
    OperandCount(usize),
    /// A section's sizes are not those of the profile that it is named after.
    #[error("`{0}.profile` is not the {0} profile")]
    WrongProfile(&'static str),
    /// A section would check nothing.
    #[error("`{0}.attempts` is empty")]
    NoAttempts(&'static str),
}

#[derive(Deserialize)]
struct File {
    edge: Edge,
    dev: Section,
    v01: Section,
}

#[derive(Deserialize)]
struct Edge {
    byte_to_val: Vec<i8>,
    requant_cases: Vec<RequantCase>,
}

#[derive(Deserialize)]
struct RequantCase {
    y: i32,
    s0: i8,
    s2: i8,
}

#[derive(Deserialize)]
struct Section {
    profile: Profile,
    #[serde(with = "hex")]
    anchor_hash: [u8; 32],
    #[serde(with = "hex")]
    header_without_nonce_hex: Vec<u8>,
    attempts: Vec<DigestCase>,
}

#[derive(Deserialize)]
struct DigestCase {
    #[serde(deserialize_with = "nonce")]
    nonce: u64,
    #[serde(with = "hex")]
    digest: [u8; 32],
}

impl Vectors {
    /// Reads a vector file. Fields that no check uses are ignored.
    pub fn parse(json: &str) -> Result<Self, ParseError> {
        let File { edge, dev, v01 } = serde_json::from_str(json).map_err(ParseError::Json)?;
        if edge.byte_to_val.len() != 256 {
            return Err(ParseError::OperandCount(edge.byte_to_val.len()));
        }
        Ok(Self {
            operands: edge.byte_to_val,
            requants: edge.requant_cases.iter().map(|case| (case.y, [case.s0, case.s2])).collect(),
            digests: vec![dev.into_cases(Profile::DEV)?, v01.into_cases(Profile::V01)?],
        })
    }
}

impl Section {
    fn into_cases(self, profile: Profile) -> Result<DigestCases, ParseError> {
        if self.profile != profile {
            return Err(ParseError::WrongProfile(profile.name()));
        }
        if self.attempts.is_empty() {
            return Err(ParseError::NoAttempts(profile.name()));
        }
        let challenge = challenge(&self.header_without_nonce_hex);
        let cases = self.attempts.iter();
        let (attempts, digests) =
            cases.map(|case| (Attempt { challenge, nonce: case.nonce }, case.digest)).unzip();
        let seed = epoch_seed(&self.anchor_hash, &profile);
        Ok(DigestCases { profile, seed, attempts, digests })
    }
}

/// Reads a decimal string or a plain number.
fn nonce<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let nonce = value.as_u64().or_else(|| value.as_str()?.parse().ok());
    nonce.ok_or_else(|| de::Error::custom(format!("nonce {value} is not a 64-bit number")))
}
