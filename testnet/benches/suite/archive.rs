//! Joining from a snapshot, and the disk of a pruned node.
//!
//! The transactions before a snapshot are unsigned, as a join checks none of them.

use std::{sync::Arc, time::Instant};

use anyhow::{Context, Result};
use rayon::prelude::*;
use zpu_api::SyncState;
use zpu_consensus::{
    Address, Block, Branch, ChainSpec, Hash, Params, Terms, Transaction, VerifiedBlock, prove,
};
use zpu_node::{
    Chain, Tuning,
    snapshots::{Pruner, least_kept},
};
use zpu_p2p::wire::snapshots::latest_height;
use zpu_pow::Epoch;
use zpu_storage::{Durability, OldDatabase, Staging, Store};
use zpu_testnet::{ChainBuilder, Launch, Node, PATIENCE, easy_spec, wait_for, wait_for_condition};

use crate::{
    payments::FULL,
    results::{Target, compare, state},
    support::bytes_in,
    sync::{resync_from, serving},
};

fn address(number: u64) -> Address {
    Address(Hash::tagged("account", &[&number.to_le_bytes()]).0)
}

fn payment(from: u64, to: u64, nonce: u64) -> Transaction {
    // As hard to compress as a real one.
    let half = |salt| Hash::tagged(salt, &[&from.to_le_bytes(), &nonce.to_le_bytes()]).0;
    let signature = [half("r"), half("s")].as_flattened().try_into().expect("two halves");
    Transaction { from: address(from), to: address(to), amount: 1, fee: 1, nonce, signature }
}

/// A node that holds the headers of `chain`, and the blocks from its latest snapshot. It is filled
/// as a join would fill it, since importing a year takes as long as the full sync.
fn server(chain: &mut ChainBuilder, length: u64) -> Result<Node> {
    let params = chain.params().clone();
    chain.grow(latest_height(&params, length) - chain.tip().height());
    let launch = Launch::new(&params)?;
    let mut live = Store::open(&launch.chain_folder().join("db"), &params)?;
    let mut staging = Staging::open(live.spare(&params)?)?.context("a new spare is empty")?;
    let mut branch = Branch::genesis(&params);
    let accounts = Vec::from_iter(chain.accounts());
    for blocks in chain.blocks().chunks(1 << 16) {
        let linked = blocks.iter().map(|block| branch.extend(&params, &block.header, u64::MAX));
        staging.append(&linked.collect::<Result<Vec<_>, _>>()?)?;
    }
    staging.begin(chain.tip().hash, Hash::ZERO, 1)?;
    staging.add_chunk(0, &accounts)?;
    staging.finish(&params, chain.tip(), accounts.len() as u64)??;
    live.promote(staging.store(), OldDatabase::Delete)?;
    drop(staging);
    let stored = Chain::open(Arc::new(params), live, Tuning::default())?;
    let mut blocks = chain.grow(length - chain.tip().height()).blocks().iter().cloned();
    stored
        .import(|| anyhow::Ok(blocks.next()), u64::MAX, drop)
        .map_err(|error| anyhow::anyhow!("{error:?}"))?;
    stored.close()?;
    drop(stored);
    let node = launch.start()?;
    // A node that has run for this long has its statistics. Building them would take a core from the join.
    let is_built = || Ok(!node.api().stats()?.coverage.building);
    wait_for_condition("the server's statistics", 10 * PATIENCE, is_built)?;
    Ok(node)
}

