//! The settings of the API, Stratum and the explorer, and of the proxies in front of them.

use std::{
    net::{IpAddr, SocketAddr},
    path::Path,
};

use anyhow::{Context, bail};
use axum::http::Uri;
use zpu_api::{Client, cookie};

use super::values::{API_ADDRESS, Settings, Usage, entries};

impl Settings {
    pub(crate) fn api_address(&self) -> Result<SocketAddr, Usage> {
        socket_address("--api", self.api.as_deref().unwrap_or(API_ADDRESS), API_ADDRESS)
    }

    pub(crate) fn stratum_address(&self) -> Result<Option<SocketAddr>, Usage> {
        self.optional_server("--stratum", self.stratum.as_deref(), "0.0.0.0:9442")
    }

    pub(crate) fn explorer_address(&self) -> Result<Option<SocketAddr>, Usage> {
        self.optional_server("--explorer", self.explorer.as_deref(), "0.0.0.0:9445")
    }

    /// The address of a server that runs only if its flag is given.
    fn optional_server(
        &self,
        flag: &str,
        given: Option<&str>,
        example: &str,
    ) -> Result<Option<SocketAddr>, Usage> {
        let Some(text) = given else { return Ok(None) };
        let address = socket_address(flag, text, example)?;
        if self.dev && !address.ip().is_loopback() {
            return Err(Usage(format!("--dev stays on loopback, and so must {flag}")));
        }
        Ok(Some(address))
    }

    /// Each origin as a browser writes it.
    pub(crate) fn api_origins(&self) -> Result<Vec<String>, Usage> {
        let refuse = |entry| {
            Usage(format!(
                "--api-cors has {entry:?}: name each site, with its scheme and no path, as in https://shop.example"
            ))
        };
        entries(&self.api_cors).map(|entry| origin_of(entry).ok_or_else(|| refuse(entry))).collect()
    }

    pub(crate) fn api_hosts(&self) -> Vec<String> {
        entries(&self.api_host).map(Into::into).collect()
    }

    pub(crate) fn api_token(&self) -> anyhow::Result<Option<String>> {
        self.api_token_file.as_deref().map(|path| read_word(path, "token")).transpose()
    }

    /// A client of the node at `url`. A token from a variable or the config is that of our own API,
    /// and goes nowhere else.
    pub(crate) fn client_of(&self, url: &str) -> anyhow::Result<Client> {
        if self.is_token_file_a_flag {
            return Ok(Client::trusting(url, self.api_token()?, &self.trust()?));
        }
        let without_token = Client::trusting(url, None, &self.trust()?);
        if self.api_token_file.is_none() {
            return Ok(without_token);
        }
        Ok(match cookie::url_of_listener(without_token.url(), self.api_address()?) {
            Some(own) => Client::new(&own, self.api_token()?),
            None => without_token,
        })
    }

    pub(crate) fn stratum_password(&self) -> anyhow::Result<Option<String>> {
        let Some(path) = &self.stratum_password_file else { return Ok(None) };
        let password = read_word(path, "password")?;
        if self.api_token()?.as_ref() == Some(&password) {
            let message =
                "Stratum's password travels in the clear, and must not be the API's token";
            bail!(Usage(message.into()));
        }
        Ok(Some(password))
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

fn socket_address(name: &str, text: &str, example: &str) -> Result<SocketAddr, Usage> {
    let text = text.trim();
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|all| all.min());
    found.ok_or_else(|| Usage(format!("{name} is {text:?}: give HOST:PORT, such as {example}")))
}

/// A site as a browser writes it in `Origin`: in lower case, and without the scheme's usual port.
fn origin_of(site: &str) -> Option<String> {
    let url: Uri = site.to_ascii_lowercase().parse().ok()?;
    let scheme = url.scheme_str()?;
    let host = url.authority()?.as_str();
    if url.path_and_query()? != "/" || host.contains(['*', '@']) {
        return None;
    }
    let usual_port = if scheme == "https" { ":443" } else { ":80" };
    Some(format!("{scheme}://{}", host.trim_end_matches(usual_port)))
}

fn read_word(path: &Path, kind: &str) -> anyhow::Result<String> {
    zpu_support::secret::read_word(path)
        .with_context(|| Usage(format!("cannot read the {kind} file {}", path.display())))
}
