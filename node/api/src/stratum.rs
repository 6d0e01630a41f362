//! The messages of `ZpuStratum/1.0.0`, one JSON object a line. `docs/stratum.md` describes them.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use zpu_consensus::Hash;

use crate::Profile;

/// The protocol's name, as `mining.subscribe` gives it.
pub const PROTOCOL: &str = "ZpuStratum/1.0.0";
/// The most bytes in a line, without its ending.
pub const MAX_LINE: usize = 4096;
/// A nonce starts with its connection's prefix, and has this many bits after it.
pub const FREE_BITS: u32 = 48;
/// A rig's name has at most this many characters.
pub const MAX_NAME: usize = 48;
/// The text that tells one run of a rig from another has at most this many bytes.
pub const MAX_SESSION: usize = 64;

/// Why a request is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// One of the constants here.
    pub code: u16,
    /// The cause, for people.
    pub message: String,
}

impl Fault {
    /// None of the others.
    pub const OTHER: u16 = 20;
    /// The job is stale or unknown.
    pub const STALE: u16 = 21;
    /// The challenge and the nonce have come before.
    pub const DUPLICATE: u16 = 22;
    /// The digest misses the target.
    pub const TOO_WEAK: u16 = 23;
    /// `mining.authorize` has failed, or has not come.
    pub const UNAUTHORIZED: u16 = 24;
    /// `mining.subscribe` has not come.
    pub const UNSUBSCRIBED: u16 = 25;

    /// A fault with this code and message.
    pub fn new(code: u16, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

/// What a rig sends. It has no `Debug`, which would print the password.
#[derive(Clone, PartialEq)]
#[expect(missing_docs, reason = "the variants and their fields are the protocol's")]
pub enum Request {
    Subscribe { agent: String },
    Identify { session: String },
    Authorize { user: String, password: String },
    Submit { user: String, job: String, nonce: u64, digest: Option<Hash> },
}

/// What a node sends.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the variants and their fields are the protocol's")]
pub enum Message {
    Reply { id: Value, outcome: Result<Value, Fault> },
    SetTarget { target: Hash },
    Notify { job: String, epoch_seed: Hash, challenge: Hash, clean: bool, about: Box<About> },
    NoWork { reason: String },
    Block { job: String, hash: Hash, amount: Option<u64> },
}

/// The block that a job is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct About {
    /// The sizes of the proof of work.
    pub profile: Profile,
    /// The block's height.
    pub height: u64,
    /// The block's parent.
    pub parent: Hash,
    /// The next epoch's seed, once it is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_epoch_seed: Option<Hash>,
    /// Names the chain.
    pub genesis: Hash,
    /// Of the chain up to the parent.
    #[serde(with = "crate::decimal")]
    pub total_work: u128,
    /// The height of the highest pin that this chain has, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_height: Option<u64>,
    /// How many blocks the node's operator has excluded. Release 0.2.0 sends none.
    #[serde(default)]
    pub exclusions: u64,
    /// A digest below this wins the block.
    pub block_target: Hash,
    /// The header's first 156 bytes, which show whom the block pays. Release 0.2.0 sends none.
    #[serde(default, with = "hex")]
    pub header_without_nonce: Vec<u8>,
    /// The block's reward, without fees. Release 0.2.0 sends none.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::decimal::optional")]
    pub reward: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    id: Value,
    method: Option<String>,
    params: Option<Vec<Value>>,
    result: Value,
    error: Value,
}

impl Envelope {
    fn decode(line: &[u8]) -> Result<Self, Fault> {
        let fault = |message: String| Fault::new(Fault::OTHER, message);
        if line.trim_ascii_end().len() > MAX_LINE {
            return Err(fault(format!("a line has at most {MAX_LINE} bytes")));
        }
        // The parser's own message may quote a password.
        let unreadable = |column| fault(format!("not a JSON message, from column {column}"));
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err(unreadable(1));
        }
        serde_json::from_slice(line).map_err(|error| unreadable(error.column()))
    }

    fn param<T: DeserializeOwned>(&self, index: usize, what: &str) -> Result<T, Fault> {
        let given = self.params.iter().flatten().nth(index).unwrap_or(&Value::Null);
        let wrong = |_| Fault::new(Fault::OTHER, format!("parameter {} must be {what}", index + 1));
        T::deserialize(given).map_err(wrong)
    }
}

impl Request {
    /// A line's id, and its request or why it has none. The outer error is of a line that is no message.
    pub fn decode(line: &[u8]) -> Result<(Value, Result<Self, Fault>), Fault> {
        let envelope = Envelope::decode(line)?;
        let request = Self::of(&envelope);
        Ok((envelope.id, request))
    }

