//! The settings of the public listener, and of the proxies in front of the node.

use std::net::{IpAddr, SocketAddr};

use axum::http::Uri;

use super::values::{Settings, Usage, entries, socket_address};

impl Settings {
    pub(crate) fn explorer_address(&self) -> Result<Option<SocketAddr>, Usage> {
        let Some(text) = &self.explorer else { return Ok(None) };
        let address = socket_address("--explorer", text, "0.0.0.0:9445")?;
        if self.dev && !address.ip().is_loopback() {
            return Err(Usage("--dev stays on loopback, and so must --explorer".into()));
        }
        Ok(Some(address))
    }

    pub(crate) fn trusted_proxies(&self) -> Result<Vec<IpAddr>, Usage> {
        let address = |entry: &str| match entry.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => Ok(address.to_canonical()),
            Err(_) => Err(Usage(format!(
                "--trusted-proxy has {entry:?}: give an IP address without a port, as in 127.0.0.1"
            ))),
        };
        entries(&self.trusted_proxy).map(address).collect()
    }

    /// The page makes a link of it for everyone, so it must be a web address with no login.
    pub(crate) fn faucet_url(&self) -> Result<Option<String>, Usage> {
        let Some(text) = self.faucet_url.as_deref().map(str::trim) else { return Ok(None) };
        let is_web_address = text.parse().is_ok_and(|url: Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|host| !host.as_str().contains('@'))
        });
        if !is_web_address {
            let message =
                "--faucet-url takes a URL with no login, as in https://faucet.example.org";
            return Err(Usage(message.into()));
        }
        Ok(Some(text.into()))
    }
}
