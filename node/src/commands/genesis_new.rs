//! The options of `genesis new`, and the spec that follows from them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use zpu_consensus::{Address, ChainSpec, Params, amount};
use zpu_pow::Profile;
use zpu_wallet::{
    keys::address_of,
    sheet::{self, Columns},
};

use crate::{
    clock,
    settings::{Settings, Usage},
};

const MAX_BLOCK_TIME_S: u32 = 86_400;

#[derive(clap::Args)]
pub(crate) struct NewChain {
    /// The chain's name: 1 to 32 of a-z, 0-9 and -
    #[arg(long)]
    name: String,
    /// The spec file, which must not exist
    #[arg(long, value_name = "FILE")]
    pub(super) out: PathBuf,
    /// The intended time between blocks, from 0.001 to 86400; the difficulty's timing scales with it
    #[arg(long = "block-time", value_name = "SECONDS", default_value = "10", value_parser = block_time_ms)]
    block_time_ms: u32,
    /// The rate of the weakest miner that should keep the block time alone; sets the lowest difficulty
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    attempts_per_s: Option<u64>,
    /// Fund an address at genesis; may be repeated
    #[arg(long, value_name = "ADDRESS=ZPU", value_parser = allocation)]
    allocate: Vec<(Address, u64)>,
    /// Fund the addresses of a CSV file, such as `accounts export` writes
    #[arg(long, value_name = "FILE")]
    allocations: Option<PathBuf>,
    /// The heading or the letter of that file's column of addresses
    #[arg(long, value_name = "NAME", requires = "allocations")]
    address_column: Option<String>,
    /// The heading or the letter of that file's column of amounts
    #[arg(long, value_name = "NAME", requires = "allocations")]
    amount_column: Option<String>,
    /// The address, wallet or key file whose signed checkpoints the chain's nodes follow
    #[arg(long, value_name = "ADDRESS", value_parser = steward)]
    steward: Option<Address>,
    /// The size of the proof of work
    #[arg(long, default_value = "v01", value_parser = ["v01", "dev"])]
    profile: String,
}

fn block_time_ms(text: &str) -> anyhow::Result<u32> {
    let seconds: f64 = text.trim().parse().context("give seconds, as in 10 or 0.5")?;
    let is_in_range = (0.001..=MAX_BLOCK_TIME_S.into()).contains(&seconds);
    ensure!(is_in_range, "a block time is from 0.001 to {MAX_BLOCK_TIME_S} seconds");
    Ok((seconds * 1000.0).round() as u32)
}

fn allocation(text: &str) -> anyhow::Result<(Address, u64)> {
    let (address, amount) = text.split_once('=').context("expected ADDRESS=ZPU")?;
    Ok((address.trim().parse()?, amount::parse(amount)?))
}

fn steward(text: &str) -> anyhow::Result<Address> {
    let address = address_of(text)?;
    ensure!(address != Address::default(), "this is the all-zero address, which can never sign");
    Ok(address)
}

impl NewChain {
    pub(super) fn params(&self, settings: &Settings) -> anyhow::Result<Params> {
        let testnet = zpu_genesis::testnet();
        let block_time_ms = u64::from(self.block_time_ms);
        // Each value that the testnet chose for its block time keeps its proportion to this one.
        let scaled = |value: u64| value * block_time_ms / u64::from(testnet.block_time_ms);
        let base_difficulty = match self.attempts_per_s {
            Some(rate) => u128::from(rate) * u128::from(block_time_ms) / 1000,
            None => scaled(testnet.base_difficulty).into(),
        };
        let mut allocations = self.allocate.clone();
        if let Some(path) = &self.allocations {
            let read = self.read_allocations(path);
            let name = path.display();
            allocations.extend(read.with_context(|| format!("cannot use the balances in {name}"))?);
        }
        if self.steward.is_some_and(|steward| zpu_genesis::dev_account(&steward).is_some()) {
            tracing::warn!("the steward is a dev account, whose key is public: anyone can sign");
        }
        let spec = ChainSpec {
            name: self.name.clone(),
            pow_profile: Profile::from_name(&self.profile).context("unknown profile")?,
            genesis_timestamp_ms: clock::unix_ms(),
            block_time_ms: self.block_time_ms,
            base_difficulty: base_difficulty.max(1).try_into().unwrap_or(u64::MAX),
            half_life_ms: scaled(testnet.half_life_ms.into()).try_into()?,
            stall_ms: scaled(testnet.stall_ms.into()).try_into()?,
            allocations,
            bootnodes: settings.bootnodes()?.iter().map(ToString::to_string).collect(),
            steward: self.steward,
            ..testnet
        };
        Ok(Params::new(spec).map_err(|error| Usage(format!("the spec's {error}")))?)
    }

    fn read_allocations(&self, path: &Path) -> anyhow::Result<Vec<(Address, u64)>> {
        let columns =
            Columns { address: self.address_column.clone(), amount: self.amount_column.clone() };
        let sheet = sheet::read_balances(path, &columns)?;
        for note in &sheet.notes {
            tracing::info!("{note}");
        }
        let mut row_of = HashMap::new();
        for row in &sheet.rows {
            let number = row.number;
            if let Some(earlier) = row_of.insert(row.to, number) {
                anyhow::bail!("rows {earlier} and {number} both have {}: make one of them", row.to);
            }
        }
        for (address, _) in &self.allocate {
            if let Some(number) = row_of.get(address) {
                anyhow::bail!("row {number} and --allocate both have {address}: drop one");
            }
        }
        Ok(sheet.rows.iter().map(|row| (row.to, row.amount)).collect())
    }
}
