//! Keeps one visitor from using up the explorer. It asks nobody for a token, a host name or an origin.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::{Arc, Once},
    time::Duration,
};

use axum::{
    body::Body,
    extract::{ConnectInfo, Request, State},
    http::{HeaderValue, Method, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use parking_lot::Mutex;
use tower_http::cors::{Any, CorsLayer};
use zpu_support::bucket::client_of;

use crate::http::{
    access::Caller,
    clients::{FORWARDED_FOR, Rates, client_behind},
    error::ApiError,
    guard::add_usual_headers,
};

const EVENTS: &str = "/v1/events";
/// This is enough for an office behind one address, and only a sixteenth of all streams.
const STREAMS_OF_ONE_VISITOR: usize = 128;
const PREFLIGHT_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Guard {
    proxies: Vec<IpAddr>,
    rates: Rates,
    /// How many event streams each visitor has open; never zero.
    streams: Mutex<HashMap<IpAddr, usize>>,
    untrusted_proxy_warning: Once,
}

/// One of a visitor's streams. It is given back when dropped.
struct OpenStream {
    guard: Arc<Guard>,
    visitor: IpAddr,
}

impl Guard {
    pub(super) fn new(proxies: Vec<IpAddr>, rate: Option<u32>) -> Self {
        Self {
            proxies,
            rates: Rates::new(rate),
            streams: Mutex::default(),
            untrusted_proxy_warning: Once::new(),
        }
    }

    fn visitor(&self, from: IpAddr, request: &Request) -> IpAddr {
        let is_forwarded = request.headers().contains_key(FORWARDED_FOR);
        if is_forwarded && from.is_loopback() && !self.proxies.contains(&from) {
            self.untrusted_proxy_warning.call_once(|| {
                tracing::warn!(
                    "all of the proxy's visitors to the explorer count as one: pass --trusted-proxy {from}"
                );
            });
        }
        client_behind(from, request.headers(), &self.proxies)
    }

    fn open_stream(self: &Arc<Self>, address: IpAddr) -> Option<OpenStream> {
        let visitor = client_of(address);
        let mut streams = self.streams.lock();
        let open = streams.entry(visitor).or_default();
        // As with connections, this machine may speak for many.
        if *open >= STREAMS_OF_ONE_VISITOR && !address.is_loopback() {
            return None;
        }
        *open += 1;
        Some(OpenStream { guard: self.clone(), visitor })
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        let mut streams = self.guard.streams.lock();
        let Some(open) = streams.get_mut(&self.visitor) else { return };
        *open -= 1;
        if *open == 0 {
            streams.remove(&self.visitor);
        }
    }
}

/// Lets every site's pages read the replies. That is safe, as no request here has more rights than
/// a stranger's.
pub(super) fn any_site() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .expose_headers([header::RETRY_AFTER])
        .max_age(PREFLIGHT_LIFETIME)
}

/// Runs before every route.
pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    request.extensions_mut().insert(Caller::VISITOR);
    let visitor = guard.visitor(from.ip().to_canonical(), &request);
    let is_for_data = request.uri().path().starts_with("/v1/");
    let mut response = if request.uri().path() == EVENTS {
        match guard.open_stream(visitor) {
            Some(stream) => hold_until_closed(next.run(request).await, stream),
            None => ApiError::too_many("your address has too many pages open").into_response(),
        }
    } else {
        match guard.rates.count_request(visitor) {
            Ok(()) => next.run(request).await,
            Err(error) => error.into_response(),
        }
    };
    // A browser would keep this connection beside its stream, and so take the places of two pages.
    if is_for_data {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    add_usual_headers(&mut response);
    response
}

/// Keeps `stream` counted until the body of the response is dropped.
fn hold_until_closed(response: Response, stream: OpenStream) -> Response {
    if !response.status().is_success() {
        return response;
    }
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _held = &stream;
        }))
    })
}
