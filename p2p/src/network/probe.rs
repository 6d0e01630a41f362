//! Finds out what is at an address that did not answer as a node does.

use std::{io, net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const PATIENCE: Duration = Duration::from_secs(3);
/// Enough for the first line of most protocols.
const QUOTED_BYTES: usize = 48;

pub(super) const CLOSED_AT_ONCE: &str =
    "it closed the connection at once. It may be full, or have banned this node";

/// A reason to give the user, if there is a better one than libp2p's.
pub(super) async fn what_answers(address: SocketAddr) -> Option<String> {
    let mut stream =
        tokio::time::timeout(PATIENCE, TcpStream::connect(address)).await.ok()?.ok()?;
    let mut start = [0; QUOTED_BYTES];
    let greeting = async {
        stream.write_all(b"HEAD /health HTTP/1.0\r\n\r\n").await?;
        io::Result::Ok(stream.read(&mut start).await?)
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
