//! Every setting, as a flag, a variable and a key of the config file.
//!
//! The values are kept as the user wrote them. `chain.rs`, `peers.rs` and `servers.rs` parse them.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use serde::{Deserialize, Deserializer, Serialize};
use zpu_consensus::Address;
use zpu_miner_gpu::MiningSettings;
use zpu_support::file::expand_home;
use zpu_wallet::keys::{KeyError, address_of};

use super::{sync_mode::SyncMode, test_hooks::TestHooks};

pub(super) const API_ADDRESS: &str = "127.0.0.1:9441";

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

fn payee(text: &str) -> Result<Address, KeyError> {
    address_of(&expand_home(text.into()).to_string_lossy())
}

fn deserialize_payee<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Address>, D::Error> {
    let text = Option::<String>::deserialize(source)?;
    text.as_deref().map(payee).transpose().map_err(serde::de::Error::custom)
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

    pub(crate) fn data_dir(&self) -> Result<PathBuf, Usage> {
        if let Some(given) = &self.data_dir {
            return Ok(given.clone());
        }
        match dirs::data_dir() {
            Some(platform_dir) => Ok(platform_dir.join("zpu")),
            None => Err(Usage("there is no home folder: give --data-dir".into())),
        }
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
