//! The faucet's page and routes.
//!
//! A route is known by the end of its path, and the page names the others relative to itself. So
//! both work under any prefix, whether or not a proxy takes that off.

use std::{
    net::IpAddr,
    sync::{Arc, Once, mpsc::SyncSender},
    time::Duration,
};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
};
use parking_lot::Mutex;
use serde::Serialize;
use zpu_api::{Claim, ClaimState, Client, ErrorCode, ErrorDetail, ErrorReply, NewClaim};
use zpu_consensus::Address;
use zpu_genesis::PayeeError;
use zpu_support::{proxy::client_address, text::brief, time::unix_ms};
use zpu_wallet::keys::parse_payee;

use super::{
    metrics::{self, GRANTED, Results},
    refusal::Refusal,
    store::ClaimStore,
};
use crate::{
    key::address::check_payee,
    metrics::OPEN_METRICS,
    output::zpu,
    server::{JSON, reply},
};

const MAX_BODY: usize = 1024;
const FORWARDED_FOR: &str = "x-forwarded-for";
/// The answer to a claim waits so many pauses for its payment to be sent, so that it can name that.
const PAUSES: u32 = 60;
const PAUSE: Duration = Duration::from_millis(50);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// The end of each file's path, its type and its text.
const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/faucet.css", "text/css; charset=utf-8", include_str!("page/faucet.css")),
    ("/faucet.js", "text/javascript; charset=utf-8", include_str!("page/faucet.js")),
];

pub(super) struct Routes {
    pub(super) store: Arc<Mutex<ClaimStore>>,
    pub(super) client: Client,
    pub(super) own_address: Address,
    pub(super) trusted_proxies: Vec<IpAddr>,
    /// Wakes the paying thread.
    pub(super) granted: SyncSender<()>,
    pub(super) results: Results,
    pub(super) proxy_warning: Once,
}

impl Routes {
    pub(super) async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: IpAddr,
    ) -> Response<String> {
        let path = request.uri().path();
        let mut response = match *request.method() {
            Method::GET | Method::HEAD => self.get(path),
            Method::POST if path.ends_with("/v1/claims") => self.post_claim(request, peer).await,
            _ => no_such_route(),
        };
        let headers = response.headers_mut();
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        response
    }

    fn get(&self, path: &str) -> Response<String> {
        if let Some((_, address)) = path.rsplit_once("/v1/claims/") {
            return self.get_claim(address);
        }
        if path.ends_with("/v1/faucet") {
            return json(StatusCode::OK, &self.store.lock().status(unix_ms()));
        }
        if path.ends_with("/metrics") {
            let mut store = self.store.lock();
            let text = metrics::encode(&store.status(unix_ms()), store.waiting(), &self.results);
            return reply(StatusCode::OK, OPEN_METRICS, text);
        }
        match FILES.iter().find(|(end, ..)| path.ends_with(end)) {
            Some((_, content_type, text)) => reply(StatusCode::OK, content_type, (*text).into()),
            None => no_such_route(),
        }
    }

    fn get_claim(&self, address: &str) -> Response<String> {
        match read_address(address).map(|address| self.store.lock().latest_claim(&address)) {
            Ok(Some(claim)) => json(StatusCode::OK, &claim),
            Ok(None) => not_found("this address has made no claim in the last day"),
            Err(refusal) => refuse(&refusal),
        }
    }

    async fn post_claim(
        self: &Arc<Self>,
        request: Request<Incoming>,
        peer: IpAddr,
    ) -> Response<String> {
        let visitor = self.visitor(&request, peer);
        let granted = match read_claim(request).await {
            Ok(to) => {
                let routes = self.clone();
                let granted = tokio::task::spawn_blocking(move || routes.grant(to, visitor)).await;
                granted.unwrap_or(Err(Refusal::Unavailable("the faucet has failed")))
            }
            Err(refusal) => Err(refusal),
        };
        self.results.count(granted.as_ref().map_or_else(Refusal::code, |_| GRANTED));
        match granted {
            Ok(claim) => json(StatusCode::OK, &self.once_sent(claim).await),
            Err(refusal) => refuse(&refusal),
        }
    }

    /// The IP address that a claim counts for.
    fn visitor(&self, request: &Request<Incoming>, peer: IpAddr) -> IpAddr {
        let headers = request.headers();
        let is_trusted = self.trusted_proxies.contains(&peer);
        let is_forwarded = headers.contains_key(FORWARDED_FOR);
        let lacks_the_header = is_trusted && !is_forwarded;
        let is_unnamed_proxy = !is_trusted && is_forwarded && peer.is_loopback();
        if lacks_the_header || is_unnamed_proxy {
            self.proxy_warning.call_once(|| {
                tracing::warn!(
                    "all claims through {peer} count as one subnet's. If that is a proxy, it must set X-Forwarded-For, and be named by --trusted-proxy"
                );
            });
        }
        let hops =
            headers.get_all(FORWARDED_FOR).iter().map(|value| value.to_str().unwrap_or_default());
        client_address(peer, hops, &self.trusted_proxies)
    }

    /// It waits for the disk, and may call the node.
    fn grant(&self, to: Address, visitor: IpAddr) -> Result<Claim, Refusal> {
        if to == self.own_address {
            return Err(Refusal::BadAddress("it is the faucet's own".into()));
        }
        check_payee(&self.client, &to).map_err(|error| {
            match error.downcast_ref::<PayeeError>() {
                Some(cause) => Refusal::BadAddress(cause.to_string()),
                None => Refusal::Unavailable("the faucet cannot use its node"),
            }
        })?;
        let claim = self.store.lock().claim(to, visitor, unix_ms())?;
        // One message that waits is enough.
        self.granted.try_send(()).ok();
        tracing::info!("granted {} to {to}", zpu(claim.amount));
        Ok(claim)
    }

    async fn once_sent(&self, granted: Claim) -> Claim {
        for _ in 0..PAUSES {
            tokio::time::sleep(PAUSE).await;
            // The lock may be held while the disk syncs, and this thread serves everybody.
            let latest =
                self.store.try_lock().and_then(|store| store.latest_claim(&granted.address));
            if let Some(claim) = latest.filter(|claim| claim.state != ClaimState::Unsent) {
                return claim;
            }
        }
        granted
    }
}

