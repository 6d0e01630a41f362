//! The settings of `mine`: flags and variables, over the config file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use serde::Deserialize;
use zpu_api::stratum::{MAX_NAME, check_name};
use zpu_consensus::Address;
use zpu_miner_gpu::MiningSettings;
use zpu_plumbing::{
    file::{KIB, expand_home, read_text},
    secret::read_word,
    text::from_toml,
};

use crate::{
    access::{Access, Endpoint, usage},
    args::{MineArgs, payee},
};

const MAX_CONFIG_SIZE: u64 = 64 * KIB;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
struct Config {
    node: Option<Nodes>,
    api_token_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    address: Option<String>,
    rig: Option<String>,
    stratum_password_file: Option<PathBuf>,
    stats: Option<String>,
    mining: MiningSettings,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`node` is a URL, or a list of them")]
enum Nodes {
    One(String),
    Several(Vec<String>),
}

pub(super) struct Plan {
    pub(super) nodes: Vec<Endpoint>,
    pub(super) address: Option<Address>,
    pub(super) rig: String,
    pub(super) password: String,
    pub(super) stats: Option<String>,
    pub(super) mining: MiningSettings,
}

fn read_config(path: &Path) -> Result<Config> {
    let text = read_text(path, MAX_CONFIG_SIZE)?;
    // An error quotes its line, which may be a URL with a password.
    let hide = |error: String| {
        let words =
            error.split_inclusive(['"', '\'', ' ']).map(zpu_plumbing::secret::hide_password);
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
        let read = |path: &Path| {
            read_config(path)
                .with_context(|| format!("cannot read the config file {}", path.display()))
        };
        let file = args.config.as_deref().map(read).transpose()?.unwrap_or_default();
        let access = Access {
            node: match file.node.filter(|_| access.node.is_empty()) {
                Some(Nodes::One(url)) => vec![url],
                Some(Nodes::Several(urls)) => urls,
                None => access.node.clone(),
            },
            api_token_file: access.api_token_file.clone().or(file.api_token_file),
            ca_file: access.ca_file.clone().or(file.ca_file),
        };
        let in_file = file.address.as_deref().map(payee).transpose();
        let password =
            args.stratum_password_file.clone().or(file.stratum_password_file).map(|path| {
                read_word(&path)
                    .with_context(|| format!("cannot read the password file {}", path.display()))
            });
        let machine =
            || gethostname::gethostname().to_string_lossy().chars().take(MAX_NAME).collect();
        let rig = args.rig.clone().or(file.rig).unwrap_or_else(machine).trim().to_owned();
        check_name(&rig).map_err(|fault| usage(format!("--rig: {fault}")))?;
        Ok(Self {
            nodes: access.endpoints()?,
            address: args.address.or(in_file.context("the config file's `address` is wrong")?),
            rig,
            password: password.transpose()?.unwrap_or_default(),
            stats: args.stats.clone().or(file.stats),
            mining: args.mining.clone().or(file.mining),
        })
    }
}
