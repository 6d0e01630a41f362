//! Requests and responses on a stream.
//!
//! A response's limit follows from the request that it answers, and its length is checked before
//! any of it is read. Its bytes are counted as they pass, which shows sync that a peer is not
//! stalling.

use std::{
    io,
    sync::{Arc, atomic::AtomicU64},
};

use futures::{AsyncRead, AsyncWrite};
use libp2p::{StreamProtocol, request_response};
use zpu_consensus::{RuleError, encode};

use super::{
    frame::{
        Traffic, read_bytes, read_length, while_progressing, write_request_frame,
        write_response_frame,
    },
    unsent::UnsentResponses,
};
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
#[derive(Clone)]
pub(super) struct RequestCodec {
    response_limit: usize,
    asked_for_headers: bool,
    traffic: Arc<Traffic>,
    unsent: UnsentResponses,
}

impl RequestCodec {
    pub(super) fn new(unsent: UnsentResponses) -> Self {
        Self { response_limit: 0, asked_for_headers: false, traffic: Arc::default(), unsent }
    }
}

fn too_long(length: usize, limit: usize) -> RuleError {
    RuleError::Malformed { reason: format!("a message of {length} bytes, above {limit}") }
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
        let message = request.message.map_err(io::Error::other)?;
        self.response_limit = message.response_limit();
        self.asked_for_headers = matches!(message, Request::Headers(_));
        self.traffic = request.traffic;
        write_request_frame(stream, encode(&message), &self.traffic.sent).await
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
        // The message is dropped here, so that only its bytes wait for the peer.
        let bytes = encode(&response.message.map_err(io::Error::other)?);
        write_response_frame(stream, bytes, &response.traffic.sent, &self.unsent).await
    }
}

#[cfg(test)]
mod tests {
    use std::{
        pin::Pin,
        sync::atomic::{AtomicUsize, Ordering},
        task::{Context, Poll},
    };

    use futures::{FutureExt, future::LocalBoxFuture};
    use request_response::Codec as _;
    use zpu_consensus::{Hash, Header, Transaction};

    use super::*;
    use crate::{
        limits::{MAX_HEADERS, MAX_UNSENT_BYTES},
        network::frame::BytesCodec,
        wire::{Offer, Status, StatusMessage},
    };

    const PROTOCOL: StreamProtocol = StreamProtocol::new("/zpu/1/00/request/2");

    struct Exchange {
        written: Vec<u8>,
        response: Result<Response, RuleError>,
    }

    /// Writes a request, and reads `answer` as its response.
    fn exchange(request: Request, answer: &[u8]) -> Exchange {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let mut codec = RequestCodec::new(UnsentResponses::new(MAX_UNSENT_BYTES));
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

    /// A stream whose reader takes this many more bytes.
    struct SlowStream(Arc<AtomicUsize>);

    impl AsyncWrite for SlowStream {
        fn poll_write(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            let taken = bytes.len().min(self.0.load(Ordering::Relaxed));
            if taken == 0 {
                return Poll::Pending;
            }
            self.0.fetch_sub(taken, Ordering::Relaxed);
            Poll::Ready(Ok(taken))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    #[derive(Debug, PartialEq)]
    enum Delivery {
        Waiting,
        Sent,
        Dropped,
    }

    /// A response on its way to a peer that reads only when it is told to.
    struct Sending {
        readable: Arc<AtomicUsize>,
        write: LocalBoxFuture<'static, io::Result<()>>,
    }

    impl Sending {
        fn start<C>(mut codec: C, response: C::Response) -> Self
        where
            C: request_response::Codec<Protocol = StreamProtocol> + 'static,
        {
            let readable = Arc::new(AtomicUsize::new(0));
            let mut stream = SlowStream(readable.clone());
            let write = async move { codec.write_response(&PROTOCOL, &mut stream, response).await };
            let mut sending = Self { readable, write: write.boxed_local() };
            assert_eq!(sending.read(0), Delivery::Waiting);
            sending
        }

        fn read(&mut self, bytes: usize) -> Delivery {
            self.readable.store(bytes, Ordering::Relaxed);
            match self.write.as_mut().now_or_never() {
                None => Delivery::Waiting,
                Some(Ok(())) => Delivery::Sent,
                Some(Err(_)) => Delivery::Dropped,
            }
        }
    }

    #[test]
    fn unread_responses_of_all_protocols_share_a_limit_and_make_room_for_those_that_are_read() {
        const SIZE: usize = MAX_HEADERS * Header::SIZE;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let _runtime = runtime.enter();
        // Three responses fit, with their tags and counts.
        let unsent = UnsentResponses::new(3 * SIZE + 100);
        let headers = || {
            let response = Response::Headers(vec![Header::default(); MAX_HEADERS]);
            let envelope = Envelope::outgoing(response, Arc::default());
            Sending::start(RequestCodec::new(unsent.clone()), envelope)
        };
        let answer = |size: usize| {
            let codec = BytesCodec { question_limit: 0, answer_limit: 0, unsent: unsent.clone() };
            Sending::start(codec, vec![0; size])
        };

        let mut slow = headers();
        let mut unread_headers = headers();
        let mut unread_answer = answer(SIZE);
        // Progress is ordered by the clock, which has to move on.
        std::thread::sleep(std::time::Duration::from_millis(1));
        assert_eq!(slow.read(SIZE / 2), Delivery::Waiting);
        assert_eq!(unread_headers.read(0), Delivery::Waiting);

        let mut large = answer(2 * SIZE);
        assert_eq!(unread_headers.read(0), Delivery::Dropped);
        assert_eq!(unread_answer.read(0), Delivery::Dropped);
        assert_eq!(large.read(usize::MAX), Delivery::Sent);

        // What has been sent has given its room back.
        let _next = answer(2 * SIZE);
        assert_eq!(slow.read(0), Delivery::Waiting);
        assert_eq!(slow.read(usize::MAX), Delivery::Sent);
    }
}
