//! Files that earlier releases wrote, in `tests/fixtures/VERSION`. They never change: each release
//! adds its own with `cargo test --release --workspace --test scenarios -- --ignored write_fixtures`.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{Launch, command};

use crate::support::*;

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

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

    for (name, bytes) in files(&node.launch().chain_folder())? {
        let file = name.file_name().unwrap().to_string_lossy().to_uppercase();
        if !["LOG", "LOCK", "OPTIONS"].iter().any(|it| file.starts_with(it)) {
            let path = out.join("data/fixture").join(name);
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(path, bytes)?;
        }
    }
    fs::copy(node.launch().spec_file(), out.join("spec.toml"))?;
    chain.write_chain_file(&out.join("chain.bin"))?;
    let mut config = command("zpu-node");
    config.args(["--print-config", "--chain=spec.toml", "--data-dir=data", "--threads=1"]);
    config.args(["--listen=127.0.0.1:0", "--api=127.0.0.1:0", "--backend=cpu", "--coinbase"]);
    fs::write(out.join("config.toml"), run(config.arg(dev_address(0).to_string()))?.ok())?;
    let expected = json!({ "best_hash": chain.tip().hash, "side_block": side.tip().hash, "peer_id": node.peer_id() });
    Ok(fs::write(out.join("expected.json"), format!("{expected:#}\n"))?)
}
