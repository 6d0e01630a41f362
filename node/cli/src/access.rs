//! Which nodes to call, and how to be let in.

use std::path::PathBuf;

use anyhow::{Context, Error, Result};
use clap::Args;
use zpu_api::{Client, DEFAULT_URL, Trust};
use zpu_plumbing::{
    file::{MIB, read_text},
    secret::{hide_password, read_word},
};

/// Each gets a thread and a connection.
const MAX_NODES: usize = 16;

// A doc comment here would become the program's description.
#[derive(Args, Clone)]
pub(crate) struct Access {
    /// The node's API, by http:// or https://. `mine` takes several, best first, and also stratum+tcp:// and stratum+ssl:// [default: http://127.0.0.1:9441]
    #[arg(long, global = true, env = "ZPU_NODE", value_name = "URL")]
    pub node: Vec<String>,
    /// A file with the API's bearer token
    #[arg(long, global = true, env = "ZPU_API_TOKEN_FILE", value_name = "FILE")]
    pub api_token_file: Option<PathBuf>,
    /// Trust only the certificates in this PEM file [default: the public authorities']
    #[arg(long, global = true, env = "ZPU_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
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

    /// At least one, in order of preference.
    pub(crate) fn endpoints(&self) -> Result<Vec<Endpoint>> {
        let token = self.api_token_file.as_ref().map(|path| {
            read_word(path)
                .with_context(|| format!("cannot read the token file {}", path.display()))
        });
        let trust = self.ca_file.as_ref().map(|path| {
            let read = || Trust::from_pem(&read_text(path, MIB)?).map_err(Error::msg);
            read().with_context(|| format!("cannot read the certificates in {}", path.display()))
        });
        let (token, trust) = (token.transpose()?, trust.transpose()?.unwrap_or_default());
        // A password may have a comma in it.
        let is_one = |given: &str| given.contains('@') && given.matches("://").count() <= 1;
        let urls = self.node.iter().flat_map(|given| given.split(|c| c == ',' && !is_one(given)));
        let mut urls: Vec<_> = urls.map(str::trim).filter(|url| !url.is_empty()).collect();
        match urls.len() {
            0 if self.node.is_empty() => urls.push(DEFAULT_URL),
            1..=MAX_NODES => {}
            _ => return Err(usage(format!("--node takes from 1 to {MAX_NODES} URLs"))),
        }
        let parse = |url| {
            endpoint(url, &token, &trust)
                .map_err(|cause| usage(format!("--node is {:?}: {cause}", hide_password(url))))
        };
        urls.into_iter().map(parse).collect()
    }
}

fn endpoint(url: &str, token: &Option<String>, trust: &Trust) -> Result<Endpoint, &'static str> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let has_host = rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[');
    let trust = match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" if has_host => {
            return Ok(Endpoint::Api(Client::trusting(url, token.clone(), trust)));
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
