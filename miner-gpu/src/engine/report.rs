//! What an engine reports about itself: its capabilities, its progress while it starts, and its
//! sensors.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::path::{Api, Candidate};

/// Of the line protocol.
pub(crate) const VERSION: u32 = 1;

/// Requests beyond version 1, sent only to workers that list them in [`Info::extensions`].
pub(crate) const CANCEL: &str = "cancel";
pub(crate) const PREPARE: &str = "prepare";
/// Not a request: the worker takes [`Job::label`].
pub(crate) const LABEL: &str = "label";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub message: String,
    /// The path that this very process has started to use.
    pub path: Option<Candidate>,
    /// The interface through which it has started to look for GPUs.
    pub searching: Option<Api>,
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
    #[serde(default, deserialize_with = "if_it_fits", skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The kernel or GPU path in use.
    #[serde(default, deserialize_with = "if_it_fits", skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Jobs are best made a multiple of this many attempts.
    #[serde(default, deserialize_with = "if_it_fits", skip_serializing_if = "Option::is_none")]
    pub batch: Option<u32>,
}

/// Reads an optional field whose name an outside worker may use for something else.
fn if_it_fits<'de, D: serde::Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(serde_json::Value::deserialize(deserializer)?).ok())
}

impl Info {
    pub(crate) fn offers(&self, extension: &str) -> bool {
        self.extensions.iter().any(|offered| offered == extension)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensors {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_w: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<f64>,
    #[serde(default, deserialize_with = "if_it_fits", skip_serializing_if = "Option::is_none")]
    pub fan_percent: Option<u32>,
    /// Whether another program is computing on the card.
    #[serde(default, deserialize_with = "if_it_fits", skip_serializing_if = "Option::is_none")]
    pub used_by_others: Option<bool>,
}
