//! The flags of the faucet's commands.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use clap::{Args, Subcommand, value_parser};
use zpu_consensus::{Address, amount};

use crate::{
    key::{KeyArgs, address},
    parse::seconds,
};

#[derive(Subcommand)]
pub(crate) enum FaucetCommand {
    /// Give coins to whoever asks, within limits, by a web page and a route
    Serve(ServeArgs),
    /// Ask a faucet for coins, and wait for their block
    Get(GetArgs),
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    #[command(flatten)]
    pub payer: KeyArgs,
    /// Where to serve
    #[arg(long, value_name = "HOST:PORT")]
    pub listen: String,
    /// What each claim gets
    #[arg(long, default_value = "10", value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub amount: u64,
    /// The most to give in any 24 hours [default: 200 times --amount]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub daily: Option<u64>,
    /// The most claims in any 24 hours from one IPv4 /24 or IPv6 /48
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub per_subnet: u32,
    /// The IP addresses of proxies whose X-Forwarded-For names the visitor
    #[arg(long, value_delimiter = ',', value_name = "ADDRESS,…")]
    pub trusted_proxy: Vec<IpAddr>,
    /// The highest fee to pay [default: 0.01]
    #[arg(long, value_name = "ZPU", value_parser = amount::parse, allow_negative_numbers = true)]
    pub max_fee: Option<u64>,
    /// Where the claims are kept [default: zpu, in the user's data folder]
    #[arg(long, env = "ZPU_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct GetArgs {
    /// The faucet's page, as in https://testnet.example/faucet/
    pub url: String,
    /// Who is paid: an address, or a wallet or key file
    #[arg(long, value_parser = address::parse_to_pay)]
    pub address: Address,
    /// How long to wait for the block
    #[arg(long, default_value = "120", value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Duration,
}
