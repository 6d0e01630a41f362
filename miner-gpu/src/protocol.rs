//! The worker line protocol: one JSON object a line. `docs/worker-protocol.md` describes it.

use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use zpu_pow::Profile;

use crate::{
    checks::trial::{Effort, Trial},
    gpu::{Api, Candidate, Probe, Survey, Timing},
};

pub(crate) const VERSION: u32 = 1;

/// The longest line read. A `digests` reply takes 67 bytes a nonce, so this holds 60,000 of them.
const MAX_LINE: u64 = 4 << 20;

/// Requests beyond version 1, sent only to workers that list them in [`Info::extensions`].
pub(crate) const CANCEL: &str = "cancel";
pub(crate) const PREPARE: &str = "prepare";
/// Not a request: the worker takes [`Job::label`].
pub(crate) const LABEL: &str = "label";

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "cmd", rename_all = "snake_case")]
pub(crate) enum Request {
    Info,
    Job(Job),
    Digest {
        #[serde(flatten)]
        epoch: EpochId,
        challenge: Hex,
        nonces: Vec<Decimal>,
    },
    Quit,
    /// Ends every job sent so far. Each still gets its `done`; this gets no reply.
    Cancel,
    /// Gets an epoch's weights ready beside the current ones. No reply.
    Prepare(EpochId),
    /// Only as the first request of a pool's own worker: lists the GPUs, and ends.
    Devices,
    /// Likewise: checks and times a path, and ends.
    Trial(Effort),
    /// Likewise: times part of a path, and ends.
    Probe(Probe),
}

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
    /// One of no nonces, on a random challenge, for a check or a measurement to fill in.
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Reply {
    Info(Info),
    Found {
        nonce: Decimal,
        digest: Hex,
    },
    Done(Done),
    Digests {
        digests: Vec<Hex>,
    },
    Error {
        message: String,
    },
    /// What a pool's own worker is doing before it answers its first request.
    Status(Status),
    Devices(Survey),
    Trial {
        results: Box<Trial>,
        finished: bool,
    },
    Timing(Timing),
    /// An event from a later version of the protocol, to be skipped.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub message: String,
    /// The path that this very process has started to use.
    pub path: Option<Candidate>,
    /// The interface through which it has started to look for GPUs.
    pub searching: Option<Api>,
    pub wants_memory: bool,
}

impl Status {
    pub(crate) fn note(message: String) -> Self {
        Self { message, ..Self::default() }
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Done {
    pub attempts: Decimal,
    #[serde(default)]
    pub elapsed_s: f64,
    #[serde(flatten)]
    pub sensors: Sensors,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sensors {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power_w: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temperature_c: Option<f64>,
}

/// Reads the next line that is not blank: `None` at the end of the input, and an error that quotes
/// the line if it is no `T`.
pub(crate) fn read<T: DeserializeOwned>(input: &mut impl BufRead) -> Option<Result<T, String>> {
    let mut line = Vec::new();
    loop {
        line.clear();
        let length = input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line).ok()?;
        if length == 0 {
            return None;
        }
        if length as u64 == MAX_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n').ok()?;
            return Some(Err(format!("a line of more than {MAX_LINE} bytes")));
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !text.is_empty() {
            let explain =
                |error| format!("`{}` ({error})", excerpt(&String::from_utf8_lossy(text), 80));
            return Some(
                serde_json::from_slice(text).map_err(|error| excerpt(&explain(error), 300)),
            );
        }
    }
}

pub(crate) fn write(output: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    output.write_all(&line)?;
    output.flush()
}

/// The start of a text from another process, made safe for a log or a terminal.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut start: String = chars.by_ref().take(limit).collect();
    start.extend(chars.next().map(|_| '…'));
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_may_be_strings_or_numbers() {
        for attempts in ["\"18446744073709551615\"", "18446744073709551615"] {
            let line =
                format!("\r\n{{\"event\":\"done\",\"attempts\":{attempts},\"elapsed_s\":1}}\r\n");
            let Some(Ok(Reply::Done(done))) = read(&mut line.as_bytes()) else { panic!("{line}") };
            assert_eq!(done.attempts, Decimal(u64::MAX));
        }
        for attempts in ["-1", "1.5", "\"18446744073709551616\"", "null"] {
            let line = format!("{{\"event\":\"done\",\"attempts\":{attempts}}}");
            assert!(read::<Reply>(&mut line.as_bytes()).unwrap().unwrap_err().contains("64-bit"));
        }
    }

    #[test]
    fn reading_goes_on_after_a_bad_line() {
        let mut input = vec![b'x'; MAX_LINE as usize + 9];
        input.extend(b"\n\xff\x1b[2J\n{\"event\":\"novel\",\"x\":1}");
        let input = &mut input.as_slice();
        assert!(read::<Reply>(input).unwrap().unwrap_err().contains("more than"));
        assert!(!read::<Reply>(input).unwrap().unwrap_err().contains('\x1b'));
        assert_eq!(read(input), Some(Ok(Reply::Unknown)));
        assert_eq!(read::<Reply>(input), None);
    }

    #[test]
    fn another_miner_may_use_optional_names_its_own_way() {
        let line = r#"{"event":"info","protocol":1,"device":0,"batch":"big"}"#;
        let plain = Info { protocol: 1, ..Info::default() };
        assert_eq!(read(&mut line.as_bytes()), Some(Ok(Reply::Info(plain))));
    }
}
