//! What a node, `zpu-cli status` and the rig itself say of rigs.

use anyhow::{Context, Result};
use zpu_api::{Rig, RigProtocol, RigState};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{Launch, Node, PATIENCE, Signal, easy_spec, wait_for};

use crate::{
    process::{Cli, stratum_launch},
    rigs::rig,
};

/// Waits until the node lists just these rigs.
fn wait_rigs(node: &Node, expected: &[(&str, RigState)]) -> Result<Vec<Rig>> {
    let mut last = Vec::new();
    let probe = || {
        last = node.api().mining()?.rigs;
        let states = last.iter().map(|rig| (&*rig.name, rig.state));
        Ok(states.eq(expected.iter().copied()).then(|| last.clone()))
    };
    wait_for("the rigs' states", PATIENCE, probe).with_context(|| format!("{last:?}"))
}

#[test]
fn clones_each_show_and_a_rig_without_work_has_the_nodes_reason() -> Result<()> {
    use RigState::{Mining, NoWork, Offline};

    let params = Params::new(ChainSpec { base_difficulty: 1 << 40, ..easy_spec() })?;
    let node = Launch::new(&params)?.args(["--stratum=127.0.0.1:0"]).start()?;
    let start = |url: &str, name: &str| rig(url, &["--rig", name, "--max-rate=500"]);
    let attic = start(node.api().url(), "attic")?;
    let shed = start(node.stratum(), "shed")?;
    wait_rigs(&node, &[("attic", NoWork), ("shed", NoWork)])?;
    let clones = [start(node.api().url(), "attic")?, start(node.stratum(), "shed")?];
    let all = |state| ["attic", "attic (2)", "shed", "shed (2)"].map(|name| (name, state));
    for listed in wait_rigs(&node, &all(NoWork))? {
        assert!(listed.reason.context("no reason")?.contains("has no peers"));
    }
    for miner in [&attic, &shed] {
        miner.wait_stats("the reason", |it| it["waiting"].to_string().contains("has no peers"))?;
    }
    assert!(Cli::text(&node, &["status"])?.contains("0 at work, of 4"));

    let _peer = Launch::new(&params)?.args(["--bootstrap"]).joining(&node).start()?;
    wait_rigs(&node, &all(Mining))?;
    let has_outlook = |rig: &Rig| rig.attempts_per_s > 0.0 && rig.expected_per_day > Some(0);
    let probe = || Ok(Some(node.api().mining()?.rigs).filter(|rigs| rigs.iter().all(has_outlook)));
    let listed = wait_for("each rig's rate", PATIENCE, probe)?.remove(0);
    assert_eq!(listed.protocol, RigProtocol::Http);
    let per_day = params.reward(1) as f64 * 86_400.0 / listed.expected_block_s.unwrap_or(0.0);
    assert!((listed.expected_per_day.unwrap_or(0) as f64 - per_day).abs() <= 1.0, "{listed:?}");
    let status = Cli::text(&node, &["status"])?;
    for text in ["4 at work, of 4", "attempts/s, a block every", "ZPU a day", "0 ZPU in the last"] {
        assert!(status.contains(text), "{text:?} is not in {status}");
    }
    for miner in [&attic, &shed] {
        miner.wait_stats("an outlook", |it| it["expected_per_day"].is_string())?;
    }

    drop(clones);
    let left = [("attic", Mining), ("attic (2)", Offline), ("shed", Mining), ("shed (2)", Offline)];
    wait_rigs(&node, &left)?;
    assert!(Cli::text(&node, &["mining", "rigs"])?.contains("offline"));
    Ok(())
}

#[test]
fn a_rig_that_is_started_again_at_once_keeps_its_row_and_both_sides_count_its_earnings()
-> Result<()> {
    let node = stratum_launch(256)?.start()?;
    let mut earned = 0;
    for url in [node.stratum(), node.api().url(), node.api().url()] {
        let mut miner = rig(url, &["--rig=shed", "--max-blocks=2"])?;
        earned += miner.result(0)?["earned"].as_str().context("no earnings")?.parse::<u64>()?;
    }
    assert_eq!(earned, node.api().account(&Address([7; 32]))?.balance);
    let mining = node.api().mining()?;
    let rows: Vec<_> = mining.rigs.iter().map(|rig| (&*rig.name, rig.earned)).collect();
    assert_eq!(rows, [("shed", earned)]);
    assert_eq!(mining.farm.earned, earned.into());

    let mut miner = rig(node.api().url(), &["--rig=shed"])?;
    miner.wait_stats("earnings", |it| it["earned"] != "0")?;
    let metrics = miner.stats("/metrics")?;
    assert!(metrics.contains("zpu_miner_earned_zpu{") && metrics.contains("zpu_miner_build_info{"));
    miner.signal(Signal::INT)?;
    miner.result(0).map(drop)
}
