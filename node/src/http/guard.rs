//! Who may ask, and how often.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Instant,
};

use axum::{
    extract::{ConnectInfo, FromRequestParts, Request, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use hashlink::LruCache;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use zpu_plumbing::bucket::{Bucket, client_of};

use super::{ApiError, web};

/// A client may run this far ahead of its rate.
const BURST_SECONDS: u32 = 4;
/// Clients whose rate is tracked. The one that has been quiet longest makes room.
const MAX_CLIENTS: usize = 16_384;

pub(crate) struct Guard {
    loopback: bool,
    hosts: Vec<String>,
    origins: Vec<String>,
    token: Option<String>,
    /// Requests a second, if there is a limit.
    rate: Option<u32>,
    clients: Mutex<LruCache<IpAddr, Bucket>>,
}

impl Guard {
    /// `hosts` are the names besides `localhost` by which the API may be called, `origins` the other
    /// sites that may call it, and `rate` the requests that an address may make in a second.
    pub(crate) fn new(
        loopback: bool,
        hosts: Vec<String>,
        origins: Vec<String>,
        token: Option<String>,
        rate: Option<u32>,
    ) -> Self {
        let (rate, clients) =
            (rate.filter(|&rate| rate > 0), Mutex::new(LruCache::new(MAX_CLIENTS)));
        Self { loopback, hosts, origins, token, rate, clients }
    }

    fn admit(&self, client: IpAddr, request: &Request) -> Result<(), ApiError> {
        let text =
            |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbidden =
            |message| Err(ApiError::new(StatusCode::FORBIDDEN, "unauthorized", message));
        if !self.within_rate(client) {
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "rate_limited",
                "too many requests: slow down",
            ));
        }
        // A page whose own name was made to resolve to us would otherwise count as ours.
        let host = text("host").unwrap_or_default();
        if !self.is_ours(host) {
            return forbidden("the Host header names another server; allow a name with --api-host");
        }
        // A browser says so itself, where the connection is private enough.
        let own_page = |origin: &str| {
            text("sec-fetch-site") == Some("same-origin") || self.is_own_origin(origin, host)
        };
        // What a page embeds, such as an image, is fetched with no Origin. A link is harmless.
        let embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        if self.invited(request).is_some() {
            // A browser asks first, and without the token.
            if request.method() == Method::OPTIONS {
                return Ok(());
            }
        } else if embedded || !text("origin").is_none_or(own_page) {
            return forbidden(
                "requests from other sites' pages are refused; allow a site with --api-cors",
            );
        }
        let path = request.uri().path();
        if let Some(token) = &self.token
            && !(web::serves(path) || matches!(path, "/health" | "/ready"))
        {
            let given = text("authorization").and_then(|value| value.split_once(' '));
            let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            if !given
                .is_some_and(|(_, given)| given.trim().as_bytes().ct_eq(token.as_bytes()).into())
            {
                let message = "the bearer token is missing or wrong";
                return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
            }
        }
        Ok(())
    }

    /// The request's origin, if it is one of `--api-cors`.
    fn invited(&self, request: &Request) -> Option<HeaderValue> {
        let origin = request.headers().get(header::ORIGIN)?;
        self.origins.iter().any(|allowed| origin == allowed).then(|| origin.clone())
    }

    /// Whether an admitted request has the token, or was made on this machine and not through a proxy
    /// or by another site.
    fn is_operator(&self, client: IpAddr, request: &Request) -> bool {
        let headers = request.headers();
        let host =
            headers.get("host").and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
        let is_by_name = host.is_some_and(|host| {
            self.hosts.iter().any(|name| name.eq_ignore_ascii_case(host.host()))
        });
        let is_forwarded = ["forwarded", "x-forwarded-for", "x-real-ip", "via"]
            .iter()
            .any(|name| headers.contains_key(*name));
        let is_other = is_by_name || is_forwarded || self.invited(request).is_some();
        self.token.is_some() || (client.to_canonical().is_loopback() && !is_other)
    }

    /// A proxy may pass on the browser's `Host` without its port, or put our own address there.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let origin = origin.split_once("://").and_then(|(_, rest)| rest.parse::<Authority>().ok());
        let (Some(origin), Ok(host)) = (origin, host.parse::<Authority>()) else { return false };
        if origin.host().eq_ignore_ascii_case(host.host()) {
            host.port().is_none() || host.port_u16() == origin.port_u16()
        } else {
            self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(origin.host()))
        }
    }

    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let ip = name.trim_matches(['[', ']']).parse::<IpAddr>();
        ip.is_ok_and(|ip| ip.is_loopback() || !self.loopback)
            || name.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    fn within_rate(&self, client: IpAddr) -> bool {
        let Some(rate) = self.rate else { return true };
        let (client, mut clients, now) = (client_of(client), self.clients.lock(), Instant::now());
        let full = || Bucket::full(rate.saturating_mul(BURST_SECONDS), rate, now);
        let mut bucket = clients.remove(&client).unwrap_or_else(full);
        let is_allowed = bucket.take(1, now);
        clients.insert(client, bucket);
        is_allowed
    }
}

/// A route that takes this is for the node's operator alone.
#[derive(Clone)]
pub(super) struct Operator;

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let message = "only this machine may do that, unless the node has --api-token-file";
        parts
            .extensions
            .remove()
            .ok_or_else(|| ApiError::new(StatusCode::FORBIDDEN, "unauthorized", message))
    }
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    if guard.is_operator(client.ip(), &request) {
        request.extensions_mut().insert(Operator);
    }
    let invited = guard.invited(&request);
    let mut response = match guard.admit(client.ip(), &request) {
        Ok(()) if invited.is_some() && request.method() == Method::OPTIONS => {
            let terms = [
                (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE"),
                (header::ACCESS_CONTROL_ALLOW_HEADERS, "authorization, content-type"),
                (header::ACCESS_CONTROL_MAX_AGE, "600"),
            ];
            (StatusCode::NO_CONTENT, terms).into_response()
        }
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let extra = match response.status() {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    response.headers_mut().extend(invited.map(|it| (header::ACCESS_CONTROL_ALLOW_ORIGIN, it)));
    let always = [
        (header::VARY, "origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    for (name, value) in always.into_iter().chain(extra) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
