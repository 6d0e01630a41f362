//! What an engine is asked to compute, in the forms that the line protocol gives it.

use serde::{Deserialize, Serialize};
use zpu_pow::Profile;

/// A hash, as 64 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Hex(#[serde(with = "hex")] pub [u8; 32]);

/// A 64-bit integer: written as a decimal string, read as that or as a number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Decimal(pub u64);

impl Serialize for Decimal {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
        let refuse = || serde::de::Error::custom(format!("{value} is not a 64-bit whole number"));
        number.map(Self).ok_or_else(refuse)
    }
}

/// Names a set of weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EpochId {
    pub profile: Profile,
    pub epoch_seed: Hex,
}

impl EpochId {
    pub(crate) fn new(profile: Profile, seed: [u8; 32]) -> Self {
        Self { profile, epoch_seed: Hex(seed) }
    }

    /// This process's CPU copy of the weights. The profile must be a known one.
    pub(crate) fn on_cpu(&self) -> std::sync::Arc<zpu_pow::Epoch> {
        zpu_pow::Epoch::shared(self.profile, self.epoch_seed.0)
    }
}

/// A range of nonces to search for digests below a target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    #[serde(flatten)]
    pub epoch: EpochId,
    pub challenge: Hex,
    pub target: Hex,
    pub nonce_start: Decimal,
    pub nonce_count: Decimal,
    #[serde(default)]
    pub stop_on_found: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
}

impl Job {
    /// A job on a random challenge, for a check or a measurement. The caller sets its nonce count.
    pub(crate) fn for_trial(epoch: EpochId, target: [u8; 32]) -> Self {
        Self {
            epoch,
            challenge: Hex(random_hash()),
            target: Hex(target),
            nonce_start: Decimal(fastrand::u64(..1 << 63)),
            nonce_count: Decimal(0),
            stop_on_found: false,
            label: None,
        }
    }
}

pub(crate) fn random_hash() -> [u8; 32] {
    std::array::from_fn(|_| fastrand::u8(..))
}

/// What a job is for, to be written beside GPU samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub height: Decimal,
    pub work_id: Decimal,
}
