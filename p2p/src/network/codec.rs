//! Requests and responses on a stream: a `u32` length, then the message.

use std::{
    io,
    sync::{Arc, atomic::AtomicU64},
};

use borsh::{BorshDeserialize, BorshSerialize};
use futures::{AsyncRead, AsyncWrite};
use libp2p::{StreamProtocol, request_response};
use zpu_consensus::{Header, RuleError, encode};

use super::frame::{Traffic, read_bytes, read_length, while_progressing, write_bytes};
use crate::{
    limits::{MAX_REQUEST_SIZE, MAX_RESPONSE_SIZE, ROOM_TO_GROW},
    wire::{Offer, Request, Response, at_most},
};

/// libp2p makes a copy for each stream.
#[derive(Clone, Default)]
pub(super) struct Codec {
    /// Follows from the request that was written, so that a peer cannot make us hold megabytes
    /// in answer to a small question.
    response_limit: usize,
    asked_for_headers: bool,
    traffic: Arc<Traffic>,
}

/// A message, and if it is a status, what its sender offers and the time on its clock.
#[derive(Debug)]
pub(super) struct Framed<M> {
    pub(super) message: M,
    pub(super) offer: Offer,
    /// Milliseconds since 1970.
    pub(super) clock_ms: Option<u64>,
    /// For a message that is sent, the counts of its peer.
    pub(super) traffic: Arc<Traffic>,
}

/// A message as it was read. An error is the peer's fault; the stream's own failures are apart.
pub(super) type Read<M> = Result<Framed<M>, RuleError>;

/// Both kinds of message start with this if they are a status.
const STATUS_TAG: u8 = 0;

fn is_second(protocol: &StreamProtocol) -> bool {
    protocol.as_ref().ends_with("/request/2")
}

fn decode<M>(
    protocol: &StreamProtocol,
    mut bytes: &[u8],
    read: fn(&mut &[u8]) -> Result<M, RuleError>,
) -> Read<M> {
    let has_offer = is_second(protocol) && bytes.first() == Some(&STATUS_TAG);
    let message = read(&mut bytes)?;
    let offer = if has_offer { Offer::deserialize(&mut bytes)? } else { Offer::default() };
    let clock_ms = has_offer.then(|| u64::deserialize(&mut bytes).ok()).flatten();
    if !is_second(protocol) {
        at_most("bytes after the message", bytes.len(), 0)?;
    }
    Ok(Framed { message, offer, clock_ms, traffic: Arc::default() })
}

/// The limit of a message that has this limit on the first protocol.
fn limit_on(protocol: &StreamProtocol, limit: usize) -> usize {
    limit + if is_second(protocol) { ROOM_TO_GROW } else { 0 }
}

fn too_long(length: usize, limit: usize) -> RuleError {
    RuleError::Malformed { reason: format!("a message of {length} bytes, above {limit}") }
}

fn ends_in_later_header(response: &Framed<Response>) -> bool {
    let Response::Headers(headers) = &response.message else { return false };
    headers.last().is_some_and(|last| last.version > Header::VERSION)
}

async fn write(
    protocol: &StreamProtocol,
    stream: &mut (impl AsyncWrite + Unpin),
    framed: Read<impl BorshSerialize>,
) -> io::Result<()> {
    let Framed { message, offer, clock_ms, traffic } = framed.map_err(io::Error::other)?;
    let mut bytes = encode(&(0u32, message));
    if is_second(protocol) && bytes[4] == STATUS_TAG {
        offer.serialize(&mut bytes)?;
        bytes.extend(clock_ms.iter().flat_map(|time| time.to_le_bytes()));
    }
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    write_bytes(stream, &bytes, &traffic.sent).await
}

impl request_response::Codec for Codec {
    type Protocol = StreamProtocol;
    type Request = Read<Request>;
    type Response = Read<Response>;

