//! Which address a request comes from, and how often that address may ask.

use std::{net::IpAddr, time::Instant};

use axum::http::HeaderMap;
use hashlink::LruCache;
use parking_lot::Mutex;
use zpu_support::{
    bucket::{Bucket, client_of},
    proxy::client_address,
};

use super::error::ApiError;

pub(super) const FORWARDED_FOR: &str = "x-forwarded-for";
/// A client may run this far ahead of its rate.
const BURST_SECONDS: u32 = 4;
/// Clients whose rate is tracked. The one that has been quiet longest makes room.
const MAX_CLIENTS: usize = 16_384;

/// The client whose request has come from `from`, which may be one of the trusted `proxies`.
pub(super) fn client_behind(from: IpAddr, headers: &HeaderMap, proxies: &[IpAddr]) -> IpAddr {
    // A visitor's stray bytes must not hide the entry that a proxy has added to the same line.
    let lines = headers.get_all(FORWARDED_FOR).into_iter();
    let lines: Vec<_> = lines.map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    client_address(from, lines.iter().map(|line| &**line), proxies)
}

/// The rate of each address, or of each IPv6 /64.
pub(super) struct Rates {
    /// The requests that one may make in a second, if there is a limit.
    limit: Option<u32>,
    clients: Mutex<LruCache<IpAddr, Bucket>>,
}

impl Rates {
    pub(super) fn new(limit: Option<u32>) -> Self {
        Self { limit, clients: Mutex::new(LruCache::new(MAX_CLIENTS)) }
    }

    /// Refuses a request that is over its client's rate.
    pub(super) fn count_request(&self, client: IpAddr) -> Result<(), ApiError> {
        let Some(rate) = self.limit else { return Ok(()) };
        let client = client_of(client);
        let mut clients = self.clients.lock();
        let now = Instant::now();
        let full = || Bucket::full(rate.saturating_mul(BURST_SECONDS), rate, now);
        let mut bucket = clients.remove(&client).unwrap_or_else(full);
        let is_allowed = bucket.take(1, now);
        clients.insert(client, bucket);
        if is_allowed { Ok(()) } else { Err(ApiError::too_many("too many requests: slow down")) }
    }
}
