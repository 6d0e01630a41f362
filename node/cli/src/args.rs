//! The command line.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};
use tracing::level_filters::LevelFilter;
use zpu_api::{Client, DEFAULT_URL};
use zpu_consensus::{Address, Hash, amount};
use zpu_genesis::DEV_ACCOUNTS;
use zpu_miner_gpu::MiningSettings;

use crate::file;

const GLOBAL: &str = "Global options";

/// ZPU's wallet and remote miner
#[derive(Parser)]
#[command(name = "zpu-cli", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The node's API
    #[arg(long, global = true, env = "ZPU_NODE", default_value = DEFAULT_URL, value_name = "URL", value_parser = url, help_heading = GLOBAL)]
    node: String,
    /// A file with the API's bearer token
    #[arg(long, global = true, env = "ZPU_API_TOKEN_FILE", value_name = "FILE", help_heading = GLOBAL)]
    api_token_file: Option<PathBuf>,
    /// Print the result as one JSON object on one line
    #[arg(long, global = true, help_heading = GLOBAL)]
    pub json: bool,
    /// What to log to stderr: error, warn, info, debug or trace
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL", help_heading = GLOBAL)]
    pub log_level: LevelFilter,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make or read a key file
    #[command(subcommand)]
    Key(KeyCommand),
    /// Pay someone
    Send(SendArgs),
    /// Show what an address holds
    Balance {
        /// The address, starting with tzpu1
        #[arg(value_parser = address)]
        address: Address,
    },
    /// List an address's transfers and rewards, newest first
    History {
        /// The address, starting with tzpu1
        #[arg(value_parser = address)]
        address: Address,
        /// How many to list
        #[arg(long, default_value_t = 25, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        limit: u32,
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a transaction
    Tx {
        /// Its id
        id: Hash,
    },
    /// Show a block
    Block {
        /// Its height or hash
        #[arg(value_parser = block_id)]
        id: String,
    },
    /// Show the node's chain and sync state
    Status,
    /// List the node's peers, bans and failed dials, or change them
    Peers {
        #[command(subcommand)]
        change: Option<PeersCommand>,
    },
    /// Mine for the node, on this machine
    Mine(MineArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Worker(MiningSettings),
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Write a new key, encrypted with a passphrase from a prompt or ZPU_PASSPHRASE
    New {
        /// Where to write it; an existing file is refused
        file: PathBuf,
        /// Write 64 hex digits with no passphrase
        #[arg(long)]
        unencrypted: bool,
    },
    /// Print a key's address
    Show {
        /// The key file
        file: PathBuf,
        /// Decrypt it too, which proves the passphrase and the address
        #[arg(long)]
        check: bool,
    },
}

#[derive(Subcommand)]
pub(crate) enum PeersCommand {
    /// Connect to a peer, and stay connected until the node stops
    Add {
        /// host:port or a multiaddr
        #[arg(value_name = "ADDR")]
        address: String,
    },
    /// Disconnect a peer
    Drop {
        /// Its peer id
        id: String,
    },
    /// Refuse a peer or an IP address, also after a restart
    Ban {
        /// A peer id or an IP address
        target: String,
        /// For how long [default: a day]
        #[arg(long, value_name = "S", value_parser = value_parser!(u32).range(1..))]
        seconds: Option<u32>,
    },
    /// Lift a ban
    Unban {
        /// A peer id or an IP address
        target: String,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("payer").required(true))]
pub(crate) struct SendArgs {
    /// The key file that pays
    #[arg(long, group = "payer", value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Pay from one of the dev chain's public accounts, 0 to 9
    #[arg(long, group = "payer", value_name = "N", value_parser = value_parser!(u32).range(..i64::from(DEV_ACCOUNTS)))]
    pub dev_account: Option<u32>,
    /// Who is paid
    #[arg(long, value_name = "ADDRESS", value_parser = payee)]
    pub to: Address,
    /// How much, as in 1.5
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub amount: u64,
    /// What the miner gets [default: the node's estimate]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub fee: Option<u64>,
    /// Use this nonce, which replaces a pooled payment that has it [default: the next]
    #[arg(long, value_name = "N")]
    pub nonce: Option<u64>,
    /// Follow the payment until it is confirmed
    #[arg(long)]
    pub wait: bool,
    /// How many confirmations --wait waits for
    #[arg(long, requires = "wait", default_value_t = 1, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub confirmations: u64,
    /// When --wait gives up
    #[arg(long, requires = "wait", default_value = "3600", value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Duration,
    /// Send without asking
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub(crate) struct MineArgs {
    /// Who is paid [default: the node's --coinbase]
    #[arg(long, value_parser = payee)]
    pub address: Option<Address>,
    /// Stop after this many accepted blocks
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_blocks: Option<u64>,
    /// Stop this long after starting
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub seconds: Option<Duration>,
    #[command(flatten)]
    pub mining: MiningSettings,
}

impl Cli {
    pub(crate) fn client(&self) -> Result<Client> {
        let Some(path) = &self.api_token_file else { return Ok(Client::new(&self.node, None)) };
        let text = file::read(path, "token file")?;
        let token = text.trim();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{} should hold the node's token: one word of ASCII letters, digits and signs",
            path.display()
        );
        Ok(Client::new(&self.node, Some(token.into())))
    }
}

fn url(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    match text.split_once("://").unwrap_or(("http", text)) {
        ("https", _) => {
            Err("the API is plain HTTP: reach a far node through a tunnel, such as ssh -L")
        }
        ("http", rest) if rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[') => {
            Ok(text.into())
        }
        _ => Err("expected the node's API, as in http://127.0.0.1:9441"),
    }
}

fn address(text: &str) -> Result<Address> {
    Ok(text.trim().parse()?)
}

fn payee(text: &str) -> Result<Address> {
    let address = address(text)?;
    ensure!(address != Address::default(), "this is the zero address, from which nobody can spend");
    Ok(address)
}

fn block_id(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let valid = text.parse::<Hash>().is_ok() || text.parse::<u64>().is_ok();
    valid.then(|| text.into()).ok_or("expected a height, or a hash of 64 hex digits")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.01..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.01 to 1000000000")
}
