//! Resync, import and start-up, as whole processes.

use std::{fs::File, io::BufReader, time::Instant};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use zpu_consensus::{ChainSpec, Params};
use zpu_storage::chain_file::Reader;
use zpu_testnet::{Launch, Node};

use crate::{
    mining::{all_threads, our_rate},
    payments::FULL,
    results::{Target, compare, median, state},
    support::{Generated, bytes_in, run},
};

const FULL_BLOCKS: u64 = 30;

pub(crate) fn serving(blocks: u64) -> Result<Node> {
    let (launch, _) = Generated::new("v01", blocks, 0)?.import()?;
    launch.start()
}

pub(crate) struct Resync {
    pub(crate) blocks_per_s: f64,
    peak_mb: f64,
}

pub(crate) fn resync_from(node: &Node) -> Result<Resync> {
    let run =
        run(node.launch().command().args(["--json", "resync", "--bootnodes", node.address()]))?;
    Ok(Resync { blocks_per_s: run.number("height")? / run.seconds, peak_mb: run.peak_mb })
}

pub(crate) fn resync() -> Result<()> {
    let node = serving(20_000)?;
    let mut pairs = Vec::new();
    let mut peak_mb = 0f64;
    for _ in 0..3 {
        let resync = resync_from(&node)?;
        pairs.push((resync.blocks_per_s, our_rate(all_threads(), "2")?));
        peak_mb = peak_mb.max(resync.peak_mb);
    }
    compare(
        "resync of 20,000 blocks, against our attempts",
        "a second",
        &pairs,
        Target::AtLeast(0.82),
    );
    state("its peak memory", "MB", peak_mb, Target::AtMost(250.0));
    Ok(())
}

pub(crate) fn long_resync() -> Result<()> {
    let short = serving(20_000)?;
    let long = serving(200_000)?;
    let before = resync_from(&short)?.blocks_per_s;
    let Resync { blocks_per_s: rate, peak_mb } = resync_from(&long)?;
    let baseline = (before + resync_from(&short)?.blocks_per_s) / 2.0;
    compare(
        "resync of 200,000 blocks, against 20,000",
        "blocks/s",
        &[(rate, baseline)],
        Target::AtLeast(0.9),
    );
    state("its peak memory", "MB", peak_mb, Target::AtMost(500.0));
    Ok(())
}

pub(crate) fn minimum_work() -> Result<()> {
    // Cheap proofs, beside which the second reading of the headers weighs most.
    let blocks = 100_000;
    let profile = "dev";
    let chain = Generated::new(profile, blocks, 0)?;
    let mut peers = Vec::new();
    for _ in 0..3 {
        let (launch, _) = chain.import()?;
        peers.push(launch.start()?);
    }
    let sync = |minimum_total_work| {
        let params = Params::new(ChainSpec { minimum_total_work, ..(*chain.params).clone() })?;
        let began = Instant::now();
        let mut launch = Launch::new(&params)?;
        for peer in &peers {
            launch = launch.joining(peer);
        }
        let node = launch.start()?;
        node.wait_height(blocks)?;
        anyhow::Ok((began.elapsed().as_secs_f64(), node.peak_rss()? as f64 / 1e6))
    };
    let near_tip = peers[0].api().status()?.total_work / 100 * 99;
    let mut times = Vec::new();
    let mut memory = Vec::new();
    for _ in 0..3 {
        let (weighed_s, weighed_mb) = sync(near_tip)?;
        let (plain_s, plain_mb) = sync(0)?;
        times.push((weighed_s, plain_s));
        memory.push((weighed_mb, plain_mb));
    }
    compare(
        "sync with the minimum work near the tip, against none",
        "s",
        &times,
        Target::AtMost(1.5),
    );
    compare("its peak memory", "MB", &memory, Target::AtMost(1.2));
    Ok(())
}

pub(crate) fn import() -> Result<()> {
    let chain = Generated::new("v01", FULL_BLOCKS, FULL)?;
    let genesis = chain.params.genesis().hash;
    let mut reader = Reader::new(BufReader::new(File::open(chain.file())?), &genesis)?;
    let mut transactions = Vec::new();
    while let Some(block) = reader.next_block()? {
        transactions.extend(block.transactions);
    }
    let count = transactions.len() as f64;
    let mut pairs = Vec::new();
    let mut disk = 0;
    for _ in 0..3 {
        let (launch, import) = chain.import()?;
        disk = bytes_in(&launch.chain_folder().join("db"))?;
        let sample = &transactions[..transactions.len() / 3];
        let began = Instant::now();
        ensure!(
            sample.par_iter().all(|it| it.clone().verify(&genesis).is_ok()),
            "a signature fails"
        );
        pairs.push((count / import.seconds, sample.len() as f64 / began.elapsed().as_secs_f64()));
    }
    compare(
        "import of full blocks, against their signatures",
        "transactions/s",
        &pairs,
        Target::AtLeast(0.85),
    );
    println!("disk: {:.0} bytes a transaction to a new account", disk as f64 / count);
    Ok(())
}

pub(crate) fn start_up() -> Result<()> {
    let blocks = 1_000_000;
    let (launch, _) = Generated::new("dev", blocks, 0)?.import()?;
    let disk = bytes_in(&launch.chain_folder().join("db"))?;
    let mut seconds = Vec::new();
    for _ in 0..5 {
        let began = Instant::now();
        let mut node = launch.clone().start()?;
        node.wait_height(blocks)?;
        seconds.push(began.elapsed().as_secs_f64());
        node.stop()?;
    }
    state(
        "start-up with 1,000,000 blocks, until the API answers",
        "s",
        median(seconds),
        Target::AtMost(2.0),
    );
    println!("disk: {} bytes an empty block", disk / blocks);
    Ok(())
}
