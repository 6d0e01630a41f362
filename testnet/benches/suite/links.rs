//! How closely a devnet's links keep to their delay and bandwidth.

use std::{
    collections::BTreeMap,
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use zpu_api::Client;
use zpu_consensus::{Transaction, encode};
use zpu_testnet::{ChainBuilder, PATIENCE, command, wait_for_condition};

use crate::{
    payments::{FULL, Payers},
    results::{Target, median, state},
};

const DELAY_MS: f64 = 200.0;
const BITS_PER_S: f64 = 2e6;
const FULL_BLOCKS: usize = 3;
/// Each payment crosses as a short id of 8 bytes, and then whole.
const FULL_BLOCK_BYTES: usize = FULL * (8 + Transaction::SIZE);

#[derive(Deserialize)]
struct Arrival {
    node: String,
    after_ms: f64,
}

pub(crate) fn links() -> Result<()> {
    let undelayed = arrivals_ms(0.0)?;
    let delayed = arrivals_ms(DELAY_MS)?;
    let mut worst: f64 = 0.0;
    for (hops, (delayed, undelayed)) in (1..).zip(delayed.iter().zip(undelayed)) {
        let expected = f64::from(hops) * DELAY_MS + undelayed;
        println!("hop {hops}: {delayed} ms, against {expected} ms");
        worst = worst.max((delayed / expected - 1.0).abs());
    }
    state(
        "a block's arrival on a line, off its hops' delay",
        "%",
        worst * 100.0,
        Target::AtMost(15.0),
    );

    // Checking the block takes as long on either link, so the difference is the time on the wire.
    let wire_s = transfer_s(&format!("{}kbit", BITS_PER_S / 1000.0))? - transfer_s("100Gbit")?;
    let share = 8.0 * FULL_BLOCK_BYTES as f64 / wire_s / BITS_PER_S;
    println!("full blocks crossed at {share:.3} of the bandwidth");
    state("a transfer, off the bandwidth", "%", (share - 1.0).abs() * 100.0, Target::AtMost(10.0));
    Ok(())
}

/// The median time from the miner to each of the four other nodes of a line.
fn arrivals_ms(delay_ms: f64) -> Result<Vec<f64>> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("line.toml");
    let nodes = "[{ name = 'miner', max_rate = 4096 }, { name = 'node', count = 4 }]";
    fs::write(
        &file,
        format!("seconds = 25\ntopology = 'line'\ndelay_ms = {delay_ms}\nnodes = {nodes}"),
    )?;
    let output =
        command("zpu-devnet").arg("run").arg(file).arg("--out").arg(folder.path()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut by_node = BTreeMap::<String, Vec<f64>>::new();
    for arrival in csv::Reader::from_path(folder.path().join("blocks.csv"))?.deserialize() {
        let Arrival { node, after_ms } = arrival?;
        by_node.entry(node).or_default().push(after_ms);
    }
    by_node.remove("miner");
    ensure!(by_node.len() == 4, "blocks did not reach every node");
    Ok(by_node.into_values().map(median).collect())
}

/// The median time of a full block, whose payments the receiver has not seen, across one link.
fn transfer_s(bandwidth: &str) -> Result<f64> {
    let mut payers = Payers::new(1024);
    let mut chain = ChainBuilder::new(&payers.params);
    let spec = tempfile::NamedTempFile::new()?;
    fs::write(&spec, zpu_genesis::to_toml(&payers.params))?;
    let blocks: Vec<_> = (0..FULL_BLOCKS).map(|_| encode(chain.push(payers.block()))).collect();

    let mut up = command("zpu-devnet");
    up.args(["up", "--json", "--nodes=2", "--miners=0", "--chain"]).arg(spec.path());
    up.args(["--bandwidth", bandwidth]);
    let mut up = up.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut line = String::new();
    BufReader::new(up.stdout.take().context("it has no stdout")?).read_line(&mut line)?;
    let time = time_transfer(&line, blocks);
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&up),
        zpu_testnet::Signal::TERM,
    )?;
    up.wait()?;
    time
}

/// `started` is the line of JSON that `up` has printed.
fn time_transfer(started: &str, blocks: Vec<Vec<u8>>) -> Result<f64> {
    let started: serde_json::Value = serde_json::from_str(started)?;
    let [sender, receiver] =
        [0, 1].map(|node| Client::new(started["apis"][node].as_str().unwrap_or_default(), None));
    wait_for_condition("the link", PATIENCE, || Ok(receiver.status()?.peers == 1))?;
    let mut times = Vec::new();
    for (height, block) in (1..).zip(blocks) {
        sender.submit_block(block)?;
        let start = Instant::now();
        wait_for_condition("the block", PATIENCE, || Ok(receiver.status()?.height == height))?;
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(median(times))
}
