//! The cookie: a token that a node makes at each start, and writes where only its user can read it.
//!
//! A client that is refused asks the node where the file is. Whoever answers could name any file, so
//! the cookie itself says where its node listens, and it is sent to that address and to no other.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
};

use ureq::http::Uri;
use zpu_support::secret::read_word;

/// The file's name, in the chain's folder.
pub const FILE: &str = "api.cookie";
/// A request with this header asks where the file is.
pub const QUESTION_HEADER: &str = "zpu-find-cookie";
/// The header of the answer: the file's path as UTF-8, in hex.
pub const ANSWER_HEADER: &str = "zpu-cookie-file";

/// The cookie of the node whose API is at `listener`.
pub fn compose(secret: &[u8; 32], listener: SocketAddr) -> String {
    format!("{}@{listener}", hex::encode(secret))
}

/// The value of [`ANSWER_HEADER`] for an absolute path, if that is Unicode.
pub fn answer(path: &Path) -> Option<String> {
    path.to_str().map(hex::encode)
}

/// If `url` names the API at `listener`, a URL that can reach nothing else. `localhost` could, since
/// it stands for two addresses.
pub fn url_of_listener(url: &str, listener: SocketAddr) -> Option<String> {
    let (host, port) = host_and_port(url)?;
    let own = match listener.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    let is_same_host = match host {
        Host::Localhost => own.is_loopback(),
        Host::Ip(ip) => ip == own || (ip.is_loopback() && listener.ip().is_unspecified()),
    };
    let is_same = is_same_host && port == listener.port();
    is_same.then(|| format!("http://{}", SocketAddr::new(own, port)))
}

/// A cookie, and the only URL that may be given it.
pub(crate) struct Cookie {
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Cookie {
    /// Reads the file that the server at `url` has named, if it is that server's cookie.
    pub(crate) fn read(url: &str, answer: &[u8]) -> Option<Self> {
        let path = PathBuf::from(String::from_utf8(hex::decode(answer).ok()?).ok()?);
        if !path.ends_with(FILE) || !path.is_file() {
            return None;
        }
        let token = read_word(&path).ok()?;
        let (_, listener) = token.split_once('@')?;
        let url = url_of_listener(url, listener.parse().ok()?)?;
        Some(Self { url, token })
    }
}

/// Whether `url` is of a server on this machine, whose files we may therefore share.
pub(crate) fn is_on_this_machine(url: &str) -> bool {
    match host_and_port(url) {
        Some((Host::Localhost, _)) => true,
        Some((Host::Ip(ip), _)) => ip.is_loopback(),
        None => false,
    }
}

enum Host {
    Localhost,
    Ip(IpAddr),
}

/// A node serves plain HTTP with no prefix, so any other URL is a proxy's.
fn host_and_port(url: &str) -> Option<(Host, u16)> {
    let uri: Uri = url.parse().ok()?;
    if uri.scheme_str() != Some("http") || uri.path() != "/" {
        return None;
    }
    let name = uri.host()?;
    let host = if name.eq_ignore_ascii_case("localhost") {
        Host::Localhost
    } else {
        Host::Ip(name.trim_matches(['[', ']']).parse().ok()?)
    };
    Some((host, uri.port_u16().unwrap_or(80)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_listener_only_by_its_own_address_and_port() {
        let loopback = Some("http://127.0.0.1:9441");
        for (url, listener, expected) in [
            ("http://127.0.0.1:9441", "127.0.0.1:9441", loopback),
            ("http://LocalHost:9441/", "127.0.0.1:9441", loopback),
            ("http://127.0.0.1:9441", "0.0.0.0:9441", loopback),
            ("http://localhost:9441", "[::]:9441", Some("http://[::1]:9441")),
            ("http://192.0.2.1:9441", "192.0.2.1:9441", Some("http://192.0.2.1:9441")),
            ("http://127.0.0.1:9442", "127.0.0.1:9441", None),
            ("http://127.0.0.2:9441", "127.0.0.1:9441", None),
            ("http://[::1]:9441", "127.0.0.1:9441", None),
            ("http://192.0.2.1:9441", "0.0.0.0:9441", None),
            ("http://localhost:9441", "192.0.2.1:9441", None),
            ("http://node.example:9441", "0.0.0.0:9441", None),
            ("http://127.0.0.1:9441@node.example", "127.0.0.1:9441", None),
            ("https://127.0.0.1:9441", "127.0.0.1:9441", None),
            ("http://127.0.0.1:9441/zpu", "127.0.0.1:9441", None),
        ] {
            let found = url_of_listener(url, listener.parse().unwrap());
            assert_eq!(found.as_deref(), expected, "{url} and {listener}");
        }
    }
}
