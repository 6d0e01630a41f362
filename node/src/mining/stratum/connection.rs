//! The bytes of one rig's connection.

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

use super::{server::Server, session::Session};

/// A rig gets this long to be authorized, and to take each message.
const PATIENCE: Duration = Duration::from_secs(10);
const LINES_PER_SECOND: u32 = 20;
const BURST: u32 = 200;
/// Shares of one connection that are being verified. It is not read while there are this many.
const MAX_PENDING: usize = 64;
/// The id of a share is held until its verdict, so it may not be a large value.
const MAX_ID_SIZE: usize = 256;
/// Closing with unread bytes resets the connection, which may lose our last lines.
const LINGER: Duration = Duration::from_secs(1);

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
    let part = async {
        socket.write_all(last_lines.as_bytes()).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket.take(1 << 20), &mut tokio::io::sink()).await
    };
    timeout(LINGER, part).await.ok();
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
    let mut deadline = std::pin::pin!(sleep(PATIENCE));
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
            Some((ticket, verdict)) = verdicts.next() => session.conclude(ticket, verdict),
            read = rest.read_until(b'\n', &mut line), if may_read => {
                let line = std::mem::take(&mut line);
                is_closed = read.is_err() || line.is_empty();
                let ticket = if !allowance.take(1, Instant::now()) {
                    Err(Fault::new(Fault::OTHER, format!("over {LINES_PER_SECOND} messages a second")))
                } else if line.trim_ascii().is_empty() {
                    Ok(None)
                } else {
                    Request::decode(&line).and_then(|(id, request)| {
                        check_id(&id)?;
                        session.handle(id, request)
                    })
                };
                ticket.map(|ticket| {
                    verdicts.extend(ticket.map(|ticket| async move {
                        let _place = server.pending_shares.try_acquire();
                        let verdict = server.verifier.verify(&ticket.share).await;
                        (ticket, verdict)
                    }));
                })
            }
            () = &mut deadline, if !session.is_authorized() => {
                Err(Fault::new(Fault::UNAUTHORIZED, "mining.authorize did not come in time"))
            }
        };
        if let Err(fault) = step {
            return Ok(fault);
        }
        let outbox = std::mem::take(&mut session.outbox);
        if !outbox.is_empty() {
            // A share that is being verified may hold the front of the queue, so it goes on meanwhile.
            let mut write = std::pin::pin!(timeout(PATIENCE, writer.write_all(outbox.as_bytes())));
            is_closed |= loop {
                tokio::select! {
                    biased;
                    written = &mut write => break !matches!(written, Ok(Ok(()))),
                    Some((ticket, verdict)) = verdicts.next() => {
                        if let Err(fault) = session.conclude(ticket, verdict) {
                            return Ok(fault);
                        }
                    }
                }
            };
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}
