//! Files that earlier releases wrote, in `tests/fixtures/VERSION`. They never change: each release
//! adds its own with `cargo test --release --workspace --test scenarios -- --ignored write_fixtures`.

use std::{fs, path::Path};

use serde_json::{Value, json};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{Launch, Node, command};

use crate::{
    fixtures::{fixtures, keep, releases_with},
    side_files, snapshots,
    support::*,
};

#[test]
fn the_files_of_every_release_open_and_replay_to_the_same_tip() -> Result<()> {
    assert!(fixtures().join("0.1.0").is_dir());
    for release in fs::read_dir(fixtures())?.flatten().filter(|it| it.path().is_dir()) {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        copy_folder(&release.path(), folder.path())?;
        let expected: Value = serde_json::from_slice(&fs::read(path("expected.json"))?)?;
        let params = zpu_genesis::from_toml(&fs::read(path("spec.toml"))?)?;

        let mut check = command("zpu-node");
        check.current_dir(&folder).args(["--config", "config.toml", "db", "check", "--json"]);
        assert_eq!(run(&mut check)?.json()["best_hash"], expected["best_hash"]);

        let fresh = Launch::new(&params)?;
        let imported = run(fresh.command().args(["import", "--json"]).arg(path("chain.bin")))?;
        assert_eq!(imported.json()["best_hash"], expected["best_hash"]);

        let old = Launch::in_folder(&params, &path("data"))?.args(["--bootstrap"]).start()?;
        assert_eq!(audit(old.launch())?, audit(&fresh)?);
        let status = old.api().status()?;
        assert_eq!(expected["best_hash"], status.best_hash.to_string());
        assert_eq!((&expected["peer_id"], status.mempool), (&status.peer_id.into(), 1));
        let side = old.api().block(expected["side_block"].as_str().unwrap())?;
        assert_eq!(side.summary.confirmations, 0);

        // Its undo records still take it back to genesis.
        let mut other = zpu_testnet::ChainBuilder::new(&params);
        while other.tip().total_work <= status.total_work {
            other.set_spacing_ms(1).grow(1);
        }
        submit(&old, other.blocks())?;
        assert_eq!(audit(old.launch())?, replayed(&other)?);
    }
    Ok(())
}

fn wallet(folder: &Path, arguments: &[&str]) -> Result<Value> {
    let mut cli = command("zpu-cli");
    cli.current_dir(folder).env("ZPU_PASSPHRASE", "fixture");
    Ok(run(cli.args(arguments).args(["my.wallet", "--json"]))?.json())
}

#[test]
fn wallets_bans_and_pruned_folders_open_from_every_release_that_has_them() -> Result<()> {
    for release in releases_with("pruned")? {
        let folder = tempfile::tempdir()?;
        let path = |name: &str| folder.path().join(name);
        copy_folder(&release, folder.path())?;
        let expected: Value = serde_json::from_slice(&fs::read(path("expected.json"))?)?;
        assert_eq!(wallet(folder.path(), &["wallet", "show"])?, expected["wallet"]);

        let params = zpu_genesis::from_toml(&fs::read(path("pruned/spec.toml"))?)?;
        let node = Launch::in_folder(&params, &path("pruned"))?.start()?;
        assert_mentions(run(node.launch().command().args(["db", "check"]))?.ok(), &["sound"]);
        assert_eq!(summary(&node)?, expected["pruned"]);
    }
    Ok(())
}

#[test]
fn the_farm_of_0_2_0_keeps_its_rigs_and_their_counts() -> Result<()> {
    let release = fixtures().join("0.2.0");
    let launch = Launch::new(&zpu_genesis::from_toml(&fs::read(release.join("spec.toml"))?)?)?;
    fs::create_dir_all(launch.chain_folder())?;
    fs::copy(release.join("farm/farm.json"), launch.chain_folder().join("farm.json"))?;

    let rigs = launch.start()?.api().mining()?.rigs;
    let counts: Vec<_> = rigs.iter().map(|rig| (&*rig.name, rig.shares, rig.blocks)).collect();
    assert_eq!(counts, [("attic", 5, 5)]);
    assert_eq!(rigs[0].last_seen_ms, 1_798_601_862_832);
    Ok(())
}

fn summary(node: &Node) -> Result<Value> {
    let status = node.api().status()?;
    let peers = node.api().peers()?;
    Ok(
        json!({ "best_hash": status.best_hash, "earliest_body": status.earliest_body, "bans": peers.bans }),
    )
}

#[test]
#[ignore = "writes into the source tree"]
fn write_fixtures() -> Result<()> {
    let out = fixtures().join(env!("CARGO_PKG_VERSION"));
    anyhow::ensure!(!out.exists(), "{} exists, and must not change", out.display());
    let params = Params::new(ChainSpec { name: "fixture".into(), ..(*quick_params()).clone() })?;
    let mut chain = busy_chain(&params, 12, 2);
    let mut side = chain.clone();
    grow_busy(&mut side, 2, 1, 2);
    grow_busy(chain.set_spacing_ms(30), 12, 1, 3);

    let mut node = node_with(&side)?;
    submit(&node, &chain.blocks()[12..])?;
    node.api().submit_transaction(&chain.payment(5, Address([5; 32]), 1))?;
    node.stop()?;

    keep(&node, &out.join("data"))?;
    fs::copy(node.launch().spec_file(), out.join("spec.toml"))?;
    chain.write_chain_file(&out.join("chain.bin"))?;
    let mut config = command("zpu-node");
    config.current_dir(&out);
    config.args(["--print-config", "--chain=spec.toml", "--data-dir=data", "--threads=1"]);
    config.args(["--listen=127.0.0.1:0", "--api=127.0.0.1:0", "--backend=cpu", "--coinbase"]);
    fs::write(out.join("config.toml"), run(config.arg(dev_address(0).to_string()))?.ok())?;

    let mut pruned = snapshots::pruned(&snapshots::chain())?;
    pruned.api().ban("2001:db8::7", Some(u32::MAX))?;
    let pruned_summary = summary(&pruned)?;
    pruned.stop()?;
    keep(&pruned, &out.join("pruned"))?;
    fs::copy(pruned.launch().spec_file(), out.join("pruned/spec.toml"))?;
    wallet(&out, &["wallet", "new"])?;
    side_files::write(&out)?;

    let expected = json!({
        "best_hash": chain.tip().hash,
        "side_block": side.tip().hash,
        "peer_id": node.peer_id(),
        "pruned": pruned_summary,
        "wallet": wallet(&out, &["wallet", "show"])?,
    });
    Ok(fs::write(out.join("expected.json"), format!("{expected:#}\n"))?)
}
