//! Finds out what is at an address that did not answer as a node does, to tell the operator.
//!
//! It is used only for the addresses that the operator gave, and never for those from peers.

use std::{fmt, net::SocketAddr, time::Duration};

use libp2p::swarm::DialError;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use zpu_consensus::Hash;

const PATIENCE: Duration = Duration::from_secs(3);
/// Enough for the first line of most protocols.
const QUOTED_BYTES: usize = 48;

pub(super) const CLOSED_AT_ONCE: &str =
    "it closed the connection at once. It may be full, or have banned this node";

pub(super) const SAME_PEER_ID: &str =
    "it has this node's peer id, as when a data folder is copied. Delete peer.key in the copy";

/// Why a node cannot be joined.
#[derive(Clone, Debug)]
pub(super) enum Reason {
    /// It is of the network with this genesis hash, as far as its word can be trusted.
    OtherNetwork {
        theirs: String,
        ours: Hash,
    },
    NoFreeSlot,
    Other(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherNetwork { theirs, ours } => write!(
                f,
                "it is on another chain. Get the network's spec from its host, and start with \
                 --chain FILE (its genesis is {theirs}, and ours {ours})"
            ),
            Self::NoFreeSlot => {
                f.write_str("it has no free slot, and has given addresses of other peers")
            }
            Self::Other(reason) => f.write_str(reason),
        }
    }
}

impl From<String> for Reason {
    fn from(reason: String) -> Self {
        Self::Other(reason)
    }
}

impl From<&str> for Reason {
    fn from(reason: &str) -> Self {
        Self::Other(reason.into())
    }
}

/// Why a dial failed, in a few words.
pub(super) fn explain(error: &DialError) -> String {
    match error {
        DialError::WrongPeerId { obtained, .. } => format!("its peer id is {obtained}"),
        DialError::Transport(errors) => {
            errors.first().map_or(String::new(), |(_, error)| cause(error))
        }
        other => cause(other),
    }
}

/// The innermost of a chain of errors, which libp2p's own messages leave out.
pub(super) fn cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// A reason to give the user, if there is a better one than libp2p's.
pub(super) async fn what_answers(address: SocketAddr) -> Option<String> {
    let mut stream =
        tokio::time::timeout(PATIENCE, TcpStream::connect(address)).await.ok()?.ok()?;
    let mut start = [0; QUOTED_BYTES];
    let greeting = async {
        stream.write_all(b"HEAD /health HTTP/1.0\r\n\r\n").await?;
        stream.read(&mut start).await
    };
    let Ok(read) = tokio::time::timeout(PATIENCE, greeting).await else {
        return Some("something accepts the connection, and says nothing".into());
    };
    let start = String::from_utf8_lossy(&start[..read.unwrap_or(0)]);
    match start.lines().next() {
        None => Some(CLOSED_AT_ONCE.into()),
        Some(line) if line.contains("/multistream") => None,
        Some(line) if line.starts_with("HTTP/") => Some(
            "an HTTP server answered, as on a node's API port. Give its peer port, 9440 by default"
                .into(),
        ),
        Some(line) => Some(format!("it is not a ZPU node: it said {line:?}")),
    }
}
