//! Who may ask, and how often.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

use super::{ApiError, web};

/// A client may run this far ahead of its rate.
const BURST: Duration = Duration::from_secs(4);
/// Clients whose rate is tracked. While all are active, newcomers are refused.
const MAX_CLIENTS: usize = 16_384;

pub(crate) struct Guard {
    loopback: bool,
    hosts: Vec<String>,
    token: Option<String>,
    /// The time that one request uses up, if there is a limit.
    cost: Option<Duration>,
    /// When each client will have paid for its requests so far.
    clients: Mutex<HashMap<IpAddr, Instant>>,
}

impl Guard {
    /// `hosts` are the names besides `localhost` by which the API may be called, and `rate` the
    /// requests that an address may make in a second.
    pub(crate) fn new(
        loopback: bool,
        hosts: Vec<String>,
        token: Option<String>,
        rate: Option<u32>,
    ) -> Self {
        let cost = rate.and_then(|rate| Duration::from_secs(1).checked_div(rate));
        Self { loopback, hosts, token, cost, clients: Mutex::default() }
    }

    fn admit(&self, client: IpAddr, request: &Request) -> Result<(), ApiError> {
        let text = |name: &str| request.headers().get(name).map(|it| it.to_str().unwrap_or("?"));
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
        let own_page = |origin: &str| {
            origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(host))
        };
        // What a page embeds, such as an image, is fetched with no Origin. A link is harmless.
        let embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        if embedded || !text("origin").is_none_or(own_page) {
            return forbidden("requests from other sites' pages are refused");
        }
        let path = request.uri().path();
        if let Some(token) = &self.token
            && !(web::serves(path) || matches!(path, "/health" | "/ready"))
        {
            let given = text("authorization").and_then(|it| it.split_once(' '));
            let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            if !given.is_some_and(|(_, it)| it.trim().as_bytes().ct_eq(token.as_bytes()).into()) {
                let message = "the bearer token is missing or wrong";
                return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
            }
        }
        Ok(())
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
        let Some(cost) = self.cost else { return true };
        let client = client_of(client);
        let (mut clients, now) = (self.clients.lock(), Instant::now());
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(&client) {
            clients.retain(|_, paid_at| *paid_at > now);
            if clients.len() >= MAX_CLIENTS {
                return false;
            }
        }
        let paid_at = clients.entry(client).or_insert(now);
        let allowed = *paid_at < now + BURST;
        if allowed {
            *paid_at = now.max(*paid_at) + cost;
        }
        allowed
    }
}

/// Who counts as one client: an IPv6 host has a whole /64.
pub(super) fn client_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(ip) => std::net::Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}

pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.admit(client.ip(), &request) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let extra = match response.status() {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };
    let always = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-cache")];
    for (name, value) in always.into_iter().chain(extra) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
