//! The farm's accounts against the chain, after kills and reorganisations.

use std::{fs, io::Write};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use zpu_api::{BlockFate, ErrorCode, Mining, RigReport, Submission};
use zpu_consensus::Address;
use zpu_testnet::{Launch, Node, PATIENCE, easy_params, wait_for};

use crate::process::{Cli, regtest};

const PAYEE: Address = Address([7; 32]);

/// Mines as a rig on HTTP, on a chain where any nonce wins.
fn mine_as(node: &Node, name: &str, blocks: u64) -> Result<()> {
    let report = RigReport { name: name.into(), session: name.into(), uptime_ms: 0, attempts: 1 };
    for _ in 0..blocks {
        let work_id = node.api().work_for_rig(&PAYEE, None, &report)?.work_id;
        let reply = node.api().submit_for_rig(&Submission { work_id, nonce: 0 }, &report)?;
        ensure!(reply.accepted, "{reply:?}");
    }
    Ok(())
}

/// Waits until the farm has earned just what the chain has paid.
fn agreed(node: &Node) -> Result<Mining> {
    let balance = u128::from(node.api().account(&PAYEE)?.balance);
    let probe = || Ok(Some(node.api().mining()?).filter(|mining| mining.farm.earned == balance));
    wait_for("the earnings to equal the balance", PATIENCE, probe)
}

/// Each rig's name, its blocks on the best chain, and its orphans.
fn counts(mining: &Mining) -> Vec<(&str, u64, u64)> {
    mining.rigs.iter().map(|rig| (&*rig.name, rig.blocks, rig.orphaned)).collect()
}

#[test]
fn rigs_earnings_follow_the_chain_through_kills_and_reorganisations_of_any_depth() -> Result<()> {
    let mut node = regtest()?;
    mine_as(&node, "attic", 20)?;
    mine_as(&node, "shed", 260)?;
    node.kill()?;
    node.restart()?;
    assert_eq!(counts(&agreed(&node)?), [("attic", 20, 0), ("shed", 260, 0)]);

    node.api().regtest_reorg(3)?;
    let mining = agreed(&node)?;
    assert_eq!(counts(&mining), [("attic", 20, 0), ("shed", 257, 3)]);
    let latest = &mining.farm.found[0];
    assert_eq!((latest.rig.as_deref(), latest.fate), (Some("shed"), BlockFate::Orphaned));

    // This goes below the blocks that the saved file has only as sums.
    node.restart()?;
    let height = node.api().status()?.height;
    node.api().regtest_reorg(height - 15)?;
    let mining = agreed(&node)?;
    assert_eq!(counts(&mining), [("attic", 15, 5), ("shed", 0, 260)]);
    assert_eq!(u128::from(mining.rigs[0].earned), mining.farm.earned);

    // A power cut has torn the journal's last line.
    node.kill()?;
    let journal = node.launch().chain_folder().join("found.jsonl");
    fs::File::options().append(true).open(&journal)?.write_all(b"{\"height\":9")?;
    node.restart()?;
    mine_as(&node, "shed", 2)?;
    let shed = agreed(&node)?.rigs.remove(1);
    assert_eq!(node.api().remove_rig(&shed.id).unwrap_err().code(), Some(&ErrorCode::BadRequest));
    node.kill()?;
    node.restart()?;
    assert_eq!(counts(&agreed(&node)?), [("attic", 15, 5), ("shed", 2, 260)]);

    // A removed rig stays away, and its blocks stay in the day's earnings.
    Cli::start(&node, &["mining", "remove", "barn"])?.fails("knows no rig")?;
    Cli::text(&node, &["mining", "remove", "shed"])?;
    node.restart()?;
    assert_eq!(counts(&agreed(&node)?), [("attic", 15, 5)]);
    mine_as(&node, "shed", 1)?;
    assert_eq!(counts(&agreed(&node)?), [("attic", 15, 5), ("shed", 1, 0)]);
    Ok(())
}

#[test]
fn the_workers_blocks_outlast_kills_and_a_restart_without_mining() -> Result<()> {
    // Every attempt wins, and at full speed the stale winners could fill the list of found blocks.
    let flags = ["--bootstrap", "--mine", "--backend=cpu", "--max-rate=300", "--coinbase"];
    let mut node = Launch::new(&easy_params())?.args(flags).args([PAYEE.to_string()]).start()?;
    // On this chain a block is nearly always on its way to the disk.
    for _ in 0..3 {
        node.wait_height(node.api().status()?.height + 3)?;
        node.kill()?;
        node.restart()?;
    }
    node.restart_with(&[])?;

    let status = node.api().status()?;
    let mining = agreed(&node)?;
    assert!(!mining.enabled && mining.since_ms.is_some());
    assert_eq!(mining.earned, mining.farm.earned);
    assert_eq!(mining.accepted - mining.orphaned, status.height);
    let newest = mining.found.iter().find(|block| block.fate == BlockFate::Accepted);
    assert_eq!(newest.context("no block is listed")?.hash, status.best_hash);
    Ok(())
}

#[test]
fn the_day_of_a_0_2_0_file_is_kept_and_its_blocks_follow_the_chain() -> Result<()> {
    let mut node = regtest()?;
    node.api().regtest_mine(3, Some(PAYEE))?;
    let now_ms = node.api().block(3)?.summary.timestamp_ms;
    let hour = now_ms / 3_600_000;
    let reward = node.api().block(1)?.summary.reward;
    let mut recent = Vec::new();
    for height in [2, 3] {
        let hash = node.api().block(height)?.summary.hash;
        recent.push(json!([hour, { "height": height, "hash": hash, "amount": reward }]));
    }
    let rig = json!({
        "shares": 9, "stale": 2, "invalid": 1, "blocks": 4, "last_seen_ms": now_ms,
        "minutes": [[now_ms / 60_000 - 5, 600.0]],
    });
    let hour = json!({
        "first_work_ms": now_ms, "expected": 8.0, "blocks": 4, "orphaned": 1, "earned": reward,
    });
    let file = json!({
        "format": "zpu-farm-1",
        "rigs": [[{ "name": "attic", "address": PAYEE }, rig]],
        "takings": { "hours": [hour], "recent": recent },
    });
    node.stop()?;
    fs::write(node.launch().chain_folder().join("farm.json"), file.to_string())?;

    // The second start migrates it again, and the third reads what the second has saved.
    node.restart()?;
    node.kill()?;
    for _ in 0..2 {
        node.restart()?;
        let Mining { rigs, farm, .. } = agreed(&node)?;
        assert_eq!((farm.blocks, farm.orphaned, farm.luck), (4, 1, Some(0.5)));
        assert_eq!([rigs[0].shares, rigs[0].stale, rigs[0].invalid, rigs[0].blocks], [9, 2, 1, 4]);
        assert_eq!(rigs[0].history.iter().sum::<u64>(), 10);
        assert_eq!((rigs[0].earned, rigs[0].blocks_without_amount), (0, 4));
    }
    node.api().regtest_reorg(1)?;
    assert_eq!(agreed(&node)?.farm.orphaned, 2);

    mine_as(&node, "attic", 1)?;
    let rigs = agreed(&node)?.rigs;
    assert_eq!((rigs[0].blocks, rigs[0].earned, rigs[0].blocks_without_amount), (5, reward, 4));
    Ok(())
}
