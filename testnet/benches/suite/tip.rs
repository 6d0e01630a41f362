//! The time from a block to the next node, and to new work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use zpu_consensus::{Address, Block, Transaction, encode};
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE};

use crate::{
    payments::{FULL, Payers},
    results::{Target, compare, median, state},
};

const ROUNDS: usize = 5;
/// Long enough for background work, such as deriving weights, to end between two rounds.
const PAUSE: Duration = Duration::from_millis(1200);

fn submit_all(node: &Node, transactions: &[Transaction]) -> Result<()> {
    for transaction in transactions {
        node.api().submit_transaction(transaction)?;
    }
    Ok(())
}

/// When `node` first serves work on top of this height.
pub(crate) fn await_work(node: &Node, height: u64) -> Result<Instant> {
    let miner = Some(&Address([1; 32]));
    let deadline = Instant::now() + PATIENCE;
    let mut work = node.api().work(miner, None)?;
    while work.height <= height {
        ensure!(Instant::now() < deadline, "the block does not arrive");
        work = node.api().work(miner, Some(&work.work_id))?;
    }
    Ok(Instant::now())
}

/// That time, for a block which `submit` hands to the network, and when `submit` began.
pub(crate) fn time_work(node: &Node, block: &Block, submit: &Node) -> Result<[Instant; 2]> {
    let api = submit.api().clone();
    let raw = encode(block);
    let submitting = std::thread::spawn(move || {
        std::thread::sleep(PAUSE);
        let began = Instant::now();
        api.submit_block(raw).map(|_| began)
    });
    let arrived = await_work(node, block.header.height)?;
    Ok([arrived, submitting.join().ok().context("the submission panicked")??])
}

fn received_bytes(node: &Node) -> Result<f64> {
    std::thread::sleep(PAUSE);
    let metrics =
        ureq::get(format!("{}/metrics", node.api().url())).call()?.body_mut().read_to_string()?;
    let total =
        metrics.lines().find_map(|line| line.strip_prefix("zpu_network_received_bytes_total "));
    Ok(total.context("the metric is missing")?.parse()?)
}

pub(crate) fn relay() -> Result<()> {
    let mut payers = Payers::new(1024);
    let mut chain = ChainBuilder::new(&payers.params);
    let first = Launch::new(&payers.params)?.args(["--bootstrap"]).start()?;
    let second = Launch::new(&payers.params)?.joining(&first).start()?;
    second.wait("synced", |it| it.sync == zpu_api::SyncState::Synced)?;
    let mut hop = |pooled: bool| {
        let block = chain.push(payers.block()).clone();
        if pooled {
            submit_all(&second, &block.transactions)?;
            first.wait("a full pool", |it| it.mempool == FULL)?;
        }
        let before = received_bytes(&second)?;
        // The first node announces the block as it begins to serve work on it.
        let (announced, arrived) = std::thread::scope(|scope| {
            let announced = scope.spawn(|| await_work(&first, block.header.height));
            let [arrived, _] = time_work(&second, &block, &first)?;
            anyhow::Ok((announced.join().ok().context("the wait panicked")??, arrived))
        })?;
        anyhow::Ok((
            (arrived - announced).as_secs_f64() * 1e3,
            (received_bytes(&second)? - before) / 1e3,
        ))
    };
    let mut times = Vec::new();
    let mut sizes = Vec::new();
    for _ in 0..ROUNDS {
        let (pooled_ms, pooled_kb) = hop(true)?;
        let (unpooled_ms, unpooled_kb) = hop(false)?;
        times.push((pooled_ms, unpooled_ms));
        sizes.push((pooled_kb, unpooled_kb));
    }
    compare(
        "a pooled full block across one hop, against none pooled",
        "ms",
        &times,
        Target::AtMost(0.2),
    );
    compare("its size on the wire", "kB", &sizes, Target::AtMost(0.1));
    Ok(())
}

pub(crate) fn new_work() -> Result<()> {
    let epoch_length = 4;
    let mut payers = Payers::new(epoch_length);
    let mut chain = ChainBuilder::new(&payers.params);
    let node = Launch::new(&payers.params)?.args(["--bootstrap"]).start()?;
    for _ in 0..8 {
        submit_all(&node, &payers.block())?;
    }
    let mut within = Vec::new();
    let mut across = Vec::new();
    for height in 1..=u64::from(epoch_length) * (ROUNDS as u64 + 1) {
        let [arrived, began] = time_work(&node, chain.push(Vec::new()), &node)?;
        let new_epoch =
            payers.params.anchor_height(height) != payers.params.anchor_height(height - 1);
        let ms = (arrived - began).as_secs_f64() * 1e3;
        if new_epoch {
            across.push(ms);
        } else {
            within.push(ms);
        }
    }
    state(
        "a block's arrival to new work, with a full pool",
        "ms",
        median(within),
        Target::AtMost(50.0),
    );
    state("the same for an epoch's first block", "ms", median(across), Target::AtMost(50.0));
    Ok(())
}
