//! Counts each reply against its listener's memory, from when it is built until it has been sent.
//!
//! Clients may ask for large replies and never read them. Once such replies fill the listener's share,
//! the newest request for another is refused. Small replies are always given.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

use super::error::ApiError;
use crate::budget::HttpShare;

/// A connection has one reply at a time, so replies up to this size are limited by the connections.
const SMALL: usize = 8 << 10;
/// A page of any list is smaller than this. Only larger replies draw on the memory for large ones.
const MEDIUM: usize = 512 << 10;
/// How long a request for a large reply waits for its turn and for memory.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Marks a reply that takes no memory of its own, or whose memory is counted already.
#[derive(Clone, Copy)]
pub(super) struct Counted;

/// A number of bytes that replies draw on.
#[derive(Clone)]
pub(super) struct Memory {
    size: usize,
    free: Arc<Semaphore>,
}

impl Memory {
    pub(super) fn new(size: usize) -> Self {
        Self { size, free: Arc::new(Semaphore::new(size)) }
    }

    /// A reply that is larger than the whole takes the whole, or it could never be sent.
    fn part_for(&self, bytes: usize) -> u32 {
        bytes.min(self.size) as u32
    }

    fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(self.part_for(bytes)).ok()
    }

    async fn take_by(&self, bytes: usize, deadline: Instant) -> Option<OwnedSemaphorePermit> {
        let taking = self.free.clone().acquire_many_owned(self.part_for(bytes));
        timeout_at(deadline, taking).await.ok()?.ok()
    }
}

/// What the replies on one connection draw on.
#[derive(Clone)]
pub(super) struct Replies {
    medium: Memory,
    large: Memory,
    /// The limit of this one client, if it is on another machine.
    own: Option<Memory>,
    /// A large reply's size is known only once it is built, so one is built at a time.
    block_turn: Arc<Semaphore>,
    /// Apart from the blocks' turn, so that readers of blocks do not hold up monitoring.
    report_turn: Arc<Semaphore>,
}

/// A reply's bytes, which give their memory back when the connection has sent or dropped them.
struct Unsent {
    bytes: Vec<u8>,
    _lease: Lease,
}

struct Lease {
    _shared: OwnedSemaphorePermit,
    _own: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Replies {
    pub(super) fn new(share: &HttpShare) -> Self {
        Self {
            medium: Memory::new(share.medium_replies),
            large: Memory::new(share.large_replies),
            own: None,
            block_turn: Arc::new(Semaphore::new(1)),
            report_turn: Arc::new(Semaphore::new(1)),
        }
    }

    /// The same memory, for a client that may also have a limit of its own.
    pub(super) fn for_client(&self, own: Option<Memory>) -> Self {
        Self { own, ..self.clone() }
    }

    /// Counts a reply that is built already, or gives a refusal in its place.
    pub(super) async fn count(&self, method: &Method, response: Response) -> Response {
        // Any other method may have changed the node, and its caller must learn how.
        if method != Method::GET {
            return response;
        }
        self.hold(response, None).await
    }

    /// Builds a reply that holds a large block. The request waits for its turn, and then for memory.
    pub(super) async fn of_large_block(
        &self,
        build: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        self.in_turn(&self.block_turn, build).await
    }

    async fn in_turn(
        &self,
        turns: &Arc<Semaphore>,
        build: impl Future<Output = Response> + Send + 'static,
    ) -> Response {
        let deadline = Instant::now() + LONGEST_WAIT;
        let Ok(turn) = timeout_at(deadline, turns.clone().acquire_owned()).await else {
            return refusal(HeaderMap::new());
        };
        // In a task of its own, so that the turn lasts as long as the work, even if the client leaves.
        match tokio::spawn(async move { (build.await, turn) }).await {
            Ok((response, _turn)) => self.hold(response, Some(deadline)).await,
            Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }

    /// Ties a reply's bytes to memory, for which it waits until `deadline` if there is one.
    async fn hold(&self, response: Response, deadline: Option<Instant>) -> Response {
        // A stream has no size. The connection's buffer bounds it.
        let size = response.body().size_hint().exact().unwrap_or(0) as usize;
        if size <= SMALL || response.extensions().get::<Counted>().is_some() {
            return response;
        }
        let (mut head, body) = response.into_parts();
        let Some(_lease) = self.lease(size, deadline).await else { return refusal(head.headers) };
        let Ok(bytes) = to_bytes(body, size).await else { return refusal(head.headers) };
        let mut bytes = Vec::from(bytes);
        bytes.shrink_to_fit();
        head.extensions.insert(Counted);
        Response::from_parts(head, Body::from(Bytes::from_owner(Unsent { bytes, _lease })))
    }

    async fn lease(&self, size: usize, deadline: Option<Instant>) -> Option<Lease> {
        // A client's own memory is never waited for, or one client could keep the turn from all others.
        let _own = match &self.own {
            Some(own) => Some(own.take(size)?),
            None => None,
        };
        let memory = if size <= MEDIUM { &self.medium } else { &self.large };
        let _shared = match deadline {
            Some(deadline) => memory.take_by(size, deadline).await?,
            None => memory.take(size)?,
        };
        Some(Lease { _shared, _own })
    }
}

/// A layer for a route whose reply grows with the number of rigs.
pub(super) async fn report_in_turn(
    Extension(replies): Extension<Replies>,
    request: Request,
    next: Next,
) -> Response {
    replies.in_turn(&replies.report_turn, next.run(request)).await
}

/// `headers` are those of the reply that it replaces, which say who may read it.
fn refusal(mut headers: HeaderMap) -> Response {
    for name in [header::CONTENT_LENGTH, header::CONTENT_TYPE, header::CONTENT_DISPOSITION] {
        headers.remove(name);
    }
    headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    let message = "too many large replies wait to be read: try again in a moment";
    (headers, ApiError::too_many(message)).into_response()
}