fn join(length: u64, accounts: u64) -> Result<(f64, f64)> {
    let spec = ChainSpec {
        genesis_timestamp_ms: 1_000_000_000_000,
        base_difficulty: 1,
        half_life_ms: 0,
        allocations: vec![(address(0), 1 << 40)],
        ..zpu_genesis::testnet()
    };
    let mut chain = ChainBuilder::new(&Params::new(spec)?);
    for start in (0..accounts).step_by(FULL) {
        chain.push(
            (start..accounts.min(start + FULL as u64))
                .map(|nonce| payment(0, 1 + nonce, nonce))
                .collect(),
        );
    }
    let source = server(&mut chain, length)?;
    let began = Instant::now();
    let node = Launch::new(chain.params())?.args(["--sync=snapshot"]).joining(&source).start()?;
    wait_for_condition("the join", 10 * PATIENCE, || {
        Ok(node.api().status()?.sync == SyncState::Synced)
    })?;
    let seconds = began.elapsed().as_secs_f64();
    state(
        &format!("joining {length} blocks with {accounts} accounts: peak memory"),
        "MB",
        node.peak_rss()? as f64 / 1e6,
        Target::AtMost(600.0),
    );
    let metrics = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build())
        .get(format!("{}/metrics", node.api().url()));
    let metrics = metrics.call()?.body_mut().read_to_string()?;
    let bytes =
        metrics.lines().find_map(|line| line.strip_prefix("zpu_network_received_bytes_total "));
    state(
        "its download",
        "MB",
        bytes.context("no count of bytes")?.parse::<f64>()? / 1e6,
        Target::AtMost(250.0),
    );
    drop((node, source));
    let full_sync_s = length as f64 / resync_from(&serving(20_000)?)?.blocks_per_s;
    Ok((full_sync_s, seconds))
}

pub(crate) fn join_a_month() -> Result<()> {
    compare(
        "a full sync of a month at the rate of 20,000 blocks, against joining",
        "s",
        &[join(260_000, 100_000)?],
        Target::AtLeast(3.0),
    );
    Ok(())
}

pub(crate) fn join_a_year() -> Result<()> {
    compare(
        "a full sync of a year at the rate of 20,000 blocks, against joining",
        "s",
        &[join(3_150_000, 1_000_000)?],
        Target::AtLeast(30.0),
    );
    Ok(())
}

/// Through the real writer and pruner, in one process. The same accounts pay each other in every block.
pub(crate) fn pruned_disk() -> Result<()> {
    let keys: Vec<_> = (0..FULL as u32).map(zpu_genesis::dev_key).collect();
    let allocations = keys.iter().map(|key| (key.address(), 1 << 30)).collect();
    let params = Arc::new(Params::new(ChainSpec { epoch_length: 4, allocations, ..easy_spec() })?);
    let folder = tempfile::TempDir::with_prefix("zpu-bench-")?;
    let window = least_kept(&params);
    let chain =
        Chain::open(params.clone(), Store::open(folder.path(), &params)?, Tuning::default())?;
    let mut builder = ChainBuilder::new(&params);
    let mut branch = Branch::genesis(&params);
    let mut pruner = Pruner::new(window);
    let mut sizes = Vec::new();
    for nonce in 0..10 * window {
        let pay = |from: usize| {
            let to = keys[(from + 1 + nonce as usize) % FULL].address();
            keys[from].transfer(&params.genesis().hash, Terms { to, amount: 1, fee: 1, nonce })
        };
        let payments = (0..FULL).into_par_iter().map(pay).collect();
        let Block { header, transactions } = builder.push(payments).clone();
        let linked = branch.extend(&params, &header, u64::MAX)?;
        let epoch = Epoch::shared(params.pow_profile, params.epoch_seed(&linked.anchor));
        let proven = prove(&params, &epoch, &[linked]).remove(0)?;
        let block = VerifiedBlock::check(&params, proven, transactions, |_| Vec::new())?;
        chain.connect(&[block], Durability::Lazy)?;
        pruner.run(&chain)?;
        // A file may be deleted while they are counted.
        let bytes = wait_for("a size", PATIENCE, || Ok(bytes_in(folder.path()).ok()))?;
        sizes.push(bytes as f64 / 1e6);
    }
    let first = sizes[window as usize - 1];
    let last = &sizes[9 * window as usize..];
    compare(
        "a pruned disk after ten windows, against one",
        "MB",
        &[(last[last.len() - 1], first)],
        Target::AtMost(1.5),
    );
    println!("at most {:.0} MB during the tenth", last.iter().copied().fold(0.0, f64::max));
    Ok(chain.close()?)
}