    fn of(envelope: &Envelope) -> Result<Self, Fault> {
        let optional = |index| envelope.param::<Option<String>>(index, "text");
        match envelope.method.as_deref() {
            Some("mining.subscribe") => match optional(1)? {
                Some(other) if other != PROTOCOL => {
                    Err(Fault::new(Fault::OTHER, format!("this node speaks only {PROTOCOL}")))
                }
                _ => Ok(Self::Subscribe { agent: optional(0)?.unwrap_or_default() }),
            },
            Some("mining.identify") => {
                let session: String = envelope.param(0, "text")?;
                check_session(&session)?;
                Ok(Self::Identify { session })
            }
            Some("mining.authorize") => Ok(Self::Authorize {
                user: envelope.param(0, "ADDRESS.rig")?,
                password: optional(1)?.unwrap_or_default(),
            }),
            Some("mining.submit") => {
                let nonce = hex::FromHex::from_hex(envelope.param::<String>(2, "a nonce")?);
                let wrong = |_| Fault::new(Fault::OTHER, "a nonce is 16 hex digits");
                Ok(Self::Submit {
                    user: envelope.param(0, "ADDRESS.rig")?,
                    job: envelope.param(1, "a job's id")?,
                    nonce: nonce.map(u64::from_be_bytes).map_err(wrong)?,
                    digest: envelope.param(3, "a digest of 64 hex digits")?,
                })
            }
            _ => Err(Fault::new(Fault::OTHER, "there is no such method")),
        }
    }

    /// The line, with its ending.
    pub fn encode(&self, id: u64) -> String {
        let (method, params) = match self {
            Self::Subscribe { agent } => ("mining.subscribe", json!([agent, PROTOCOL])),
            Self::Identify { session } => ("mining.identify", json!([session])),
            Self::Authorize { user, password } => ("mining.authorize", json!([user, password])),
            Self::Submit { user, job, nonce, digest } => {
                let mut params = vec![user.clone(), job.clone(), format!("{nonce:016x}")];
                if let Some(digest) = digest {
                    params.push(digest.to_string());
                }
                ("mining.submit", json!(params))
            }
        };
        format!("{}\n", json!({ "id": id, "method": method, "params": params }))
    }
}

impl Message {
    /// `None` for a notification of a later protocol.
    pub fn decode(line: &[u8]) -> Result<Option<Self>, Fault> {
        let envelope = Envelope::decode(line)?;
        let job = || envelope.param(0, "a job's id");
        let hash = |index| envelope.param(index, "64 hex digits");
        Ok(Some(match envelope.method.as_deref() {
            Some("mining.set_target") => Self::SetTarget { target: hash(0)? },
            Some("mining.no_work") => Self::NoWork { reason: envelope.param(0, "a reason")? },
            Some("mining.block") => {
                let amount: Option<String> = envelope.param(2, "an amount")?;
                let amount = amount.and_then(|amount| amount.parse().ok());
                Self::Block { job: job()?, hash: hash(1)?, amount }
            }
            Some("mining.notify") => Self::Notify {
                job: job()?,
                epoch_seed: hash(1)?,
                challenge: hash(2)?,
                clean: envelope.param(3, "true or false")?,
                about: envelope.param(4, "a description of the block")?,
            },
            Some(_) => return Ok(None),
            None => {
                let Envelope { id, result, error, .. } = envelope;
                let code = error[0].as_u64().and_then(|code| code.try_into().ok());
                let message = error[1].as_str().unwrap_or("no reason was given");
                let fault = Fault::new(code.unwrap_or(Fault::OTHER), message);
                Self::Reply { id, outcome: if error.is_null() { Ok(result) } else { Err(fault) } }
            }
        }))
    }

    /// The line, with its ending.
    pub fn encode(&self) -> String {
        match self {
            Self::Reply { id, outcome } => {
                let reply = match outcome {
                    Ok(result) => json!({ "id": id, "result": result, "error": null }),
                    Err(Fault { code, message }) => {
                        json!({ "id": id, "result": null, "error": [code, message, null] })
                    }
                };
                format!("{reply}\n")
            }
            Self::SetTarget { target } => notification("mining.set_target", [target]),
            Self::NoWork { reason } => notification("mining.no_work", [reason]),
            Self::Block { job, hash, amount: None } => notification("mining.block", (job, hash)),
            Self::Block { job, hash, amount: Some(amount) } => {
                notification("mining.block", (job, hash, amount.to_string()))
            }
            Self::Notify { job, epoch_seed, challenge, clean, about } => {
                notification("mining.notify", (job, epoch_seed, challenge, clean, about))
            }
        }
    }
}

fn notification(method: &str, params: impl Serialize) -> String {
    let params = serde_json::to_string(&params).expect("the parameters have only text as keys");
    format!("{{\"id\":null,\"method\":\"{method}\",\"params\":{params}}}\n")
}

/// The next line, or as much of it as shows that it is too long.
pub fn read_line(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match from.take(MAX_LINE as u64 + 2).read_until(b'\n', &mut line)? {
        0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        _ => Ok(line),
    }
}

/// Why this cannot be a rig's name, if so.
pub fn check_name(name: &str) -> Result<(), Fault> {
    if name.chars().count() > MAX_NAME || name.contains(char::is_control) {
        let message = format!("a rig's name is one line of at most {MAX_NAME} characters");
        return Err(Fault::new(Fault::UNAUTHORIZED, message));
    }
    Ok(())
}

/// Why this cannot name a rig's run, if so.
pub fn check_session(session: &str) -> Result<(), Fault> {
    if session.len() > MAX_SESSION {
        return Err(Fault::new(Fault::OTHER, format!("a session has at most {MAX_SESSION} bytes")));
    }
    Ok(())
}
