//! Every setting, and how its value is read and checked.

use std::{
    net::{SocketAddr, UdpSocket},
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::builder::BoolishValueParser;
use serde::{Deserialize, Deserializer, Serialize};
use zpu_api::{Client, MAX_SPEC_SIZE, SpecUrl, Trust, cookie};
use zpu_consensus::{Address, Params, Pin};
use zpu_miner_gpu::MiningSettings;
use zpu_p2p::{PeerAddress, Scope};
use zpu_support::file::{MIB, expand_home, read, read_text};
use zpu_wallet::keys::{KeyError, address_of};

use super::sync_mode::SyncMode;
use super::{remote_spec::RemoteSpec, test_hooks::TestHooks};

pub(crate) const PEER_PORT: u16 = 9440;
const API_ADDRESS: &str = "127.0.0.1:9441";

/// Wrong usage, for which the exit code is 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Usage(pub(crate) String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

// A field is unset unless the user gave it, so that flags can be laid over a config file.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) struct Settings {
    /// testnet, dev, regtest, a spec file, or the https:// URL of a spec or an explorer [default: testnet]
    #[arg(long, env = "ZPU_CHAIN", global = true)]
    pub(crate) chain: Option<String>,
    /// For an https:// URL, trust only the certificates in this PEM file [default: the public authorities']
    #[arg(long, env = "ZPU_CA_FILE", value_name = "FILE", global = true)]
    pub(super) ca_file: Option<PathBuf>,
    /// Where to keep data, one subfolder a chain [default: zpu in the platform's data folder]
    #[arg(long, env = "ZPU_DATA_DIR", value_name = "DIR", global = true)]
    pub(crate) data_dir: Option<PathBuf>,
    /// Run the dev chain on loopback with temporary data, and mine to dev account 0
    #[arg(long, env = "ZPU_DEV", value_parser = BoolishValueParser::new())]
    pub(crate) dev: bool,
    /// Where to listen for peers; host:port means TCP and QUIC. Unless given, also on IPv6 [default: 0.0.0.0:9440]
    #[arg(long, env = "ZPU_LISTEN", value_name = "ADDR,…", global = true)]
    pub(super) listen: Vec<String>,
    /// Where others reach this node, if that is not where it listens
    #[arg(long, env = "ZPU_EXTERNAL_ADDRESS", value_name = "ADDR")]
    pub(super) external_address: Vec<String>,
    /// Peers to join through: host:port, multiaddrs, or /dnsaddr/NAME
    #[arg(long, env = "ZPU_BOOTNODES", value_name = "ADDR,…", global = true)]
    pub(super) bootnodes: Vec<String>,
    /// Dial only the bootnodes, and look for no other peers
    #[arg(long, env = "ZPU_NO_DISCOVERY", value_parser = BoolishValueParser::new())]
    pub(crate) no_discovery: bool,
    /// Ask the router to forward the peer port
    #[arg(long, env = "ZPU_UPNP", value_parser = BoolishValueParser::new())]
    pub(crate) upnp: bool,
    /// Find peers on the local network by multicast
    #[arg(long, env = "ZPU_MDNS", value_parser = BoolishValueParser::new())]
    pub(crate) mdns: bool,
    /// Where to serve the API and the web page [default: 127.0.0.1:9441]
    #[arg(long, env = "ZPU_API", value_name = "HOST:PORT")]
    pub(super) api: Option<String>,
    /// A file that holds the API's bearer token. After `resync --from URL`, that node's token
    #[arg(long, env = "ZPU_API_TOKEN_FILE", value_name = "FILE", global = true)]
    pub(super) api_token_file: Option<PathBuf>,
    /// Whether that file was named on the command line, and not by a variable or the config.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) is_token_file_a_flag: bool,
    /// Show peers, rigs and metrics, and serve miners, to other machines and a proxy's visitors without a token
    #[arg(long, env = "ZPU_API_PUBLIC", value_parser = BoolishValueParser::new())]
    pub(crate) api_public: bool,
    /// Names besides localhost by which the API may be called
    #[arg(long, env = "ZPU_API_HOST", value_name = "NAME,…")]
    pub(super) api_host: Vec<String>,
    /// Other sites whose pages may call the API, as in https://shop.example
    #[arg(long, env = "ZPU_API_CORS", value_name = "ORIGIN,…")]
    pub(super) api_cors: Vec<String>,
    /// Requests a second from one address; 0 for no limit [default: 100 off loopback, else 0]
    #[arg(long, env = "ZPU_API_RATE_LIMIT", value_name = "N")]
    pub(crate) api_rate_limit: Option<u32>,
    /// Where to serve the public explorer, which has only what strangers may see, as in 0.0.0.0:9445
    #[arg(long, env = "ZPU_EXPLORER", value_name = "HOST:PORT")]
    pub(super) explorer: Option<String>,
    /// Requests a second from one of the explorer's visitors; 0 for no limit [default: 50]
    #[arg(long, env = "ZPU_EXPLORER_RATE_LIMIT", value_name = "N")]
    pub(crate) explorer_rate_limit: Option<u32>,
    /// The IP addresses of reverse proxies, whose X-Forwarded-For says who a visitor is
    #[arg(long, env = "ZPU_TRUSTED_PROXY", value_name = "ADDRESS,…")]
    pub(super) trusted_proxy: Vec<String>,
    /// The faucet to which the web page sends newcomers
    #[arg(long, env = "ZPU_FAUCET_URL", value_name = "URL")]
    pub(super) faucet_url: Option<String>,
    /// Count as synced without peers, to start a network
    #[arg(long, env = "ZPU_BOOTSTRAP", value_parser = BoolishValueParser::new())]
    pub(crate) bootstrap: bool,
    /// How to come by old blocks: verify all first, or join from a snapshot and verify them afterwards [default: full]
    #[arg(long, env = "ZPU_SYNC", value_name = "HOW")]
    pub(crate) sync: Option<SyncMode>,
    /// Keep the bodies and history of only the latest N blocks, which are 24 epochs or more
    #[arg(long, env = "ZPU_PRUNE", value_name = "N")]
    pub(crate) prune: Option<u64>,
    /// Blocks that the best chain must contain, however much heavier another is
    #[arg(long, env = "ZPU_CHECKPOINT", value_name = "HEIGHT:HASH,…", global = true)]
    pub(super) checkpoint: Vec<String>,
    /// Ignore the pins that the spec's steward signs
    #[arg(long, env = "ZPU_NO_STEWARD", value_parser = BoolishValueParser::new(), global = true)]
    pub(crate) no_steward: bool,
    /// The address that mining pays, or a wallet or key file that has it
    #[arg(long, env = "ZPU_COINBASE", value_name = "ADDRESS", value_parser = payee)]
    #[serde(deserialize_with = "deserialize_payee")]
    pub(super) coinbase: Option<Address>,
    /// Mine, on the GPUs if there are any
    #[arg(long, env = "ZPU_MINE", value_parser = BoolishValueParser::new())]
    pub(crate) mine: bool,
    /// Where to serve rigs by Stratum, as in 0.0.0.0:9442
    #[arg(long, env = "ZPU_STRATUM", value_name = "HOST:PORT")]
    pub(super) stratum: Option<String>,
    /// A file that holds the password that rigs must give
    #[arg(long, env = "ZPU_STRATUM_PASSWORD_FILE", value_name = "FILE")]
    pub(super) stratum_password_file: Option<PathBuf>,
    /// error, warn, info, debug or trace [default: info]
    #[arg(long, env = "ZPU_LOG_LEVEL", value_name = "LEVEL", global = true)]
    pub(super) log_level: Option<String>,
    /// How to write the log [default: text]
    #[arg(long, env = "ZPU_LOG_FORMAT", value_name = "FORMAT", global = true)]
    pub(super) log_format: Option<LogFormat>,
    /// A reorganisation that needs more memory than this goes in several commits
    #[arg(long, value_name = "BYTES", global = true, hide = true)]
    pub(crate) commit_memory: Option<usize>,

    #[command(flatten)]
    #[serde(skip)]
    pub(crate) test_hooks: TestHooks,
    #[command(flatten)]
    pub(crate) mining: MiningSettings,
}

