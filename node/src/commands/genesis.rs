//! `genesis new` and `genesis show`.

use std::{io::Write, path::PathBuf};

use anyhow::Context;
use serde_json::json;
use zpu_consensus::{Address, ChainSpec, Params, amount};
use zpu_pow::Profile;

use super::Report;
use crate::{
    clock,
    settings::{Settings, Usage},
    shell::quote,
};

#[derive(clap::Subcommand)]
pub(crate) enum Genesis {
    /// Write the spec of a new chain that starts now, with the testnet's rules and any --bootnodes
    New {
        /// The chain's name: 1 to 32 of a-z, 0-9 and -
        #[arg(long)]
        name: String,
        /// The spec file, which must not exist
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// The rate of the weakest miner that should keep the block time alone; sets the lowest difficulty
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        attempts_per_s: Option<u64>,
        /// Fund an address at genesis; may be repeated
        #[arg(long, value_name = "ADDRESS=ZPU", value_parser = allocation)]
        allocate: Vec<(Address, u64)>,
        /// The size of the proof of work
        #[arg(long, default_value = "v01", value_parser = ["v01", "dev"])]
        profile: String,
    },
    /// Print the genesis hash and the spec of --chain
    Show,
}

fn allocation(text: &str) -> anyhow::Result<(Address, u64)> {
    let (address, amount) = text.split_once('=').context("expected ADDRESS=ZPU")?;
    Ok((address.trim().parse()?, amount::parse(amount)?))
}

impl Genesis {
    pub(crate) fn run(self, settings: &Settings) -> anyhow::Result<Report> {
        let Self::New { name, out, attempts_per_s, allocate, profile } = self else {
            let params = settings.params()?;
            return Ok(describe(&params, commented(&params)));
        };
        let testnet = zpu_genesis::testnet();
        let per_block = |rate: u64| rate.saturating_mul(u64::from(testnet.block_time_ms) / 1000);
        let spec = ChainSpec {
            name,
            pow_profile: Profile::from_name(&profile).context("unknown profile")?,
            genesis_timestamp_ms: clock::unix_ms(),
            base_difficulty: attempts_per_s.map_or(testnet.base_difficulty, per_block),
            allocations: allocate,
            bootnodes: settings.bootnodes()?.iter().map(ToString::to_string).collect(),
            ..testnet
        };
        let params = Params::new(spec).map_err(|error| Usage(format!("the spec's {error}")))?;
        let written = std::fs::File::create_new(&out)
            .and_then(|mut file| file.write_all(commented(&params).as_bytes()));
        written.with_context(|| format!("cannot write {}", out.display()))?;
        let file = quote(&out.to_string_lossy());
        let hash = params.genesis().hash;
        let text = format!(
            "wrote {file}, with genesis {hash}\nstart it with: zpu-node --chain {file} --bootstrap --mine --coinbase ADDRESS"
        );
        Ok(describe(&params, text))
    }
}

fn commented(params: &Params) -> String {
    format!("# Genesis hash {}\n{}", params.genesis().hash, zpu_genesis::to_toml(params))
}

fn describe(params: &Params, text: String) -> Report {
    let genesis = params.genesis();
    let json = json!({
        "name": params.name,
        "genesis_hash": genesis.hash,
        "state_root": genesis.header.state_root,
        "header": hex::encode(zpu_consensus::encode(&genesis.header)),
        "spec": zpu_genesis::to_toml(params),
    });
    Report { text, json, passed: true }
}
