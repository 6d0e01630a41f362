//! `docs/rewrites.md`: one host runs a steward, and another comes back from a rewrite without one.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;
use zpu_api::{Status, TransactionStatus};
use zpu_consensus::{Address, ChainSpec, Params};
use zpu_testnet::{ChainBuilder, Launch, easy_spec};

use crate::guide::{Guide, Machine};

#[test]
fn the_commands_work_as_printed() -> Result<()> {
    let mut guide = Guide::open("rewrites.md")?;
    run_a_steward(&mut guide)?;
    recover(&mut guide)?;
    guide.finish()
}

fn run_a_steward(guide: &mut Guide) -> Result<()> {
    let quick = "--out friends.toml --profile dev --block-time 0.05 --attempts-per-s 100";
    guide.replace("--out friends.toml", quick);
    guide.replace("ADDRESS", Address([7; 32]));
    guide.replace("--height 100", "--height 1");
    let mut host = Machine::new()?;
    host.run(&guide.next("key new")?)?;
    let steward = host.assign(&guide.next("STEWARD=")?)?;
    host.run(&guide.next("genesis new")?)?;

    let _node = host.start_node(&guide.next("--mine")?)?;
    let following = host.start(&guide.next("checkpoint follow")?)?;
    let status = host.wait("a final block", |status| status.final_height > Some(1))?;
    assert!(status.final_height <= Some(status.height - 30));
    let shown = host.run(&guide.next("checkpoint show")?)?;
    assert!(shown.contains(&steward) && shown.contains("final"), "{shown}");

    following.stop()?;
    host.run(&guide.next("checkpoint sign")?)?;
    assert_eq!(host.api.status()?.final_height, Some(1));
    Ok(())
}

fn recover(guide: &mut Guide) -> Result<()> {
    let params = Params::new(ChainSpec { name: "friends".into(), ..easy_spec() })?;
    let spec = zpu_genesis::to_toml(&params);
    let mut honest = ChainBuilder::new(&params);
    let mut rewrite = honest.grow(3).clone();
    let undone = honest.payment(0, Address([7; 32]), 5);
    honest.push(vec![undone.clone()]);
    honest.grow(9);
    let only_rewritten = rewrite.payment(1, Address([7; 32]), 5);
    rewrite.set_miner(Address([8; 32])).push(vec![only_rewritten.clone()]);
    rewrite.grow(40);
    let is_honest = |status: &Status| status.best_hash == honest.tip().hash;
    let is_rewritten = |status: &Status| status.best_hash == rewrite.tip().hash;

    let rewriter = Launch::new(&params)?.holding(&rewrite)?.args(["--bootstrap"]).start()?;
    let machine_with = |spec: &str, bootnodes: &str| {
        let mut machine = Machine::new()?;
        machine.set("ZPU_BOOTNODES", bootnodes);
        fs::write(machine.path("friends.toml"), spec)?;
        anyhow::Ok(machine)
    };
    let host = machine_with(&spec, rewriter.address())?;
    honest.write_chain_file(&host.path("chain.bin"))?;
    host.run("zpu-node --chain friends.toml import chain.bin")?;
    let _node = host.start_node("zpu-node --chain friends.toml")?;
    host.wait("the rewrite", |status| {
        is_rewritten(status) && status.warnings.iter().any(|it| it.code == "reorganisation")
    })?;

    let status = host.run(&guide.next("zpu-cli status")?)?;
    assert!(status.contains("reverted the 10 blocks above height 3"), "{status}");
    guide.replace("http://127.0.0.1:9441", host.api.url());
    let recorded: Value = serde_json::from_str(&host.run(&guide.next("curl")?)?)?;
    let record = &recorded["reorganisations"][0];
    assert_eq!(record["payments"][0]["id"], undone.id().to_string());

    let tips = host.run(&guide.next("chain tips")?)?;
    assert!(tips.contains(record["old_tip"].as_str().context("no old tip")?), "{tips}");
    let (_, after) = tips.split_once("the best chain has ").context("no rival")?;
    guide.replace("RIVAL_HASH", after.lines().next().context("no hash")?);
    host.run(&guide.next("chain exclude")?)?;
    assert!(is_honest(&host.api.status()?));
    assert_eq!(host.api.transaction(&undone.id())?.status, TransactionStatus::Confirmed);
    assert_eq!(host.api.transaction(&only_rewritten.id())?.status, TransactionStatus::Pending);

    // A friend who has only ever seen the rewritten chain, and a newcomer.
    guide.replace("HEIGHT", honest.tip().height());
    guide.replace("HASH", honest.tip().hash);
    let both = format!("{},{}", rewriter.address(), host.listen);
    let friend = machine_with(&spec, &both)?;
    let node = friend.start_node("zpu-node --chain friends.toml")?;
    friend.wait("the rewrite", is_rewritten)?;
    node.stop()?;
    let _node = friend.start_node(&guide.next("--checkpoint")?)?;
    let newcomer = machine_with(&(spec + &guide.block("toml", "[[checkpoints]]")?), &both)?;
    let _node = newcomer.start_node("zpu-node --chain friends.toml")?;
    for machine in [&friend, &newcomer] {
        machine.wait("the honest chain", is_honest)?;
        assert!(machine.api.transaction(&undone.id())?.is_final);
    }
    Ok(())
}
