//! Who is asking, from which site, and how often.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderName, HeaderValue, Method, StatusCode, Uri, Version, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;
use zpu_api::{ErrorCode, cookie};

use super::{
    access::{Access, Caller},
    clients::{Rates, client_behind},
    cors,
    error::ApiError,
    web_servers::{Ends, WebServers},
};
use crate::folder::Cookie;

/// A cluster asks these by whichever name it has for the node. They give a stranger's page nothing.
const PROBES: [&str; 2] = ["/health", "/ready"];

/// What the operator has said about who may call the API.
pub(crate) struct Policy {
    /// The API listens on loopback only.
    pub(crate) is_loopback: bool,
    /// Private routes need no token, whoever calls them.
    pub(crate) is_public: bool,
    /// The names besides `localhost` by which the API may be called.
    pub(crate) hosts: Vec<String>,
    /// The other sites that may call it.
    pub(crate) origins: Vec<String>,
    pub(crate) token: Option<String>,
    /// The requests that an address may make in a second, if there is a limit.
    pub(crate) rate: Option<u32>,
    /// Behind these, the rate goes by the forwarded address.
    pub(crate) proxies: Vec<IpAddr>,
}

pub(crate) struct Guard {
    policy: Policy,
    cookie: Cookie,
    rates: Rates,
    web_servers: WebServers,
}

impl Guard {
    pub(crate) fn new(policy: Policy, cookie: Cookie) -> Self {
        let rates = Rates::new(policy.rate);
        Self { policy, cookie, rates, web_servers: WebServers::of_this_machine() }
    }

    fn admit(&self, client: IpAddr, request: &Request) -> Result<(), ApiError> {
        let text =
            |name: &str| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
        let forbidden =
            |message| Err(ApiError::new(StatusCode::FORBIDDEN, ErrorCode::Unauthorized, message));
        self.rates.count_request(client_behind(client, request.headers(), &self.policy.proxies))?;
        // A page whose own name was made to resolve to us would otherwise count as ours.
        let host = text("host").unwrap_or_default();
        if !self.is_ours(host) && !PROBES.contains(&request.uri().path()) {
            return forbidden("the Host header names another server; allow a name with --api-host");
        }
        // A browser says so itself, where the connection is private enough.
        let own_page = |origin: &str| {
            text("sec-fetch-site") == Some("same-origin") || self.is_own_origin(origin, host)
        };
        // What a page embeds, such as an image, is fetched with no Origin. A link is harmless.
        let embedded = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"))
            && text("sec-fetch-dest") != Some("document");
        let is_other_site = embedded || !text("origin").is_none_or(own_page);
        if is_other_site && !self.is_from_named_site(request) {
            return forbidden(
                "requests from other sites' pages are refused; allow a site with --api-cors",
            );
        }
        Ok(())
    }

    /// Whether the request's origin is one of `--api-cors`.
    fn is_from_named_site(&self, request: &Request) -> bool {
        let Some(origin) = request.headers().get(header::ORIGIN) else { return false };
        self.policy.origins.iter().any(|allowed| origin == allowed)
    }

    fn identify(&self, ends: Ends, request: &Request) -> Caller {
        let given = bearer_token(request);
        let is_local = ends.client.ip().to_canonical().is_loopback()
            && !self.is_forwarded(request)
            && !self.web_servers.have_made(ends);
        let access = if given.is_some_and(|given| self.accepts(given)) {
            Access::Operator
        } else if self.policy.token.is_some() {
            Access::Open
        } else if is_local || self.policy.is_public {
            Access::Private
        } else {
            Access::Public
        };
        let asks_for_cookie = is_local && request.headers().contains_key(cookie::QUESTION_HEADER);
        Caller {
            access,
            has_wrong_token: given.is_some() && access != Access::Operator,
            cookie_file: if asks_for_cookie { cookie::answer(&self.cookie.path) } else { None },
        }
    }

    fn accepts(&self, given: &str) -> bool {
        let mut secrets = self.policy.token.iter().chain([&self.cookie.token]);
        secrets.any(|secret| secret.as_bytes().ct_eq(given.as_bytes()).into())
    }

    /// Whether a request shows that a proxy has passed it on.
    fn is_forwarded(&self, request: &Request) -> bool {
        let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok());
        let host = host.and_then(|host| host.parse::<Authority>().ok());
        let is_by_name = host
            .is_some_and(|host| self.is_allowed_name(host.host()) || !self.is_ours(host.as_str()));
        // nginx adds no header unless it is told to, but it speaks HTTP/1.0, as few clients do.
        let is_bare_nginx = request.version() == Version::HTTP_10;
        let has_header = request.headers().keys().any(is_forwarding_header);
        is_by_name || is_bare_nginx || has_header || self.is_from_a_proxied_page(request)
    }

    /// A proxy that adds no header still passes on the address at which a browser has our page.
    fn is_from_a_proxied_page(&self, request: &Request) -> bool {
        let text = |name: &str| request.headers().get(name)?.to_str().ok();
        let page = text("referer").and_then(|page| page.parse::<Uri>().ok());
        let Some(name) = page.as_ref().and_then(Uri::host) else { return false };
        let ip = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_local =
            ip.is_ok_and(|ip| ip.is_loopback()) || name.eq_ignore_ascii_case("localhost");
        let is_other_site = matches!(text("sec-fetch-site"), Some("cross-site" | "same-site"));
        !is_local && !is_other_site && !self.is_from_named_site(request)
    }

    fn is_allowed_name(&self, name: &str) -> bool {
        self.policy.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    /// A proxy may pass on the browser's `Host` without its port, or put our own address there.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let origin = origin.split_once("://").and_then(|(_, rest)| rest.parse::<Authority>().ok());
        let Some(origin) = origin else { return false };
        let Ok(host) = host.parse::<Authority>() else { return false };
        if origin.host().eq_ignore_ascii_case(host.host()) {
            host.port().is_none() || host.port_u16() == origin.port_u16()
        } else {
            self.is_allowed_name(origin.host())
        }
    }

    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let ip = name.trim_matches(['[', ']']).parse::<IpAddr>();
        ip.is_ok_and(|ip| ip.is_loopback() || !self.policy.is_loopback)
            || name.eq_ignore_ascii_case("localhost")
            || self.is_allowed_name(name)
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let value = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn is_forwarding_header(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.starts_with("x-forwarded-") || ["forwarded", "x-real-ip", "via"].contains(&name)
}

/// Runs before every route, and leaves it the [`Caller`].
pub(super) async fn check(
    State(guard): State<Arc<Guard>>,
    Extension(ends): Extension<Ends>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller = guard.identify(ends, &request);
    request.extensions_mut().insert(caller);
    let is_named_site = guard.is_from_named_site(&request);
    let mut response = match guard.admit(ends.client.ip(), &request) {
        Ok(()) if is_named_site => cors::serve_named_site(request, next).await,
        Ok(()) => next.run(request).await,
        // Such a site may read why it is refused, too.
        Err(error) if is_named_site && request.method() != Method::OPTIONS => {
            let refuse =
                tower::service_fn(move |_| std::future::ready(Ok(error.clone().into_response())));
            cors::serve_named_site(request, refuse).await
        }
        Err(error) => error.into_response(),
    };
    add_usual_headers(&mut response);
    response
}

/// Adds what every reply of either listener has.
pub(super) fn add_usual_headers(response: &mut Response) {
    let extra = match response.status() {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        _ => None,
    };

    let always = [
        (header::VARY, "origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    for (name, value) in always.into_iter().chain(extra) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
}
