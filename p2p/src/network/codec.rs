//! Requests and responses on a stream: a `u32` length, then the message.

use std::io;

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use libp2p::{StreamProtocol, request_response};
use zpu_consensus::{RuleError, encode};

use crate::{
    limits::MAX_REQUEST_SIZE,
    wire::{Request, Response},
};

/// libp2p makes a copy for each stream.
#[derive(Clone, Default)]
pub(super) struct Codec {
    /// Follows from the request that was written, so that a peer cannot make us hold megabytes
    /// in answer to a small question.
    response_limit: usize,
}

/// A message as it was read. An error is the peer's fault; the stream's own failures are apart.
pub(super) type Read<M> = Result<M, RuleError>;

async fn read<M>(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
    decode: fn(&[u8]) -> Result<M, RuleError>,
) -> io::Result<Read<M>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    let length = u32::from_le_bytes(length) as usize;
    if length > limit {
        let reason = format!("a message of {length} bytes, above {limit}");
        return Ok(Err(RuleError::Malformed { reason }));
    }
    // The buffer grows with what arrives, so a length alone reserves nothing.
    let mut bytes = Vec::new();
    stream.take(length as u64).read_to_end(&mut bytes).await?;
    if bytes.len() < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(decode(&bytes))
}

async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: Read<impl borsh::BorshSerialize>,
) -> io::Result<()> {
    let message = message.map_err(io::Error::other)?;
    let framed = encode(&(borsh::object_length(&message)? as u32, &message));
    drop(message);
    stream.write_all(&framed).await
}

impl request_response::Codec for Codec {
    type Protocol = StreamProtocol;
    type Request = Read<Request>;
    type Response = Read<Response>;

    async fn read_request<T>(&mut self, _: &StreamProtocol, io: &mut T) -> io::Result<Read<Request>>
    where
        T: AsyncRead + Unpin + Send,
    {
        read(io, MAX_REQUEST_SIZE, Request::decode).await
    }

    async fn read_response<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Read<Response>>
    where
        T: AsyncRead + Unpin + Send,
    {
        read(io, self.response_limit, Response::decode).await
    }

    async fn write_request<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        request: Read<Request>,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        self.response_limit = request.as_ref().map_or(0, Request::response_limit);
        write(io, request).await
    }

    async fn write_response<T>(
        &mut self,
        _: &StreamProtocol,
        io: &mut T,
        response: Read<Response>,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        write(io, response).await
    }
}
