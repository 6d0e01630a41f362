//! A message on a stream: a `u32` length, then its bytes.

use std::{
    io,
    pin::pin,
    sync::atomic::{AtomicU64, Ordering},
};

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{StreamProtocol, request_response};

use crate::limits::{LEAST_PROGRESS, REQUEST_TIMEOUT};

const CHUNK: usize = 16 << 10;

/// Bytes of responses, counted as they pass.
#[derive(Debug, Default)]
pub(super) struct Traffic {
    pub(super) received: AtomicU64,
    pub(super) sent: AtomicU64,
}

/// Runs `work` for as long as `count` grows by enough in every so many [`REQUEST_TIMEOUT`]s. The count
/// may be shared, as one stream can wait behind another.
pub(super) async fn while_progressing<T>(
    count: &AtomicU64,
    timeouts: u32,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let mut work = pin!(work);
    loop {
        let before = count.load(Ordering::Relaxed);
        match tokio::time::timeout(timeouts * REQUEST_TIMEOUT, &mut work).await {
            Ok(result) => return result,
            Err(_) if count.load(Ordering::Relaxed) >= before + LEAST_PROGRESS => {}
            Err(_) => return Err(io::ErrorKind::TimedOut.into()),
        }
    }
}

/// A reader makes room in large steps, so a write has three times as long to progress.
pub(super) async fn write_bytes(
    stream: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
    count: &AtomicU64,
) -> io::Result<()> {
    let write = async {
        for chunk in bytes.chunks(4 * CHUNK) {
            stream.write_all(chunk).await?;
            count.fetch_add(chunk.len() as u64, Ordering::Relaxed);
        }
        Ok(())
    };
    while_progressing(count, 3, write).await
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
        bytes.resize(length.min(filled + CHUNK), 0);
        let read = stream.read(&mut bytes[filled..]).await?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        bytes.truncate(filled + read);
        count.fetch_add(read as u64, Ordering::Relaxed);
    }
    Ok(bytes)
}

async fn read(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<Vec<u8>> {
    let count = AtomicU64::default();
    let read = async {
        match read_length(stream).await? {
            length if length > limit => {
                Err(io::Error::other(format!("{length} bytes, above {limit}")))
            }
            length => read_bytes(stream, length, &count).await,
        }
    };
    while_progressing(&count, 1, read).await
}

async fn write(stream: &mut (impl AsyncWrite + Unpin), bytes: Vec<u8>) -> io::Result<()> {
    write_bytes(stream, &zpu_consensus::encode(&bytes), &AtomicU64::default()).await
}

/// The codec of a protocol whose messages are decoded elsewhere, and have at most these sizes.
#[derive(Clone, Default)]
pub(super) struct Frames<const REQUEST: usize, const RESPONSE: usize>;

impl<const REQUEST: usize, const RESPONSE: usize> request_response::Codec
    for Frames<REQUEST, RESPONSE>
{
    type Protocol = StreamProtocol;
    type Request = Vec<u8>;
    type Response = Vec<u8>;

    async fn read_request<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<u8>> {
        read(io, REQUEST).await
    }

    async fn read_response<T: AsyncRead + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Vec<u8>> {
        read(io, RESPONSE).await
    }

    async fn write_request<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        request: Vec<u8>,
    ) -> io::Result<()> {
        write(io, request).await
    }

    async fn write_response<T: AsyncWrite + Unpin + Send>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        response: Vec<u8>,
    ) -> io::Result<()> {
        write(io, response).await
    }
}
