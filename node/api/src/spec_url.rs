//! Fetching a chain's spec from the web.
//!
//! A spec names the rules and the first peers, so nobody on the way may be able to change it. It
//! comes by HTTPS, or by plain HTTP from this machine.

use std::{fmt, net::IpAddr, str::FromStr, time::Duration};

use ureq::http::{StatusCode, Uri};
use zpu_support::{file::MIB, secret::hide_password};

use crate::tls::Trust;

/// The most bytes in a spec: room for some 150,000 allocations.
pub const MAX_SPEC_SIZE: u64 = 16 * MIB;
/// Where a node serves its spec, below its page.
const ROUTE: &str = "/v1/spec";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_secs(300);
const MAX_REDIRECTS: u32 = 5;

/// The URL of a spec, or of a node's page. It is shown without any password.
#[derive(Clone, PartialEq, Eq)]
pub struct SpecUrl {
    /// With any password, and with no fragment or final slash.
    target: String,
    is_https: bool,
}

/// Text that is not a [`SpecUrl`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecUrlError {
    /// It has no host, another scheme, or a character that a URL cannot have.
    #[error("expected a URL such as https://explorer.example.org")]
    Form,
    /// It is `http://`, and not on this machine.
    #[error("anyone on the way could change a spec that comes by http://, so use https://")]
    Insecure,
}

/// Why a URL gave no spec.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// There was no answer.
    #[error("{0}. Check the URL and your connection, or try again later")]
    Unreachable(String),
    /// The server's certificate was refused.
    #[error("{0}. If the host has a certificate of its own making, give that with --ca-file FILE")]
    Certificate(String),
    /// The answer was an error, or a redirect that is not followed.
    #[error("the server answers {0}. Check the URL, or ask the network's host")]
    Status(StatusCode),
    /// The answer is larger than [`MAX_SPEC_SIZE`].
    #[error("it is too large for a spec, above {} MiB. Check the URL", MAX_SPEC_SIZE / MIB)]
    TooLarge,
    /// It is a page, and not a node's.
    #[error(
        "it is a web page, and there is no spec at {ROUTE} below it. Give the explorer's own URL, \
         or that of the raw spec file"
    )]
    WebPage,
}

impl FromStr for SpecUrl {
    type Err = SpecUrlError;

    fn from_str(text: &str) -> Result<Self, SpecUrlError> {
        // A browser's address bar has the page's view after the `#`.
        let text = text.trim();
        let target = text.split_once('#').map_or(text, |(before, _)| before).trim_end_matches('/');
        let uri: Uri = target.parse().map_err(|_| SpecUrlError::Form)?;
        let host = uri.host().filter(|host| !host.is_empty()).ok_or(SpecUrlError::Form)?;
        let is_loopback = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback(),
            Err(_) => host.eq_ignore_ascii_case("localhost"),
        };
        let is_https = match uri.scheme_str() {
            Some("https") => true,
            Some("http") if is_loopback => false,
            Some("http") => return Err(SpecUrlError::Insecure),
            _ => return Err(SpecUrlError::Form),
        };
        Ok(Self { target: target.into(), is_https })
    }
}

impl fmt::Display for SpecUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hide_password(&self.target))
    }
}

impl SpecUrl {
    /// The bytes at this URL. If that is a web page, they are those of the spec below it.
    pub fn fetch(&self, trust: &Trust) -> Result<Vec<u8>, FetchError> {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .https_only(self.is_https)
            // A redirect from this machine could lead to plain HTTP on any other.
            .max_redirects(if self.is_https { MAX_REDIRECTS } else { 0 })
            .tls_config(trust.for_https())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .timeout_global(Some(TIMEOUT));
        let agent = ureq::Agent::from(config.build());
        match self.get(&agent, &self.target) {
            Err(FetchError::WebPage) => {}
            fetched => return fetched,
        }
        match self.get(&agent, &format!("{}{ROUTE}", self.target)) {
            Err(FetchError::Status(StatusCode::NOT_FOUND)) => Err(FetchError::WebPage),
            fetched => fetched,
        }
    }

    fn get(&self, agent: &ureq::Agent, url: &str) -> Result<Vec<u8>, FetchError> {
        let mut reply = agent.get(url).call().map_err(|error| self.explain(&error))?;
        if !reply.status().is_success() {
            return Err(FetchError::Status(reply.status()));
        }
        let body = reply.body_mut();
        if body.mime_type().is_some_and(|kind| kind.eq_ignore_ascii_case("text/html")) {
            return Err(FetchError::WebPage);
        }
        if body.content_length().is_some_and(|length| length > MAX_SPEC_SIZE) {
            return Err(FetchError::TooLarge);
        }
        let bytes = body.with_config().limit(MAX_SPEC_SIZE).read_to_vec();
        bytes.map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &ureq::Error) -> FetchError {
        let cause = error.to_string().replace(&self.target, &self.to_string());
        let of_tls = match error {
            ureq::Error::BodyExceedsLimit(_) => return FetchError::TooLarge,
            ureq::Error::Rustls(error) => Some(error),
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        match of_tls {
            Some(rustls::Error::InvalidCertificate(_)) => FetchError::Certificate(cause),
            _ => FetchError::Unreachable(cause),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_this_machine_only() {
        let shown = |text: &str| text.parse::<SpecUrl>().map(|url| url.to_string());
        assert_eq!(shown(" https://a.example/#/blocks ").unwrap(), "https://a.example");
        assert_eq!(shown("https://me:secret@a.example/x").unwrap(), "https://me:***@a.example/x");
        for url in ["http://localhost:1", "http://127.0.0.2", "http://[::1]:1/spec.toml"] {
            assert_eq!(shown(url).unwrap(), url);
        }
        for url in ["http://a.example", "http://127.0.0.1.example", "http://127.0.0.1@a.example"] {
            assert_eq!(shown(url), Err(SpecUrlError::Insecure), "{url}");
        }
        for url in ["ftp://a.example", "https://", "https://a b", "file:///spec.toml"] {
            assert_eq!(shown(url), Err(SpecUrlError::Form), "{url}");
        }
    }
}