async fn read_claim(request: Request<Incoming>) -> Result<Address, Refusal> {
    // Another site's page cannot send this type, so it cannot claim in its visitors' names.
    let headers = request.headers();
    let content_type = headers.get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    if headers.contains_key(header::ORIGIN) && !content_type.starts_with(JSON.as_bytes()) {
        return Err(Refusal::BadRequest(format!("a page must send its claim as {JSON}")));
    }
    let expected =
        |cause: &str| Refusal::BadRequest(format!("{cause}: send {{\"address\": \"tzpu1…\"}}"));
    let body = Limited::new(request.into_body(), MAX_BODY).collect().await;
    let body = body.map_err(|_| expected("the body is cut short, or is above 1 KiB"))?.to_bytes();
    let claim: NewClaim =
        serde_json::from_slice(&body).map_err(|_| expected("the body is no claim"))?;
    read_address(&claim.address)
}

fn read_address(text: &str) -> Result<Address, Refusal> {
    parse_payee(text).map_err(|error| Refusal::BadAddress(brief(&error.to_string())))
}

fn json(status: StatusCode, value: &impl Serialize) -> Response<String> {
    let text = serde_json::to_string(value).expect("the API's types have only text as keys");
    reply(status, JSON, text + "\n")
}

fn refuse(refusal: &Refusal) -> Response<String> {
    let error = ErrorDetail::new(refusal.code().into(), refusal.to_string());
    let mut response = json(refusal.status(), &ErrorReply { error });
    if let Some(seconds) = refusal.retry_after() {
        response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
    }
    response
}

fn not_found(message: &str) -> Response<String> {
    let error = ErrorDetail::new(ErrorCode::NotFound, message.into());
    json(StatusCode::NOT_FOUND, &ErrorReply { error })
}

fn no_such_route() -> Response<String> {
    not_found(
        "a faucet has its page at a path that ends in /, and under that GET v1/faucet, POST v1/claims, GET v1/claims/ADDRESS and GET metrics",
    )
}
