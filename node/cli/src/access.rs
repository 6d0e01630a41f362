//! Which nodes to call, and how to be let in.
//!
//! A token lets its holder change the node, so it is sent only to the node that it was given for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use clap::{ArgMatches, Args, parser::ValueSource};
use zpu_api::{Client, DEFAULT_URL, Trust};
use zpu_support::{
    file::{MIB, expand_home, read_text},
    flags,
    secret::{hide_password, read_word},
};

/// The most nodes that `mine` takes. Each gets a thread and a connection.
const MAX_NODES: usize = 16;

// A doc comment here would become the program's description.
#[derive(Args, Clone)]
pub(crate) struct Access {
    /// The node's API, by http:// or https://. `mine` takes several, best first, and also stratum+tcp:// and stratum+ssl:// [default: http://127.0.0.1:9441]
    #[arg(long, global = true, env = "ZPU_NODE", value_name = "URL")]
    pub node: Vec<String>,
    /// A file with the API's bearer token. Of several nodes, only the first gets it
    #[arg(long, global = true, env = "ZPU_API_TOKEN_FILE", value_name = "FILE")]
    pub api_token_file: Option<PathBuf>,
    /// Trust only the certificates in this PEM file [default: the public authorities']
    #[arg(long, global = true, env = "ZPU_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    // Tokens that are each for a named node. Where several are for one node, the first counts.
    #[arg(skip)]
    pub node_tokens: Vec<NodeToken>,
}

/// A token's file, and the only node that may be sent the token.
#[derive(Clone)]
pub(crate) struct NodeToken {
    pub url: String,
    pub file: PathBuf,
}

impl NodeToken {
    /// Reads `URL=FILE`.
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let (url, file) = text.split_once('=').ok_or("expected URL=FILE")?;
        Ok(Self { url: url.trim().into(), file: expand_home(file.into()) })
    }

    /// The token that was given beside these nodes.
    pub(crate) fn of_first(nodes: &[String], file: Option<PathBuf>) -> Option<Self> {
        Some(Self { url: split_urls(nodes).first()?.to_string(), file: file? })
    }

    pub(crate) fn is_for(&self, url: &str) -> bool {
        let spelled_alike = |url: &str| {
            let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
            let without_user = rest.rsplit_once('@').map_or(rest, |(_, host)| host);
            format!("{scheme}://{}", without_user.trim_end_matches('/')).to_ascii_lowercase()
        };
        spelled_alike(&self.url) == spelled_alike(url)
    }
}

#[derive(Clone)]
pub(crate) enum Endpoint {
    Api(Client),
    /// With a `trust` for TLS.
    Stratum {
        address: String,
        trust: Option<Trust>,
    },
}

impl Endpoint {
    /// Without any password.
    pub(crate) fn url(&self) -> String {
        match self {
            Self::Api(client) => client.url().into(),
            Self::Stratum { address, trust: None } => format!("stratum+tcp://{address}"),
            Self::Stratum { address, .. } => format!("stratum+ssl://{address}"),
        }
    }
}

/// An error for which the exit status is 2.
pub(crate) fn usage(message: impl Into<String>) -> Error {
    zpu_miner_gpu::Error::Usage(message.into()).into()
}

impl Access {
    pub(crate) fn client(&self) -> Result<Client> {
        match &self.endpoints()?[..] {
            [Endpoint::Api(client)] => Ok(client.clone()),
            [_] => Err(usage(format!(
                "only `mine` speaks Stratum: give the node's API, as in {DEFAULT_URL}"
            ))),
            _ => Err(usage("only `mine` takes several nodes")),
        }
    }

    /// `ZPU_API_TOKEN_FILE` beside `ZPU_NODE` is that node's token, whichever `--node` is given.
    pub(crate) fn bind_token_variable_to_node(&mut self, matches: &ArgMatches) {
        if matches.value_source("api_token_file") != Some(ValueSource::EnvVariable) {
            return;
        }
        let Some(nodes) = flags::variable("ZPU_NODE") else { return };
        let nodes = [nodes.to_string_lossy().into_owned()];
        if let Some(token) = NodeToken::of_first(&nodes, self.api_token_file.take()) {
            self.node_tokens.push(token);
        }
    }

    /// At least one, in order of preference.
    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>> {
        let trust = self.trust()?;
        let mut endpoints = Vec::new();
        for (index, url) in self.urls()?.into_iter().enumerate() {
            let named = self.node_tokens.iter().find(|token| token.is_for(url));
            let token_file = match &self.api_token_file {
                Some(file) if index == 0 => Some(file),
                _ => named.map(|token| &token.file),
            };
            let token = token_file.map(|file| read_token(file)).transpose()?;
            let endpoint = endpoint(url, token, &trust)
                .map_err(|cause| usage(format!("--node is {:?}: {cause}", hide_password(url))))?;
            endpoints.push(endpoint);
        }
        Ok(endpoints)
    }

    pub(crate) fn urls(&self) -> Result<Vec<&str>> {
        let urls = split_urls(&self.node);
        match urls.len() {
            0 if self.node.is_empty() => Ok(vec![DEFAULT_URL]),
            1..=MAX_NODES => Ok(urls),
            _ => Err(usage(format!("--node takes from 1 to {MAX_NODES} URLs"))),
        }
    }

    pub(crate) fn trust(&self) -> Result<Trust> {
        let Some(path) = &self.ca_file else { return Ok(Trust::default()) };
        let read = || Trust::from_pem(&read_text(path, MIB)?).map_err(Error::msg);
        read().with_context(|| format!("cannot read the certificates in {}", path.display()))
    }
}

fn read_token(path: &Path) -> Result<String> {
    read_word(path).with_context(|| format!("cannot read the token file {}", path.display()))
}

/// The URLs in lists that commas separate.
fn split_urls(lists: &[String]) -> Vec<&str> {
    let mut urls = Vec::new();
    for list in lists {
        // A password may have a comma in it.
        let is_one_with_password = list.contains('@') && list.matches("://").count() <= 1;
        if is_one_with_password {
            urls.push(list.trim());
        } else {
            urls.extend(list.split(',').map(str::trim));
        }
    }
    urls.retain(|url| !url.is_empty());
    urls
}

fn endpoint(url: &str, token: Option<String>, trust: &Trust) -> Result<Endpoint, &'static str> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let has_host = rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[');
    let trust = match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" if has_host => {
            return Ok(Endpoint::Api(Client::trusting(url, token, trust)));
        }
        "stratum+tcp" if has_host => None,
        "stratum+ssl" if has_host => Some(trust.clone()),
        _ => return Err("expected a node, as in http://127.0.0.1:9441 or stratum+tcp://HOST:9442"),
    };
    let address = rest.trim_end_matches('/');
    if address.contains('@') {
        return Err(
            "give the user as --address and --rig, and the password by --stratum-password-file",
        );
    }
    match address.rsplit_once(':').map(|(_, port)| port.parse::<u16>()) {
        Some(Ok(_)) => Ok(Endpoint::Stratum { address: address.into(), trust }),
        _ => Err("Stratum needs a port, as in stratum+tcp://HOST:9442"),
    }
}
