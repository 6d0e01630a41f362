//! `zpu-cli mine` on a node's API.

use anyhow::{Context, Result};
use zpu_consensus::{Address, Params, encode};
use zpu_testnet::{ChainBuilder, Launch, Node, Signal, easy_params};

use crate::process::Cli;

const PAYEE: Address = Address([7; 32]);

fn mine(node: &Node, args: &[&str]) -> Result<Cli> {
    Cli::start(node, &[&["mine", "--json", "--backend", "cpu", "--threads", "1"], args].concat())
}

fn dev() -> Result<Params> {
    zpu_genesis::builtin("dev").context("no dev chain")
}

#[test]
fn it_pays_the_address_or_else_the_coinbase_and_stops_at_the_limit() -> Result<()> {
    let params = easy_params();
    let coinbase = Address([8; 32]);
    let flags = ["--bootstrap", "--coinbase", &coinbase.to_string()];
    let node = Launch::new(&params)?.args(flags).start()?;
    let result = mine(&node, &["--max-blocks", "3", "--address", &PAYEE.to_string()])?.result(0)?;
    assert_eq!((&result["accepted"], &result["rejected"]), (&3.into(), &0.into()));
    assert!(result["stale"].is_u64() && result["attempts_per_s"].as_f64() > Some(0.0));
    mine(&node, &["--max-blocks", "2"])?.result(0)?;
    assert_eq!(node.api().account(&PAYEE)?.balance, 3 * params.initial_reward);
    assert_eq!(node.api().account(&coinbase)?.balance, 2 * params.initial_reward);
    Ok(())
}

#[test]
fn nothing_is_mined_for_nobody() -> Result<()> {
    let node = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    mine(&node, &[])?.fails("pass --address")?;
    assert_eq!(node.api().status()?.height, 0);
    Ok(())
}

#[test]
fn it_says_why_it_waits_and_carries_on_across_restarts() -> Result<()> {
    let mut node = Launch::new(&dev()?)?.start()?;
    let mut miner = mine(&node, &["--address", &PAYEE.to_string()])?;
    miner.wait_log("not_synced")?;
    node.restart_with(&["--bootstrap"])?;
    miner.wait_log("found block 2 ")?;

    node.kill()?;
    miner.wait_log("waiting: cannot reach a node")?;
    node.restart()?;
    let height = node.api().status()?.height + 2;
    miner.wait_log(&format!("found block {height} "))?;
    miner.signal(Signal::INT)?;
    assert!(miner.result(0)?["accepted"].as_u64() >= Some(3));
    Ok(())
}

#[test]
fn running_out_of_time_with_no_work_is_a_failure() -> Result<()> {
    let node = Launch::new(&easy_params())?.start()?;
    mine(&node, &["--address", &PAYEE.to_string(), "--seconds", "0.5"])?.fails("no work came")
}

#[test]
fn an_orphaned_block_is_reported() -> Result<()> {
    let params = dev()?;
    let node = Launch::new(&params)?.args(["--bootstrap"]).start()?;
    let mut miner = mine(&node, &["--address", &PAYEE.to_string()])?;
    miner.wait_log("found block 1 ")?;
    miner.signal(Signal::STOP)?;
    let ours = node.api().block(1)?.summary.hash;
    let mut rival = ChainBuilder::new(&params);
    while node.api().block(1)?.summary.hash == ours {
        node.api().submit_block(encode(rival.push(Vec::new())))?;
    }
    miner.signal(Signal::CONT)?;
    miner.wait_log(&format!("{ours} at height 1 was orphaned"))?;
    miner.signal(Signal::TERM)?;
    assert!(miner.result(0)?["orphaned"].as_u64() >= Some(1));
    Ok(())
}

#[test]
fn it_fails_once_its_only_worker_is_stopped_for_lying() -> Result<()> {
    let node = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    let script = node.launch().folder().join("liar.sh");
    let zeros = "0".repeat(64);
    let liar = format!(
        r#"read -r _; echo '{{"event":"info","backend":"cpu","impl":"liar","protocol":1}}'
        read -r job; nonce=${{job#*'"nonce_start":"'}}
        echo '{{"event":"found","nonce":"'${{nonce%%'"'*}}'","digest":"{zeros}"}}'; read -r _"#
    );
    std::fs::write(&script, liar)?;
    let exec = format!("sh '{}'", script.display());
    let miner = Cli::start(&node, &["mine", "--address", &PAYEE.to_string(), "--exec", &exec])?;
    miner.wait_log("wrong digest")?;
    miner.fails("no worker is left")?;
    assert_eq!(node.api().status()?.height, 0);
    Ok(())
}
