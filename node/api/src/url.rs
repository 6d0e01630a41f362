//! A node's URL as people type or paste it, and the proxy that the environment names for it.

use std::net::IpAddr;

use base64::{Engine, prelude::BASE64_STANDARD};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use ureq::{Proxy, ProxyProtocol, http::Uri};
use zpu_support::secret::hide_password;

/// A URL, taken apart.
#[derive(Clone)]
pub(crate) struct NodeUrl {
    /// What a route's path is added to. It has no user or password.
    pub(crate) base: String,
    /// For messages, with `***` for a password.
    pub(crate) shown: String,
    /// The `Authorization` header that its user and password make.
    pub(crate) login: Option<String>,
}

impl NodeUrl {
    /// The scheme may be missing. A query and a fragment, as in a browser's address bar, are dropped.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = scheme.to_ascii_lowercase();
        let (user, place) = match rest.rsplit_once('@') {
            Some((user, place)) => (Some(user), place),
            None => (None, rest),
        };
        let place = place.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/');
        let base = format!("{scheme}://{place}");
        let Some(user) = user else { return Self { shown: base.clone(), base, login: None } };
        let mut login: Vec<u8> = percent_decode_str(user).collect();
        if !user.contains(':') {
            login.push(b':');
        }
        Self {
            base,
            shown: hide_password(&format!("{scheme}://{user}@{place}")),
            login: Some(format!("Basic {}", BASE64_STANDARD.encode(login))),
        }
    }
}

/// The proxy for `url` by the variables that curl reads, or what is wrong with them. This machine's
/// own addresses never have one, as a node there may be sent its cookie.
pub(crate) fn proxy_for(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Proxy>, String> {
    let Ok(uri) = url.parse::<Uri>() else { return Ok(None) };
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let first_set = |names: &[&'static str]| {
        let is_set = |(_, value): &(_, String)| !value.trim().is_empty();
        names.iter().filter_map(|&name| Some((name, variable(name)?))).find(is_set)
    };
    let exceptions = first_set(&["no_proxy", "NO_PROXY"]).map(|(_, list)| list).unwrap_or_default();
    let mut exceptions = exceptions.split([',', ' ']).chain(["localhost", "127.0.0.0/8", "::1"]);
    if exceptions.any(|entry| covers(entry, &host)) {
        return Ok(None);
    }
    // A web server sets HTTP_PROXY for its scripts from a visitor's header, so it is not read.
    let names: &[_] = match uri.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"],
        _ => &["http_proxy", "all_proxy", "ALL_PROXY"],
    };
    let Some((name, value)) = first_set(names) else { return Ok(None) };
    match Proxy::new(value.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        _ => Err(format!(
            "{name} is not the URL of an http:// or https:// proxy. Correct it, or add {host} to no_proxy"
        )),
    }
}

/// Whether an entry of `no_proxy` stands for `host`: it is `*`, a domain, an address or a subnet.
fn covers(entry: &str, host: &str) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(ip) = host.parse::<IpAddr>() {
        return entry.parse() == Ok(ip) || entry.parse().is_ok_and(|net: IpNet| net.contains(&ip));
    }
    let domain = entry.trim_matches('.').to_ascii_lowercase();
    let before = host.trim_end_matches('.').strip_suffix(&domain);
    !domain.is_empty() && before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_be_typed_or_pasted() {
        for (given, base) in [
            (" node.lan:9441 ", "http://node.lan:9441"),
            ("HTTPS://node.lan/zpu/", "https://node.lan/zpu"),
            ("http://[::1]:9441/#/mining?offset=100", "http://[::1]:9441"),
            ("https://me:a#b@node.lan/?x=1", "https://node.lan"),
        ] {
            assert_eq!(NodeUrl::parse(given).base, base);
        }
        let url = NodeUrl::parse("http://me:p%40ss@node.lan");
        assert_eq!(url.shown, "http://me:***@node.lan");
        assert_eq!(url.login.as_deref(), Some("Basic bWU6cEBzcw=="));
    }

    #[test]
    fn the_proxy_is_that_of_the_scheme_unless_the_host_is_excepted() {
        let variables = [
            ("http_proxy", "plain.test:3128"),
            ("HTTPS_PROXY", "http://secure.test:3128"),
            ("no_proxy", ".LAN, 192.0.2.0/24"),
        ];
        let variable = |name: &str| {
            variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
        };
        for (url, expected) in [
            ("http://node.test", Some("plain.test")),
            ("https://node.test", Some("secure.test")),
            ("http://node.lan:9441", None),
            ("http://node.plan:9441", Some("plain.test")),
            ("http://192.0.2.7:9441", None),
            ("http://localhost:9441", None),
            ("http://[::1]:9441", None),
        ] {
            let proxy = proxy_for(url, variable).unwrap();
            assert_eq!(proxy.as_ref().map(Proxy::host), expected, "{url}");
        }
        let socks = |name: &str| (name == "ALL_PROXY").then(|| "socks5://me:secret@a.test".into());
        let error = proxy_for("http://node.test", socks).unwrap_err();
        assert!(error.starts_with("ALL_PROXY is not") && !error.contains("secret"));
    }
}
