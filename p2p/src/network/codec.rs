//! Requests and responses on a stream.
//!
//! A response's limit follows from the request that it answers, and its length is checked before
//! any of it is read. Its bytes are counted as they pass, which shows sync that a peer is not
//! stalling.

use std::{
    io,
    sync::{Arc, atomic::AtomicU64},
};

use borsh::BorshSerialize;
use futures::{AsyncRead, AsyncWrite};
use libp2p::{StreamProtocol, request_response};
use zpu_consensus::{RuleError, encode};

use super::frame::{Traffic, read_bytes, read_length, while_progressing, write_frame};
use crate::{
    limits::{MAX_REQUEST_SIZE, MAX_RESPONSE_SIZE, REQUEST_TIMEOUT, ROOM_TO_GROW},
    wire::{Request, Response},
};

/// A message on its way in or out. libp2p has one type for both directions.
#[derive(Debug)]
pub(super) struct Envelope<M> {
    /// An error is the sender's fault. A failure of the stream itself is reported apart.
    pub(super) message: Result<M, RuleError>,
    /// For a message that we send: where its stream's bytes are counted.
    traffic: Arc<Traffic>,
}

impl<M> Envelope<M> {
    pub(super) fn outgoing(message: M, traffic: Arc<Traffic>) -> Self {
        Self { message: Ok(message), traffic }
    }

    fn incoming(message: Result<M, RuleError>) -> Self {
        Self { message, traffic: Arc::default() }
    }
}

/// libp2p makes a copy for each stream, which remembers the request that was written to it.
#[derive(Clone, Default)]
pub(super) struct RequestCodec {
    response_limit: usize,
    asked_for_headers: bool,
    traffic: Arc<Traffic>,
}

fn too_long(length: usize, limit: usize) -> RuleError {
    RuleError::Malformed { reason: format!("a message of {length} bytes, above {limit}") }
}

async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    envelope: Envelope<impl BorshSerialize>,
) -> io::Result<()> {
    let bytes = encode(&envelope.message.map_err(io::Error::other)?);
    write_frame(stream, bytes, &envelope.traffic.sent).await
}

impl request_response::Codec for RequestCodec {
    type Protocol = StreamProtocol;
    type Request = Envelope<Request>;
    type Response = Envelope<Response>;

    async fn read_request<T>(
        &mut self,
        _: &StreamProtocol,
        stream: &mut T,
    ) -> io::Result<Self::Request>
    where
        T: AsyncRead + Unpin + Send,
    {
        let count = AtomicU64::default();
        let limit = MAX_REQUEST_SIZE + ROOM_TO_GROW;
        let read = async {
            let length = read_length(stream).await?;
            if length > limit {
                return Ok(Err(too_long(length, limit)));
            }
            Ok(Request::decode(&read_bytes(stream, length, &count).await?))
        };
        while_progressing(&count, REQUEST_TIMEOUT, read).await.map(Envelope::incoming)
    }

    async fn read_response<T>(
        &mut self,
        _: &StreamProtocol,
        stream: &mut T,
    ) -> io::Result<Self::Response>
    where
        T: AsyncRead + Unpin + Send,
    {
        let count = &self.traffic.received;
        let limit = self.response_limit;
        let read = async {
            let length = read_length(stream).await?;
            if length <= limit {
                return Ok(Response::decode(&read_bytes(stream, length, count).await?));
            }
            // Headers of a later version may be longer than ours. The start shows whether these
            // are.
            if self.asked_for_headers && length <= MAX_RESPONSE_SIZE {
                let start = Response::decode(&read_bytes(stream, limit, count).await?);
                if start.as_ref().is_ok_and(Response::has_later_header) {
                    return Ok(start);
                }
            }
            Ok(Err(too_long(length, limit)))
        };
        while_progressing(count, REQUEST_TIMEOUT, read).await.map(Envelope::incoming)
    }

    async fn write_request<T>(
        &mut self,
        _: &StreamProtocol,
        stream: &mut T,
        request: Self::Request,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        if let Ok(message) = &request.message {
            self.response_limit = message.response_limit();
            self.asked_for_headers = matches!(message, Request::Headers(_));
            self.traffic = request.traffic.clone();
        }
        write(stream, request).await
    }

    async fn write_response<T>(
        &mut self,
        _: &StreamProtocol,
        stream: &mut T,
        response: Self::Response,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        write(stream, response).await
    }
}

#[cfg(test)]
mod tests {
    use request_response::Codec as _;
    use zpu_consensus::{Hash, Header, Transaction};

    use super::*;
    use crate::wire::{Offer, Status, StatusMessage};

    const PROTOCOL: StreamProtocol = StreamProtocol::new("/zpu/1/00/request/2");

    struct Exchange {
        written: Vec<u8>,
        response: Result<Response, RuleError>,
    }

    /// Writes a request, and reads `answer` as its response.
    fn exchange(request: Request, answer: &[u8]) -> Exchange {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mut codec = RequestCodec::default();
        let mut written = Vec::new();
        let request = Envelope::outgoing(request, Arc::default());
        runtime.block_on(codec.write_request(&PROTOCOL, &mut written, request)).unwrap();
        let frame = encode(&answer);
        let response = runtime.block_on(codec.read_response(&PROTOCOL, &mut &frame[..])).unwrap();
        Exchange { written, response: response.message }
    }

    #[test]
    fn a_message_follows_its_length_and_may_grow_up_to_its_limit() {
        let status = StatusMessage {
            status: Status { best_hash: Hash::ZERO, height: 7, total_work: 9 },
            offer: Offer { services: 0xff, earliest_body: 5, has_caught_up: false },
            clock_ms: Some(4),
            upgrades: Some(crate::wire::Upgrades { digest: Hash::ZERO, next: None }),
        };
        let request = Request::Status(status);
        let mut grown = encode(&Response::Status(status));
        grown.resize(request.response_limit(), 1);
        let Exchange { written, response } = exchange(request.clone(), &grown);
        assert_eq!(written[..4], [115, 0, 0, 0]);
        assert_eq!(written[4..], encode(&request));
        assert_eq!(response, Ok(Response::Status(status)));

        grown.push(1);
        assert!(exchange(request, &grown).response.is_err());
    }

    #[test]
    fn later_headers_of_any_size_and_later_transactions_are_nobodys_fault() {
        let ours = zpu_genesis::builtin("dev").unwrap().genesis().header;
        for size in [8, Header::SIZE, 400] {
            let mut later_header = encode(&2u32);
            later_header.resize(size, 7);
            let answer = [encode(&(1u8, 2048u32, ours)), later_header.repeat(2047)].concat();
            let response = exchange(Request::Headers(Vec::new()), &answer).response.unwrap();
            assert!(
                matches!(&response, Response::Headers(all) if all[0] == ours && all[1].version == 2)
            );
            assert!(response.has_later_header());
        }
        let padded = [encode(&Response::Headers(vec![ours])), vec![0; 400_000]].concat();
        assert!(exchange(Request::Headers(Vec::new()), &padded).response.is_err());

        let transfer = Transaction::decode(&[0; Transaction::SIZE]).unwrap();
        let bodies = encode(&(2u8, 2u32, vec![&transfer], 1u32, [9u8; 20]));
        let response = exchange(Request::Bodies(Vec::new()), &bodies).response;
        assert_eq!(response, Ok(Response::Bodies(vec![vec![transfer]])));
    }
}
