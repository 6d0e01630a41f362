//! Reads and writes one rig's connection.
//!
//! Anyone who reaches the port can connect. So a connection is limited in the time that it may take
//! to authorize, the length and the rate of its lines, and the shares that it may have waiting.

use std::{
    io::{self, Write},
    net::IpAddr,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{sleep, timeout},
};
use zpu_api::stratum::{Fault, MAX_LINE, Message, Request};
use zpu_support::bucket::Bucket;

use super::{
    server::Server,
    session::{PendingShare, Session},
    verifier::Verdict,
};

/// A rig gets this long to be authorized, and to take each message.
const TIMEOUT: Duration = Duration::from_secs(10);
const LINES_PER_SECOND: u32 = 20;
const BURST: u32 = 200;
/// Shares of one connection that are being verified. It is not read while there are this many.
const MAX_PENDING: usize = 64;
/// The id of a share is held until its verdict, so it may not be a large value.
const MAX_ID_SIZE: usize = 256;
/// Closing with unread bytes resets the connection, which may lose our last lines.
const LINGER: Duration = Duration::from_secs(1);

/// While it lingers, it reads and drops this many bytes at most.
const MAX_DRAINED: u64 = 1 << 20;

fn closing_reply(fault: Fault) -> String {
    Message::Reply { id: Value::Null, outcome: Err(fault) }.encode()
}

fn check_id(id: &Value) -> Result<(), Fault> {
    match id {
        Value::Null | Value::Number(_) => Ok(()),
        _ if id.to_string().len() <= MAX_ID_SIZE => Ok(()),
        _ => Err(Fault::new(Fault::OTHER, format!("an id has at most {MAX_ID_SIZE} bytes"))),
    }
}

pub(super) fn turn_away(socket: TcpStream) {
    let line =
        closing_reply(Fault::new(Fault::OTHER, "this node has all the rigs that it can serve"));
    socket.into_std().and_then(|mut socket| socket.write(line.as_bytes())).ok();
}

pub(super) async fn serve(server: &Server, mut socket: TcpStream, from: IpAddr, prefix: u16) {
    socket.set_nodelay(true).ok();
    let mut session = Session::new(server, from, prefix);
    let Ok(fault) = converse(server, &mut session, &mut socket).await else { return };
    session.log_drop(&fault);
    let last_lines = std::mem::take(&mut session.outbox) + &closing_reply(fault);
    drop(session);
    let close = async {
        socket.write_all(last_lines.as_bytes()).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket.take(MAX_DRAINED), &mut tokio::io::sink()).await
    };
    timeout(LINGER, close).await.ok();
}

/// Goes on until the connection fails, or gives the reason for ending it.
async fn converse(
    server: &Server,
    session: &mut Session<'_>,
    socket: &mut TcpStream,
) -> io::Result<Fault> {
    let (reader, mut writer) = socket.split();
    let mut reader = BufReader::with_capacity(1024, reader);
    let mut line = Vec::new();
    let mut rounds = server.rounds.clone();
    let mut verdicts = FuturesUnordered::new();
    let mut allowance = Bucket::full(BURST, LINES_PER_SECOND, Instant::now());
    let mut deadline = std::pin::pin!(sleep(TIMEOUT));
    let mut is_closed = false;
    // A block that a rig sent just before it left is still taken.
    while !(is_closed && verdicts.is_empty()) {
        let mut rest = (&mut reader).take((MAX_LINE + 2).saturating_sub(line.len()) as u64);
        // While the server has all the shares that it holds, each connection may add only one.
        let has_room =
            verdicts.len() < MAX_PENDING && server.pending_shares.available_permits() > 0;
        let may_read = !is_closed && (has_room || verdicts.is_empty());
        let step = tokio::select! {
            biased;
            Ok(()) = rounds.changed() => session.send_job(),
            Some((pending, verdict)) = verdicts.next() => session.conclude(pending, verdict),
            read = rest.read_until(b'\n', &mut line), if may_read => {
                let line = std::mem::take(&mut line);
                is_closed = read.is_err() || line.is_empty();
                match handle_line(session, &mut allowance, &line) {
                    Ok(Some(pending)) => {
                        verdicts.push(verify(server, pending));
                        Ok(())
                    }
                    Ok(None) => Ok(()),
                    Err(fault) => Err(fault),
                }
            }
            () = &mut deadline, if !session.is_authorized() => {
                Err(Fault::new(Fault::UNAUTHORIZED, "mining.authorize did not come in time"))
            }
        };
        if let Err(fault) = step {
            return Ok(fault);
        }
        let outbox = std::mem::take(&mut session.outbox);
        if outbox.is_empty() {
            continue;
        }
        // A share that is being verified may hold the winners' turn, so verdicts go on meanwhile.
        let mut write = std::pin::pin!(timeout(TIMEOUT, writer.write_all(outbox.as_bytes())));
        let written = loop {
            tokio::select! {
                biased;
                written = &mut write => break written,
                Some((pending, verdict)) = verdicts.next() => {
                    if let Err(fault) = session.conclude(pending, verdict) {
                        return Ok(fault);
                    }
                }
            }
        };
        if !matches!(written, Ok(Ok(()))) {
            is_closed = true;
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

/// Gives one line to the session, if the connection's rate allows it.
fn handle_line(
    session: &mut Session<'_>,
    allowance: &mut Bucket,
    line: &[u8],
) -> Result<Option<PendingShare>, Fault> {
    if !allowance.take(1, Instant::now()) {
        return Err(Fault::new(Fault::OTHER, format!("over {LINES_PER_SECOND} messages a second")));
    }
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let (id, request) = Request::decode(line)?;
    check_id(&id)?;
    session.handle(id, request)
}

/// Waits for a share's verdict. Meanwhile the share counts among those that the server holds.
async fn verify(server: &Server, pending: PendingShare) -> (PendingShare, Verdict) {
    let _permit = server.pending_shares.try_acquire();
    let verdict = server.verifier.verify(&pending.share).await;
    (pending, verdict)
}
