//! What an engine reports about itself: its capabilities, its progress while it starts, and its
//! sensors.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::path::{Api, Candidate};

/// The version of the line protocol.
pub(crate) const VERSION: u32 = 1;

// The extensions of version 1. Each is used only with a worker whose `Info` lists it.
/// The worker takes the `cancel` request.
pub(crate) const CANCEL: &str = "cancel";
/// The worker takes the `prepare` request.
pub(crate) const PREPARE: &str = "prepare";
/// The worker takes a job's `label` field.
pub(crate) const LABEL: &str = "label";

/// What a worker is doing before it is ready for jobs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub message: String,
    /// The path that this very process has started to use.
    pub path: Option<Candidate>,
    /// The interface through which it has started to look for GPUs.
    pub searching: Option<Api>,
    /// It is waiting for GPU memory to come free.
    pub wants_memory: bool,
    /// It is starting a driver or a vendor's library, which may be silent for long.
    pub is_starting: bool,
    /// The message says why the device falls short of what was asked, for as long as this process
    /// runs.
    pub is_warning: bool,
    /// The cause of that warning may pass, so that a new process would do better.
    pub may_pass: bool,
}

impl Status {
    pub(crate) fn note(message: String) -> Self {
        Self { message, ..Self::default() }
    }

    pub(crate) fn warning(message: String) -> Self {
        Self { is_warning: true, ..Self::note(message) }
    }

    /// A note before a driver or a vendor's library is started.
    pub(crate) fn starting(message: String) -> Self {
        Self { is_starting: true, ..Self::note(message) }
    }
}

/// A worker's reply to `info`: what it is, and which extensions it has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Info {
    #[serde(default)]
    pub backend: String,
    #[serde(default, rename = "impl")]
    pub implementation: String,
    pub protocol: u32,
    #[serde(default)]
    pub extensions: Vec<String>,
    /// The device's name.
    #[serde(
        default,
        deserialize_with = "none_if_mistyped",
        skip_serializing_if = "Option::is_none"
    )]
    pub device: Option<String>,
    /// The kernel or GPU path in use.
    #[serde(
        default,
        deserialize_with = "none_if_mistyped",
        skip_serializing_if = "Option::is_none"
    )]
    pub path: Option<String>,
    /// Jobs are best made a multiple of this many attempts.
    #[serde(
        default,
        deserialize_with = "none_if_mistyped",
        skip_serializing_if = "Option::is_none"
    )]
    pub batch: Option<u32>,
}

/// Reads an optional field, or `None` if its value has another type. An outside worker may use the
/// field's name for something else.
fn none_if_mistyped<'de, D: serde::Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).ok())
}

impl Info {
    pub(crate) fn offers(&self, extension: &str) -> bool {
        self.extensions.iter().any(|offered| offered == extension)
    }
}

/// The readings that a worker sends with each finished job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensors {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_w: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<f64>,
    #[serde(
        default,
        deserialize_with = "none_if_mistyped",
        skip_serializing_if = "Option::is_none"
    )]
    pub fan_percent: Option<u32>,
    /// Whether another program is computing on the card.
    #[serde(
        default,
        deserialize_with = "none_if_mistyped",
        skip_serializing_if = "Option::is_none"
    )]
    pub used_by_others: Option<bool>,
}