    async fn read_request<T>(
        &mut self,
        protocol: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Read<Request>>
    where
        T: AsyncRead + Unpin + Send,
    {
        let count = AtomicU64::default();
        let read = async {
            let (length, limit) = (read_length(io).await?, limit_on(protocol, MAX_REQUEST_SIZE));
            if length > limit {
                return Ok(Err(too_long(length, limit)));
            }
            Ok(decode(protocol, &read_bytes(io, length, &count).await?, Request::read))
        };
        while_progressing(&count, 1, read).await
    }

    async fn read_response<T>(
        &mut self,
        protocol: &StreamProtocol,
        io: &mut T,
    ) -> io::Result<Read<Response>>
    where
        T: AsyncRead + Unpin + Send,
    {
        let count = &self.traffic.received;
        let read = async {
            let (length, limit) = (read_length(io).await?, limit_on(protocol, self.response_limit));
            if length <= limit {
                return Ok(decode(protocol, &read_bytes(io, length, count).await?, Response::read));
            }
            // Headers of a later version may be longer than ours. The start shows whether these are.
            let mut start = None;
            if self.asked_for_headers && length <= MAX_RESPONSE_SIZE {
                start = decode(protocol, &read_bytes(io, limit, count).await?, Response::read).ok();
            }
            Ok(start.filter(ends_in_later_header).ok_or_else(|| too_long(length, limit)))
        };
        while_progressing(count, 1, read).await
    }

    async fn write_request<T>(
        &mut self,
        protocol: &StreamProtocol,
        io: &mut T,
        request: Read<Request>,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        if let Ok(Framed { message, traffic, .. }) = &request {
            self.traffic = traffic.clone();
            self.response_limit = message.response_limit();
            self.asked_for_headers = matches!(message, Request::Headers(_));
        }
        write(protocol, io, request).await
    }

    async fn write_response<T>(
        &mut self,
        protocol: &StreamProtocol,
        io: &mut T,
        response: Read<Response>,
    ) -> io::Result<()>
    where
        T: AsyncWrite + Unpin + Send,
    {
        write(protocol, io, response).await
    }
}

#[cfg(test)]
mod tests {
    use request_response::Codec as _;
    use zpu_consensus::{Hash, Transaction};

    use super::*;
    use crate::wire::Status;

    const FIRST: StreamProtocol = StreamProtocol::new("/zpu/1/00/request");
    const SECOND: StreamProtocol = StreamProtocol::new("/zpu/1/00/request/2");
    const TIP: Status = Status { best_hash: Hash::ZERO, height: 7, total_work: 9 };

    fn block_on<T>(work: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
    }

    /// Writes a request, and reads `answer` as its response. Also gives what was written.
    fn exchange(
        protocol: &StreamProtocol,
        message: Request,
        answer: &[u8],
    ) -> (Vec<u8>, Read<Response>) {
        let (mut codec, mut written) = (Codec::default(), Vec::new());
        let request = Ok(Framed {
            message,
            offer: Offer::default(),
            clock_ms: Some(3),
            traffic: Arc::default(),
        });
        block_on(codec.write_request(protocol, &mut written, request)).unwrap();
        (written, block_on(codec.read_response(protocol, &mut &encode(&answer)[..])).unwrap())
    }

    #[test]
    fn only_the_second_protocol_carries_an_offer_and_ignores_what_follows() {
        let offer = Offer { services: 0xff, earliest_body: 5, has_caught_up: false };
        let grown = encode(&(Response::Status(TIP), offer, 4u64, [1u8; 100]));
        let (written, response) = exchange(&SECOND, Request::Status(TIP), &grown);
        assert_eq!(written[4..], encode(&(Request::Status(TIP), Offer::default(), 3u64)));
        assert_eq!(
            response.map(|read| (read.message, read.offer, read.clock_ms)),
            Ok((Response::Status(TIP), offer, Some(4)))
        );

        let (written, response) = exchange(&FIRST, Request::Status(TIP), &grown);
        assert_eq!((written.len(), response.is_err()), (4 + 57, true));
        let plain = exchange(&FIRST, Request::Status(TIP), &encode(&Response::Status(TIP))).1;
        assert!(plain.unwrap().offer.has_caught_up, "it is too old to say");
    }

    #[test]
    fn later_headers_of_any_size_and_later_transactions_are_nobodys_fault() {
        let ours = zpu_genesis::builtin("dev").unwrap().genesis().header;
        let transfer = Transaction::decode(&[0; Transaction::SIZE]).unwrap();
        for protocol in [&FIRST, &SECOND] {
            for size in [8, Header::SIZE, 400] {
                let later = [&2u32.to_le_bytes()[..], &vec![7; size - 4]].concat().repeat(2047);
                let answer = [encode(&(1u8, 2048u32, ours)), later].concat();
                let read = exchange(protocol, Request::Headers(Vec::new()), &answer).1.unwrap();
                assert!(
                    matches!(&read.message, Response::Headers(all) if all.len() == 2 && all[0] == ours)
                );
                assert!(ends_in_later_header(&read));
            }
            let padded = [encode(&Response::Headers(vec![ours])), vec![0; 400_000]].concat();
            assert!(exchange(protocol, Request::Headers(Vec::new()), &padded).1.is_err());

            let bodies = encode(&(2u8, 2u32, vec![&transfer], 1u32, [9u8; 20]));
            let read = exchange(protocol, Request::Bodies(Vec::new()), &bodies).1.unwrap();
            assert_eq!(read.message, Response::Bodies(vec![vec![transfer.clone()]]));
        }
    }
}
