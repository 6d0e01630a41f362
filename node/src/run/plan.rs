//! Checks a run's settings before the disk is touched, so that a mistyped one changes nothing.

use std::net::SocketAddr;

use anyhow::bail;
use zpu_consensus::{Address, Params};
use zpu_miner_gpu::MiningSettings;
use zpu_p2p::PeerAddress;

use crate::{
    budget::Server,
    http::{ExplorerConfig, Policy},
    mining::stratum::StratumConfig,
    settings::{Settings, Usage},
    snapshots::least_kept,
};

const DEFAULT_API_RATE: u32 = 100;
/// With its burst, it lets a visitor load the page's files several times over.
const DEFAULT_EXPLORER_RATE: u32 = 50;

/// The settings of a run, checked, with the files that they name read.
pub(crate) struct Plan {
    pub(super) params: Params,
    pub(super) peers: PeerPlan,
    pub(super) servers: ServerPlan,
}

/// Where the node listens for peers, and whom it dials first.
pub(super) struct PeerPlan {
    pub(super) listen: Vec<PeerAddress>,
    pub(super) external: Vec<PeerAddress>,
    pub(super) bootnodes: Vec<PeerAddress>,
}

/// The node's servers, and whom its mining pays.
pub(super) struct ServerPlan {
    pub(super) coinbase: Option<Address>,
    pub(super) api_address: SocketAddr,
    pub(super) api_policy: Policy,
    pub(super) stratum: Option<StratumConfig>,
    pub(super) explorer: Option<ExplorerConfig>,
}

impl Plan {
    pub(crate) fn new(settings: &Settings) -> anyhow::Result<Self> {
        settings.check()?;
        let params = settings.params()?;
        let least = least_kept(&params);
        if let Some(kept) = settings.prune.filter(|&kept| kept < least) {
            bail!(Usage(format!(
                "--prune is {kept}, and on this chain it must be at least {least}"
            )));
        }
        if !settings.mine && settings.mining != MiningSettings::default() {
            tracing::warn!("the mining settings have no effect without --mine");
        }
        let coinbase = settings.coinbase()?;
        let password = settings.stratum_password()?;
        if let Some(address) = &coinbase {
            zpu_genesis::check_payee(&params, address)
                .map_err(|error| Usage(format!("--coinbase: {error}")))?;
        }
        let stratum = settings.stratum_address()?.map(|address| StratumConfig {
            address,
            password,
            coinbase,
        });
        let peers = PeerPlan {
            listen: settings.listen()?,
            external: settings.external_addresses()?,
            bootnodes: settings.bootnodes_for(&params)?,
        };
        let servers = ServerPlan {
            coinbase,
            api_address: settings.api_address()?,
            api_policy: api_policy(settings)?,
            stratum,
            explorer: explorer_config(settings)?,
        };
        Ok(Self { params, peers, servers })
    }
}

impl ServerPlan {
    /// The servers that share the budget with the API.
    pub(super) fn besides_the_api(&self) -> Vec<Server> {
        let mut servers = Vec::new();
        if self.stratum.is_some() {
            servers.push(Server::Stratum);
        }
        if self.explorer.is_some() {
            servers.push(Server::Explorer);
        }
        servers
    }
}

fn api_policy(settings: &Settings) -> anyhow::Result<Policy> {
    let address = settings.api_address()?;
    let token = settings.api_token()?;
    let is_loopback = address.ip().is_loopback();
    if !is_loopback && settings.dev {
        bail!(Usage("--dev stays on loopback, and so must --api".into()));
    }
    if !is_loopback && token.is_none() && !settings.api_public {
        let message = format!(
            "--api {address} is open to other machines: add --api-token-file FILE, or --api-public"
        );
        bail!(Usage(message));
    }
    let default_rate = if is_loopback { None } else { Some(DEFAULT_API_RATE) };
    let rate = settings.api_rate_limit.or(default_rate);
    Ok(Policy {
        is_loopback,
        is_public: settings.api_public,
        hosts: settings.api_hosts(),
        origins: settings.api_origins()?,
        token,
        rate: rate.filter(|&rate| rate > 0),
        proxies: settings.trusted_proxies()?,
    })
}

fn explorer_config(settings: &Settings) -> Result<Option<ExplorerConfig>, Usage> {
    let Some(address) = settings.explorer_address()? else { return Ok(None) };
    let rate = settings.explorer_rate_limit.unwrap_or(DEFAULT_EXPLORER_RATE);
    let proxies = settings.trusted_proxies()?;
    Ok(Some(ExplorerConfig { address, proxies, rate: (rate > 0).then_some(rate) }))
}
