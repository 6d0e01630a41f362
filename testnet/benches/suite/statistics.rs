//! What a reply of the statistics costs on a long chain, and what keeping them costs a sync.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, Branch, ChainSpec, Changes, Draft, Hash, Params, Transaction};
use zpu_storage::{Durability, Store, statistics::Tracker};
use zpu_testnet::{Launch, Node, PATIENCE, easy_spec, wait_for_condition};

use crate::{
    payments::FULL,
    results::{Target, compare, median, state},
    support::Generated,
};

/// Names a length other than a million blocks for the long chain, for a quick look.
const LENGTH_VARIABLE: &str = "ZPU_BENCH_STATISTICS_BLOCKS";
const ROUTES: [&str; 8] = [
    "",
    "/series?period=day",
    "/series?period=month",
    "/series?period=all",
    "/series?period=all&format=csv",
    "/miners?period=month&limit=100",
    "/miners?period=all&limit=100",
    "/accounts?limit=100",
];
const ROUNDS: usize = 7;
const REQUESTS: usize = 30;
const BLOCKS_PER_COMMIT: u64 = 2000;
const FULL_BLOCKS: u64 = 20;

fn address(number: u64) -> Address {
    Address(Hash::tagged("account", &[&number.to_le_bytes()]).0)
}

/// A running node on a chain at the testnet's pace. Each block pays a new account, and there is a
/// miner for every ten blocks, so both grow with the chain. The blocks go straight into the database,
/// without proofs and signatures, which the statistics do not read.
fn node_with(length: u64) -> Result<Node> {
    let spec = ChainSpec {
        genesis_timestamp_ms: 1_000_000_000_000,
        block_time_ms: 10_000,
        allocations: vec![(address(0), 1 << 50)],
        ..easy_spec()
    };
    let params = Params::new(spec)?;
    let launch = Launch::new(&params)?;
    let store = Store::open(&launch.chain_folder().join("db"), &params)?;
    let mut branch = Branch::genesis(&params);
    let mut random = fastrand::Rng::with_seed(1);
    let mut edit = store.edit()?;
    for height in 1..=length {
        let payments = [Transaction {
            from: address(0),
            to: address(height),
            amount: random.u64(1..1_000_000),
            fee: 1,
            nonce: height - 1,
            signature: [0; 64],
        }];
        let miner = address(random.u64(1..=height.div_ceil(10)));
        let account = edit.account(&miner)?;
        let changes = Changes::load(&payments, None, |addresses| edit.accounts(addresses))?;
        let draft = Draft::new(edit.tip(), edit.accumulator()?, changes, &payments)?;
        let timestamp_ms = edit.tip().header.timestamp_ms + 10_000;
        let header = draft.pay(&params, miner, account, timestamp_ms)?.header;
        let entry = *branch.extend(&params, &header, u64::MAX)?;
        edit.apply(&params, &entry, &payments, &Transaction::ids(&payments))??;
        edit.store_body(entry, &payments);
        if height % BLOCKS_PER_COMMIT == 0 || height == length {
            store.commit(edit, Durability::Lazy)?;
            edit = store.edit()?;
        }
    }
    store.close()?;
    drop(edit);
    drop(store);

    let node = launch.start()?;
    let began = Instant::now();
    let is_built = || Ok(!node.api().stats()?.coverage.building);
    wait_for_condition("the statistics", 10 * PATIENCE, is_built)?;
    ensure!(node.api().stats()?.accounts == Some(length + 1), "the accounts are miscounted");
    let rate = length as f64 / began.elapsed().as_secs_f64();
    let what = format!("building the statistics of {length} blocks");
    state(&what, "blocks a second", rate, Target::AtLeast(5000.0));
    Ok(node)
}

/// The median microseconds from a request to the end of its reply.
fn reply_us(agent: &ureq::Agent, node: &Node, route: &str) -> Result<f64> {
    let url = format!("{}/v1/stats{route}", node.api().url());
    let mut times = Vec::new();
    for _ in 0..REQUESTS {
        let began = Instant::now();
        agent.get(&url).call()?.body_mut().read_to_vec()?;
        times.push(began.elapsed().as_secs_f64() * 1e6);
    }
    Ok(median(times))
}

pub(crate) fn replies() -> Result<()> {
    let length: u64 = match zpu_support::flags::variable(LENGTH_VARIABLE) {
        Some(text) => text.to_string_lossy().parse().context(LENGTH_VARIABLE)?,
        None => 1_000_000,
    };
    let long = node_with(length)?;
    let short = node_with(length / 10)?;
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    for route in ROUTES {
        let mut pairs = Vec::new();
        for _ in 0..ROUNDS {
            pairs.push((reply_us(&agent, &long, route)?, reply_us(&agent, &short, route)?));
        }
        let what = format!("/v1/stats{route} at {length} blocks, against a tenth of them");
        compare(&what, "µs", &pairs, Target::AtMost(1.5));
    }
    Ok(())
}

/// `import` does none of this work, and a running node does it beside the writer. This adds all of
/// it to the time of an import, as on a machine with no core to spare.
pub(crate) fn import_cost() -> Result<()> {
    for (blocks, payments) in [(FULL_BLOCKS, FULL), (20_000, 0)] {
        let chain = Generated::new("v01", blocks, payments)?;
        let mut pairs = Vec::new();
        for _ in 0..3 {
            let (launch, import) = chain.import()?;
            let store = Store::open(&launch.chain_folder().join("db"), &chain.params)?;
            let began = Instant::now();
            let mut tracker = Tracker::new(100, 4096);
            while let Some(update) = tracker.step(&store.view()?)? {
                store.commit_statistics(update)?;
            }
            let counted = tracker.figures(&store.view()?)?.counted_height();
            ensure!(counted == blocks, "{counted} blocks are counted");
            pairs.push((import.seconds + began.elapsed().as_secs_f64(), import.seconds));
        }
        let what =
            format!("importing and counting {blocks} blocks of {payments}, against importing");
        compare(&what, "s", &pairs, Target::AtMost(1.05));
    }
    Ok(())
}
