//! A message on a stream: a `u32` length, then its bytes.
//!
//! A fixed time-out would either fail a slow link or let a peer hold a stream for long. So a read
//! or a write goes on for as long as its bytes keep passing.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{
    StreamProtocol,
    request_response::{self, OutboundFailure},
};

use super::unsent::UnsentResponses;
use crate::{
    limits::{LEAST_PROGRESS, REQUEST_TIMEOUT},
    wire::RequestError,
};

const READ_CHUNK: usize = 16 << 10;
const WRITE_CHUNK: usize = 64 << 10;
/// A reader opens its window in large steps, so a write has three times as long to progress.
const WRITE_TIMEOUT: Duration = REQUEST_TIMEOUT.saturating_mul(3);

/// The bytes of one peer's requests and responses, counted as they pass. Its requests to us are
/// left out.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) received: AtomicU64,
    pub(super) sent: AtomicU64,
}

impl Traffic {
    pub(super) fn received_bytes(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    pub(super) fn sent_bytes(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }
}

/// What libp2p's failure of a request means for the asker.
pub(super) fn request_error(failure: OutboundFailure) -> RequestError {
    match failure {
        OutboundFailure::Timeout => RequestError::Timeout,
        OutboundFailure::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
            RequestError::Timeout
        }
        _ => RequestError::Closed,
    }
}

/// Runs `work` for as long as `count` grows by [`LEAST_PROGRESS`] in each `period`. All of a peer's
/// streams may share the count, as one stream can wait behind another.
pub(super) async fn while_progressing<T>(
    count: &AtomicU64,
    period: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let mut work = pin!(work);
    loop {
        let before = count.load(Ordering::Relaxed);
        match tokio::time::timeout(period, &mut work).await {
            Ok(result) => return result,
            Err(_) if count.load(Ordering::Relaxed) >= before + LEAST_PROGRESS => {}
            Err(_) => return Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

/// Writes a request after its length.
pub(super) async fn write_request_frame(
    stream: &mut (impl AsyncWrite + Unpin),
    bytes: Vec<u8>,
    count: &AtomicU64,
) -> io::Result<()> {
    write_frame(stream, bytes, count, || ()).await
}

/// Writes a response after its length. It fails if `unsent` needs its room for another.
pub(super) async fn write_response_frame(
    stream: &mut (impl AsyncWrite + Unpin),
    bytes: Vec<u8>,
    count: &AtomicU64,
    unsent: &UnsentResponses,
) -> io::Result<()> {
    let share = unsent.add(bytes.len());
    tokio::select! {
        result = write_frame(stream, bytes, count, || share.note_progress()) => result,
        () = share.evicted() => Err(io::Error::other("too many bytes of responses are unread")),
    }
}

async fn write_frame(
    stream: &mut (impl AsyncWrite + Unpin),
    mut bytes: Vec<u8>,
    count: &AtomicU64,
    on_progress: impl Fn(),
) -> io::Result<()> {
    let length = (bytes.len() as u32).to_le_bytes();
    // Otherwise the buffer would double, to make room for the length.
    bytes.reserve_exact(length.len());
    bytes.splice(0..0, length);
    let write = async {
        for chunk in bytes.chunks(WRITE_CHUNK) {
            stream.write_all(chunk).await?;
            count.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            on_progress();
        }
        Ok(())
    };
    while_progressing(count, WRITE_TIMEOUT, write).await
}

pub(super) async fn read_length(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<usize> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    Ok(u32::from_le_bytes(length) as usize)
}

pub(super) async fn read_bytes(
    stream: &mut (impl AsyncRead + Unpin),
    length: usize,
    count: &AtomicU64,
) -> io::Result<Vec<u8>> {
    // The buffer grows with what arrives, so a length alone reserves nothing.
    let mut bytes = Vec::new();
    while bytes.len() < length {
        let filled = bytes.len();
        bytes.resize(length.min(filled + READ_CHUNK), 0);
        let read = stream.read(&mut bytes[filled..]).await?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        bytes.truncate(filled + read);
        count.fetch_add(read as u64, Ordering::Relaxed);
    }
    Ok(bytes)
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<Vec<u8>> {
    let count = AtomicU64::default();
    let read = async {
        let length = read_length(stream).await?;
        if length > limit {
            return Err(io::Error::other(format!("{length} bytes, above {limit}")));
        }
        read_bytes(stream, length, &count).await
    };
    while_progressing(&count, REQUEST_TIMEOUT, read).await
}

/// The codec of a protocol whose messages the driver decodes. The limits are in bytes.
#[derive(Clone)]
pub(super) struct BytesCodec {
    pub(super) question_limit: usize,
    pub(super) answer_limit: usize,
    pub(super) unsent: UnsentResponses,
}

impl request_response::Codec for BytesCodec {
    type Protocol = StreamProtocol;
    type Request = Vec<u8>;
    type Response = Vec<u8>;

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<u8>> {
        read_frame(io, self.question_limit).await
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<u8>> {
        read_frame(io, self.answer_limit).await
    }

    async fn write_request<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        request: Vec<u8>,
    ) -> io::Result<()> {
        write_request_frame(io, request, &AtomicU64::default()).await
    }

    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        response: Vec<u8>,
    ) -> io::Result<()> {
        write_response_frame(io, response, &AtomicU64::default(), &self.unsent).await
    }
}