/// The entries of a list that is comma-separated, repeated or both.
pub(super) fn entries(list: &[String]) -> impl Iterator<Item = &str> {
    list.iter().flat_map(|given| given.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
}

fn peer_addresses(name: &str, list: &[String]) -> Result<Vec<PeerAddress>, Usage> {
    entries(list)
        .map(|entry| entry.parse().map_err(|error| Usage(format!("{name}: {error}"))))
        .collect()
}

pub(super) fn socket_address(name: &str, text: &str, example: &str) -> Result<SocketAddr, Usage> {
    let text = text.trim();
    let found = std::net::ToSocketAddrs::to_socket_addrs(text).ok().and_then(|all| all.min());
    found.ok_or_else(|| Usage(format!("{name} is {text:?}: give HOST:PORT, such as {example}")))
}

fn payee(text: &str) -> Result<Address, KeyError> {
    address_of(&expand_home(text.into()).to_string_lossy())
}

fn deserialize_payee<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Address>, D::Error> {
    let text = Option::<String>::deserialize(source)?;
    text.as_deref().map(payee).transpose().map_err(serde::de::Error::custom)
}

fn read_word(path: &Path, kind: &str) -> anyhow::Result<String> {
    zpu_support::secret::read_word(path)
        .with_context(|| Usage(format!("cannot read the {kind} file {}", path.display())))
}

impl Settings {
    /// Checks the values that can be judged without reading a file.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.listen()?;
        self.external_addresses()?;
        self.bootnodes()?;
        self.checkpoints()?;
        self.api_address()?;
        self.api_origins()?;
        self.stratum_address()?;
        self.explorer_address()?;
        self.trusted_proxies()?;
        self.faucet_url()?;
        self.coinbase()?;
        Ok(self.mining.validate()?)
    }

    /// These settings as a config file, with the defaults written out.
    pub(crate) fn to_toml(&self) -> anyhow::Result<String> {
        let data_dir = if self.dev { self.data_dir.clone() } else { Some(self.data_dir()?) };
        Ok(toml::to_string(&Self {
            chain: Some(self.chain_name().into()),
            data_dir,
            listen: self.listen_entries(),
            api: Some(self.api.as_deref().unwrap_or(API_ADDRESS).into()),
            log_level: Some(self.log_level.as_deref().unwrap_or("info").into()),
            log_format: Some(self.log_format.unwrap_or_default()),
            ..self.clone()
        })?)
    }

    /// The value of `--chain`.
    pub(crate) fn chain_name(&self) -> &str {
        self.chain.as_deref().unwrap_or(if self.dev { "dev" } else { "testnet" })
    }

    /// The same for a message, without any password.
    pub(crate) fn shown_chain(&self) -> String {
        let name = self.chain_name();
        name.parse::<SpecUrl>().map_or_else(|_| name.into(), |url| url.to_string())
    }

    pub(crate) fn params(&self) -> anyhow::Result<Params> {
        let name = self.chain_name();
        if self.dev && name != "dev" {
            return Err(Usage(format!(
                "--dev runs the dev chain, and --chain says {name}: drop one"
            ))
            .into());
        }
        if let Some(params) = zpu_genesis::builtin(name) {
            return Ok(params);
        }
        if let Some(remote) = self.remote_spec()? {
            return remote.params(&self.data_dir()?);
        }
        let bytes = read(&expand_home(name.into()), MAX_SPEC_SIZE).with_context(|| {
            Usage(format!(
                "--chain is testnet, dev, regtest, a URL or a spec file, and {name} cannot be read"
            ))
        })?;
        zpu_genesis::from_toml(&bytes)
            .with_context(|| Usage(format!("cannot read the chain spec {name}")))
    }

    /// The pins of `--checkpoint`.
    pub(crate) fn checkpoints(&self) -> Result<Vec<Pin>, Usage> {
        let parse = |entry: &str| {
            entry.parse().map_err(|error| Usage(format!("--checkpoint is {entry:?}: {error}")))
        };
        entries(&self.checkpoint).map(parse).collect()
    }

    /// Where the spec comes from, if `--chain` is a URL.
    pub(crate) fn remote_spec(&self) -> anyhow::Result<Option<RemoteSpec>> {
        let name = self.chain_name();
        if !name.contains("://") {
            return Ok(None);
        }
        let url = name.parse().map_err(|error| Usage(format!("--chain is {name:?}: {error}")))?;
        Ok(Some(RemoteSpec { url, trust: self.trust()? }))
    }

    fn trust(&self) -> anyhow::Result<Trust> {
        let Some(path) = &self.ca_file else { return Ok(Trust::default()) };
        let read = || Trust::from_pem(&read_text(path, MIB)?).map_err(anyhow::Error::msg);
        read().with_context(|| format!("cannot read the certificates in {}", path.display()))
    }

    pub(crate) fn data_dir(&self) -> Result<PathBuf, Usage> {
        let default = || Some(dirs::data_dir()?.join("zpu"));
        self.data_dir
            .clone()
            .or_else(default)
            .ok_or(Usage("there is no home folder: give --data-dir".into()))
    }

    fn listen_entries(&self) -> Vec<String> {
        if !self.listen.is_empty() {
            return self.listen.clone();
        }
        let hosts: &[&str] = if self.dev || self.chain_name() == "regtest" {
            &["127.0.0.1"]
        } else if UdpSocket::bind("[::1]:0").is_ok() {
            &["0.0.0.0", "[::]"]
        } else {
            &["0.0.0.0"]
        };
        hosts.iter().map(|host| format!("{host}:{PEER_PORT}")).collect()
    }

    pub(crate) fn listen(&self) -> Result<Vec<PeerAddress>, Usage> {
        let mut list = self.listen_entries();
        let quic =
            entries(&list).filter_map(|entry| entry.parse::<SocketAddr>().ok()).map(|socket| {
                let family = if socket.is_ipv4() { "ip4" } else { "ip6" };
                format!("/{family}/{}/udp/{}/quic-v1", socket.ip(), socket.port())
            });
        list.extend(Vec::from_iter(quic));
        let addresses = peer_addresses("--listen", &list)?;
        let open =
            addresses.iter().any(|address| Scope::of(address.multiaddr()) != Some(Scope::Loopback));
        if self.dev && (open || self.mdns || self.upnp) {
            return Err(Usage(
                "--dev stays on loopback; for a network, use --chain dev --bootstrap".into(),
            ));
        }
        Ok(addresses)
    }

    pub(crate) fn external_addresses(&self) -> Result<Vec<PeerAddress>, Usage> {
        peer_addresses("--external-address", &self.external_address)
    }

    /// The bootnodes that the user gave.
    pub(crate) fn bootnodes(&self) -> Result<Vec<PeerAddress>, Usage> {
        peer_addresses("--bootnodes", &self.bootnodes)
    }

    /// The bootnodes that the user gave, or else the spec's.
    pub(crate) fn bootnodes_for(&self, params: &Params) -> Result<Vec<PeerAddress>, Usage> {
        let given = self.bootnodes()?;
        if given.is_empty() {
            peer_addresses("the spec's bootnodes", &params.bootnodes)
        } else {
            Ok(given)
        }
    }

    pub(crate) fn api_address(&self) -> Result<SocketAddr, Usage> {
        socket_address("--api", self.api.as_deref().unwrap_or(API_ADDRESS), API_ADDRESS)
    }

    pub(crate) fn stratum_address(&self) -> Result<Option<SocketAddr>, Usage> {
        let Some(text) = &self.stratum else { return Ok(None) };
        let address = socket_address("--stratum", text, "0.0.0.0:9442")?;
        if self.dev && !address.ip().is_loopback() {
            return Err(Usage("--dev stays on loopback, and so must --stratum".into()));
        }
        Ok(Some(address))
    }

    /// Each origin as a browser writes it.
    pub(crate) fn api_origins(&self) -> Result<Vec<String>, Usage> {
        let origin = |entry: &str| {
            let url: axum::http::Uri = entry.to_ascii_lowercase().parse().ok()?;
            let scheme = url.scheme_str()?;
            let host = url.authority()?.as_str();
            let usual_port = if scheme == "https" { ":443" } else { ":80" };
            let is_plain = url.path_and_query()? == "/" && !host.contains(['*', '@']);
            is_plain.then(|| format!("{scheme}://{}", host.trim_end_matches(usual_port)))
        };
        let refuse = |entry| {
            Usage(format!(
                "--api-cors has {entry:?}: name each site, with its scheme and no path, as in https://shop.example"
            ))
        };
        entries(&self.api_cors).map(|entry| origin(entry).ok_or_else(|| refuse(entry))).collect()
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
            return Err(Usage(message.into()).into());
        }
        Ok(Some(password))
    }

    pub(crate) fn coinbase(&self) -> Result<Option<Address>, Usage> {
        match self.coinbase {
            None if self.dev => Ok(Some(zpu_genesis::dev_key(0).address())),
            None if self.mine => Err(Usage(
                "--mine needs --coinbase ADDRESS to pay; `zpu-cli key new FILE` makes one".into(),
            )),
            coinbase => Ok(coinbase),
        }
    }
}
