//! The flags of `mine`.

use std::{path::PathBuf, time::Duration};

use clap::{Args, value_parser};
use zpu_consensus::Address;
use zpu_miner_gpu::MiningSettings;

use crate::{access::NodeToken, key::address, parse::seconds};

#[derive(Args)]
pub(crate) struct MineArgs {
    /// Who is paid: an address, or a wallet or key file [default: the node's --coinbase]
    #[arg(long, value_parser = address::parse_to_pay)]
    pub address: Option<Address>,
    /// Stop after this many accepted blocks
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_blocks: Option<u64>,
    /// Stop this long after starting
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub seconds: Option<Duration>,
    /// What a node's Mining page calls this rig [default: the machine's name]
    #[arg(long, env = "ZPU_RIG", value_name = "NAME")]
    pub rig: Option<String>,
    /// A file that holds the password of the nodes' Stratum
    #[arg(long, env = "ZPU_STRATUM_PASSWORD_FILE", value_name = "FILE")]
    pub stratum_password_file: Option<PathBuf>,
    /// A file with the API's token of the node at URL, once for each. --api-token-file is for the first node only
    #[arg(long, value_name = "URL=FILE", value_parser = NodeToken::parse)]
    pub node_token_file: Vec<NodeToken>,
    /// Mine Stratum jobs that do not show whom they pay, as those of a 0.2.0 node, and trust that it is --address
    #[arg(long)]
    pub allow_unchecked_work: bool,
    /// Serve the rig's figures here, as JSON at / and for Prometheus at /metrics
    #[arg(long, env = "ZPU_STATS", value_name = "HOST:PORT")]
    pub stats: Option<String>,
    /// A TOML file whose keys are these flags, with the mining ones in a [mining] table
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub mining: MiningSettings,
}
