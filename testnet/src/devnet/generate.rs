//! `zpu-devnet generate`: writes a valid chain at difficulty 1, and its spec, for benchmarks.

use std::{
    fs::{self, File},
    io::{BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde_json::json;
use zpu_api::MAX_SPEC_SIZE;
use zpu_consensus::{Address, Block, ChainSpec, Entry, Hash, Params, SecretKey, Terms};
use zpu_genesis::{DEV_ACCOUNTS, dev_key};
use zpu_storage::chain_file::{self, Reader};
use zpu_support::{file::read, time::unix_ms};

use super::{
    output::{Report, log},
    profile::Profile,
};
use crate::{FEE, head::Head};

/// September 2001, which leaves room in the past for the longest chain.
const GENESIS_TIMESTAMP_MS: u64 = 1_000_000_000_000;
const MAX_BLOCKS: u64 = 50_000_000;
/// It pays for one transfer in each of [`MAX_BLOCKS`]. The balances of 16,384 senders, which fill a
/// block, sum to less than 2^62.
const SENDER_BALANCE: u64 = 100_000_000_000_000;
const NAME: &str = "generated";
const AMOUNT: u64 = 1000;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The chain's height
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=MAX_BLOCKS))]
    blocks: u64,
    /// Transfers in each block, each from another sender to a new account
    #[arg(long, value_name = "PER_BLOCK", default_value_t = 0,
          value_parser = clap::value_parser!(u32).range(..=Block::MAX_TRANSACTIONS as i64))]
    transactions: u32,
    /// The proof of work, with the block time and epochs of the dev chain or of the testnet
    #[arg(long, default_value = "dev")]
    profile: Profile,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<Report> {
    let start = Instant::now();
    let keys: Vec<_> =
        (0..args.transactions.max(DEV_ACCOUNTS)).into_par_iter().map(dev_key).collect();
    let params = params(args, &keys)?;
    let last_timestamp = GENESIS_TIMESTAMP_MS + args.blocks * u64::from(params.block_time_ms);
    ensure!(last_timestamp < unix_ms(), "the chain would end in the future: check the clock");

    let spec = args.out.join("spec.toml");
    let chain = args.out.join("chain.bin");
    check_replaceable(&spec, &chain)?;
    // A chain file that is cut between blocks is valid, so it gets its name only when whole.
    let partial = args.out.join("chain.bin.partial");
    let write = || -> Result<Entry> {
        fs::create_dir_all(&args.out)?;
        let tip = write_chain(&partial, &params, args.blocks, &keys[..args.transactions as usize])?;
        fs::write(&spec, zpu_genesis::to_toml(&params))?;
        fs::rename(&partial, &chain)?;
        Ok(tip)
    };
    let written = write();
    if written.is_err() {
        fs::remove_file(&partial).ok();
    }
    let tip = written.with_context(|| format!("cannot write to {}", args.out.display()))?;

    let transactions = args.blocks * u64::from(args.transactions);
    let elapsed_s = start.elapsed().as_secs_f64();
    Ok(Report {
        text: format!(
            "Wrote {} blocks with {transactions} transactions in {elapsed_s:.1} s.\n\
             spec   {}\nchain  {}\ntip    {}",
            args.blocks,
            spec.display(),
            chain.display(),
            tip.hash,
        ),
        json: json!({
            "height": tip.height(),
            "best_hash": tip.hash,
            "state_root": tip.header.state_root,
            "transactions": transactions,
            "elapsed_s": elapsed_s,
        }),
        failure: None,
    })
}

/// Only what an earlier `generate` wrote is replaced: these are also the usual names of a real
/// network's spec and export.
fn check_replaceable(spec: &Path, chain: &Path) -> Result<()> {
    let earlier = read(spec, MAX_SPEC_SIZE).ok();
    let earlier = earlier.and_then(|bytes| zpu_genesis::from_toml(&bytes).ok());
    let genesis = earlier.filter(|params| params.name == NAME).map(|params| params.genesis().hash);
    let is_generated_chain = genesis.is_some_and(|genesis| {
        File::open(chain).is_ok_and(|file| Reader::new(BufReader::new(file), &genesis).is_ok())
    });
    for (path, is_generated) in [(spec, genesis.is_some()), (chain, is_generated_chain)] {
        ensure!(
            is_generated || !path.exists(),
            "{} exists, and `generate` did not write it: give another --out",
            path.display()
        );
    }
    Ok(())
}

fn params(args: &Args, keys: &[SecretKey]) -> Result<Params> {
    let base = match args.profile {
        Profile::Dev => zpu_genesis::dev(),
        Profile::V01 => zpu_genesis::testnet(),
    };
    Ok(Params::new(ChainSpec {
        name: NAME.into(),
        genesis_timestamp_ms: GENESIS_TIMESTAMP_MS,
        base_difficulty: 1,
        half_life_ms: 0,
        max_block_transactions: base.max_block_transactions.max(args.transactions),
        allocations: keys.iter().map(|key| (key.address(), SENDER_BALANCE)).collect(),
        ..base
    })?)
}

fn write_chain(path: &Path, params: &Params, blocks: u64, senders: &[SecretKey]) -> Result<Entry> {
    let genesis = params.genesis().hash;
    let mut file = BufWriter::with_capacity(1 << 20, File::create(path)?);
    chain_file::write_start(&mut file, &genesis)?;
    let mut head = Head::genesis(params);
    let miner = dev_key(0).address();
    let mut reported = Instant::now();
    for height in 1..=blocks {
        let pay = |(index, sender): (usize, &SecretKey)| {
            let place = [height, index as u64].map(u64::to_le_bytes);
            let to = Address(Hash::tagged("zpu/generated/", &[place.as_flattened()]).0);
            sender.transfer(&genesis, Terms { to, amount: AMOUNT, fee: FEE, nonce: height - 1 })
        };
        let transactions: Vec<_> = senders.par_iter().enumerate().map(pay).collect();
        let timestamp = head.tip().header.timestamp_ms + u64::from(params.block_time_ms);
        let next = head.next_block(miner, timestamp, &transactions)?;
        let mut block = Block { header: next.header, transactions };
        head.seal(&mut block.header);
        head.advance(&block.header, next)?;
        chain_file::write_block(&mut file, &block)?;
        // No recipient is touched again, so memory need not grow with the state.
        for transaction in &block.transactions {
            head.accounts.remove(&transaction.to);
        }
        if reported.elapsed() >= PROGRESS_INTERVAL {
            log(&format!("{height} of {blocks} blocks"));
            reported = Instant::now();
        }
    }
    file.flush()?;
    Ok(*head.tip())
}
