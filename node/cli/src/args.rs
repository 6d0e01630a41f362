//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, value_parser};
use tracing::level_filters::LevelFilter;
use zpu_consensus::{Address, Hash};
use zpu_miner_gpu::MiningSettings;

use crate::{
    access::Access,
    chain::ChainCommand,
    checkpoint::CheckpointCommand,
    faucet::FaucetCommand,
    key::{KeyCommand, WalletCommand, address},
    mine::MineArgs,
    mining::MiningCommand,
    send::args::{PayOptions, ReplaceArgs, SendArgs},
};

const GLOBAL: &str = "Global options";

/// ZPU's wallet and remote miner
#[derive(Parser)]
#[command(name = "zpu-cli", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = GLOBAL)]
    pub access: Access,
    /// Print the result as one JSON object on one line
    #[arg(long, global = true, help_heading = GLOBAL)]
    pub json: bool,
    /// What to log to stderr: error, warn, info, debug or trace
    #[arg(long, global = true, default_value = "info", value_name = "LEVEL", help_heading = GLOBAL)]
    pub log_level: LevelFilter,
    /// End when stdin closes, so that the process cannot outlive the program that started it
    #[arg(long, global = true, hide = true)]
    pub exit_with_stdin: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make or read a key file
    #[command(subcommand)]
    Key(KeyCommand),
    /// Make, restore or read a wallet: many accounts, backed up by 24 words
    #[command(subcommand)]
    Wallet(WalletCommand),
    /// Pay someone, or every row of a spreadsheet
    Send(SendArgs),
    /// Hand the node a payment that `send --offline` has signed
    Broadcast {
        /// The file with its hex or its JSON, or - for stdin
        file: PathBuf,
        #[command(flatten)]
        options: PayOptions,
    },
    /// Raise the fee of a payment that is waiting
    Bump(ReplaceArgs),
    /// Replace a payment that is waiting with one of nothing, to its own sender
    Cancel(ReplaceArgs),
    /// List an address's payments that wait for a block, and what holds them up
    Pending {
        /// The address, starting with tzpu1, or a wallet or key file
        #[arg(value_parser = address::parse_to_query)]
        address: Address,
    },
    /// Show what an address holds
    Balance {
        /// The address, starting with tzpu1, or a wallet or key file
        #[arg(value_parser = address::parse_to_query)]
        address: Address,
    },
    /// List an address's transfers and rewards, newest first
    History {
        /// The address, starting with tzpu1, or a wallet or key file
        #[arg(value_parser = address::parse_to_query)]
        address: Address,
        /// How many to list
        #[arg(long, default_value_t = 25, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        limit: u32,
        /// Go on where an earlier listing ended
        #[arg(long)]
        cursor: Option<String>,
        /// Write all of it for a spreadsheet, oldest first, with a running balance
        #[arg(long, conflicts_with_all = ["limit", "cursor", "json"])]
        csv: bool,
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
    /// Exit with 0 if the node runs. It needs no token, and without --node finds the node of ZPU_DATA_DIR
    Health,
    /// List the node's peers, bans and failed dials, or change them
    Peers {
        #[command(subcommand)]
        change: Option<PeersCommand>,
    },
    /// List the branches that the node knows, or rule one out
    #[command(subcommand)]
    Chain(ChainCommand),
    /// Get coins from a faucet, or run one
    #[command(subcommand)]
    Faucet(FaucetCommand),
    /// Mine on this machine, for the first good one of the nodes
    Mine(MineArgs),
    /// Pause or resume the node's own workers
    #[command(subcommand)]
    Mining(MiningCommand),
    /// Show the steward's latest checkpoint, or sign them as the steward
    #[command(subcommand)]
    Checkpoint(CheckpointCommand),
    /// Mine or reorganise on demand, on a node with --chain regtest
    #[command(subcommand)]
    Regtest(RegtestCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Worker(MiningSettings),
}

#[derive(Subcommand)]
pub(crate) enum RegtestCommand {
    /// Mine blocks now, with everything pending
    Mine {
        /// How many
        #[arg(value_name = "N", value_parser = value_parser!(u64).range(1..=10_000))]
        blocks: u64,
        /// Who is paid: an address, or a wallet or key file [default: the node's --coinbase, or else dev account 0]
        #[arg(long, value_parser = address::parse_to_pay)]
        address: Option<Address>,
    },
    /// Replace the latest blocks with a longer, empty branch
    Reorg {
        /// How many go
        #[arg(value_parser = value_parser!(u64).range(1..=10_000))]
        depth: u64,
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

fn block_id(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if text.parse::<Hash>().is_err() && text.parse::<u64>().is_err() {
        return Err("expected a height, or a hash of 64 hex digits");
    }
    Ok(text.into())
}
