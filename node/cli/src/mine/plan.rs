//! The settings of `mine`: flags and variables, over the config file.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, Result};
use serde::Deserialize;
use zpu_api::stratum::{MAX_NAME, check_name};
use zpu_consensus::Address;
use zpu_miner_gpu::MiningSettings;
use zpu_support::{
    file::{KIB, expand_home, read_text},
    secret::{hide_password, read_word},
    text::from_toml,
};

use super::args::MineArgs;
use crate::{
    access::{Access, Endpoint, NodeToken, usage},
    key::address,
};

const MAX_CONFIG_SIZE: u64 = 64 * KIB;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Config {
    node: Option<NodeUrls>,
    api_token_file: Option<PathBuf>,
    /// By URL.
    node_token_file: BTreeMap<String, PathBuf>,
    ca_file: Option<PathBuf>,
    address: Option<String>,
    allow_unchecked_work: bool,
    rig: Option<String>,
    stratum_password_file: Option<PathBuf>,
    stats: Option<String>,
    mining: MiningSettings,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`node` is a URL, or a list of them")]
enum NodeUrls {
    One(String),
    Several(Vec<String>),
}

pub(super) struct Plan {
    pub(super) nodes: Vec<Endpoint>,
    pub(super) address: Option<Address>,
    pub(super) allows_unchecked_work: bool,
    pub(super) rig: String,
    pub(super) password: String,
    pub(super) stats: Option<String>,
    pub(super) mining: MiningSettings,
}

fn read_config(path: &Path) -> Result<Config> {
    let text = read_text(path, MAX_CONFIG_SIZE)?;
    // An error quotes its line, which may be a URL with a password.
    let hide = |error: String| {
        let words = error.split_inclusive(['"', '\'', ' ']).map(hide_password);
        Error::msg(words.collect::<String>())
    };
    let mut config: Config = from_toml(&text).map_err(hide)?;
    let Config { api_token_file, ca_file, stratum_password_file, mining, .. } = &mut config;
    for path in [api_token_file, ca_file, stratum_password_file, &mut mining.gpu_samples] {
        *path = path.take().map(expand_home);
    }
    Ok(config)
}

impl Plan {
    pub(super) fn new(access: &Access, args: &MineArgs) -> Result<Self> {
        let file = match &args.config {
            Some(path) => read_config(path).map_err(|error| {
                usage(format!("cannot read the config file {}: {error:#}", path.display()))
            })?,
            None => Config::default(),
        };
        let nodes = endpoints(access, args, &file)?;
        let address = match (args.address, &file.address) {
            (None, Some(text)) => Some(address::parse_to_pay(text).map_err(|error| {
                usage(format!("the config file's `address` is wrong: {error:#}"))
            })?),
            (address, _) => address,
        };
        let password = match args.stratum_password_file.clone().or(file.stratum_password_file) {
            Some(path) => read_word(&path)
                .with_context(|| format!("cannot read the password file {}", path.display()))?,
            None => String::new(),
        };
        let machine =
            || gethostname::gethostname().to_string_lossy().chars().take(MAX_NAME).collect();
        let rig = args.rig.clone().or(file.rig).unwrap_or_else(machine).trim().to_owned();
        check_name(&rig).map_err(|fault| usage(format!("--rig: {fault}")))?;
        Ok(Self {
            nodes,
            address,
            allows_unchecked_work: args.allow_unchecked_work || file.allow_unchecked_work,
            rig,
            password,
            stats: args.stats.clone().or(file.stats),
            mining: args.mining.clone().or(file.mining),
        })
    }
}

/// The nodes, each with its own token. The file's token stays with the file's first node, even
/// where `--node` names others.
fn endpoints(given: &Access, args: &MineArgs, file: &Config) -> Result<Vec<Endpoint>> {
    let nodes_in_file = match &file.node {
        Some(NodeUrls::One(url)) => vec![url.clone()],
        Some(NodeUrls::Several(urls)) => urls.clone(),
        None => Vec::new(),
    };
    let mut access = given.clone();
    if access.node.is_empty() {
        access.node.clone_from(&nodes_in_file);
    }
    access.ca_file = access.ca_file.or(file.ca_file.clone());

    let urls = access.urls()?;
    for token in &args.node_token_file {
        if !urls.iter().any(|url| token.is_for(url)) {
            let url = hide_password(&token.url);
            return Err(usage(format!("--node-token-file names {url}, and --node does not")));
        }
    }
    let first = [urls[0].to_owned()];
    let owners = if nodes_in_file.is_empty() { &first[..] } else { &nodes_in_file };
    let mut tokens = [&args.node_token_file[..], &given.node_tokens].concat();
    tokens.extend(NodeToken::of_first(owners, file.api_token_file.clone()));
    for (url, file) in &file.node_token_file {
        tokens.push(NodeToken { url: url.clone(), file: expand_home(file.clone()) });
    }
    access.node_tokens = tokens;
    access.endpoints()
}
