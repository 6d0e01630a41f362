//! A steward's checkpoints keep a rewrite out, and its mistakes can be undone.

use std::{fs, process::Command};

use zpu_api::{CheckpointState, ErrorCode, SyncState};
use zpu_consensus::{Address, ChainSpec, Checkpoint, Hash, Params, Pin, encode};
use zpu_genesis::dev_key;
use zpu_support::time::unix_ms;
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_spec, wait_until};

use crate::{guide::Machine, support::*};

const STEWARD: u32 = 9;
const DEPTH: u64 = 30;

/// Difficulty doubles for each ten blocks that come at once.
fn params_with_steward(account: u32) -> Result<Params> {
    let steward = Some(dev_address(account));
    Ok(Params::new(ChainSpec { steward, half_life_ms: 10_000, ..easy_spec() })?)
}

/// Writes a dev account's key in a node's folder, and gives its path.
fn key_file(node: &Node, account: u32) -> Result<String> {
    let path = node.launch().folder().join(format!("{account}.key"));
    fs::write(&path, Hash::tagged("zpu/dev-key/", &[&account.to_le_bytes()]).to_string())?;
    Ok(path.display().to_string())
}

fn cli(node: &Node, args: &[&str]) -> Command {
    let mut cli = command("zpu-cli");
    cli.args(["--node", node.api().url()]).args(args);
    cli
}

fn sign(node: &Node, account: u32, args: &[&str]) -> Result<Ran> {
    run(cli(node, &["checkpoint", "sign", "--key", &key_file(node, account)?]).args(args))
}

fn follow_command(node: &Node) -> Result<String> {
    let key = key_file(node, STEWARD)?;
    Ok(format!("zpu-cli checkpoint follow --key {key} --node {}", node.api().url()))
}

fn signed(chain: &ChainBuilder, account: u32, sequence: u64, height: u64) -> Checkpoint {
    let pin = Pin { height, hash: chain.blocks()[height as usize - 1].header.hash() };
    Checkpoint::sign(&dev_key(account), &chain.params().genesis().hash, sequence, pin)
}

fn wait_final(node: &Node, height: u64) -> Result<()> {
    node.wait(&format!("block {height} to be final"), |it| it.final_height == Some(height))
        .map(drop)
}

/// A miner with a thousand times the honest rate leaves the chain at height 2, and spends the money
/// of a payment again.
fn a_steward_keeps_out_a_rewrite_of(blocks: u64) -> Result<()> {
    let params = params_with_steward(STEWARD)?;
    let mut honest = ChainBuilder::new(&params);
    let mut rewrite = honest.grow(2).clone();
    let payment = honest.payment(0, Address([7; 32]), 1000);
    honest.push(vec![payment.clone()]);
    honest.grow(blocks - 1);
    rewrite.set_miner(dev_address(1)).set_spacing_ms(1);
    rewrite.push(vec![rewrite.payment(0, dev_address(1), 1000)]);
    while rewrite.tip().header.difficulty < 1000 * honest.tip().header.difficulty {
        rewrite.grow(1);
    }
    rewrite.set_spacing_ms(params.block_time_ms.into());
    while rewrite.tip().total_work < 2 * honest.tip().total_work {
        rewrite.grow(1);
    }

    // The steward's node, and two more in a line behind it.
    let launch = || anyhow::Ok(Launch::new(&params)?.args(["--no-discovery"]));
    let first = launch()?.holding(&honest)?.args(["--bootstrap"]).start()?;
    let second = launch()?.joining(&first).start()?;
    let mut third = launch()?.joining(&second).start()?;
    let following = Machine::new()?.start(&follow_command(&first)?)?;
    let pinned = honest.tip().height() - DEPTH;
    third.wait_tip(&honest.tip().hash)?;
    wait_final(&third, pinned)?;
    assert!(third.api().transaction(&payment.id())?.is_final);
    assert!(third.api().block(pinned)?.summary.is_final);
    assert!(!third.api().block(pinned + 1)?.summary.is_final);
    assert_mentions(run(&mut cli(&third, &["tx", &payment.id().to_string()]))?.ok(), &["final"]);

    // A node that ignores the steward shows that the rewrite works.
    let rewriter = launch()?.holding(&rewrite)?.args(["--no-steward"]);
    let rewriter = rewriter.joining(&first).joining(&second).joining(&third).start()?;
    let careless = launch()?.holding(&honest)?.args(["--no-steward"]);
    let mut careless = careless.joining(&rewriter).start()?;
    careless.wait_tip(&rewrite.tip().hash)?;
    assert_mentions(&wait_warning(&careless, "reorganisation")?, &[&format!("{blocks} blocks")]);
    rewriter.wait("all its peers", |status| status.peers == 4)?;

    submit(&first, &honest.grow(3).blocks()[blocks as usize + 2..])?;
    for node in [&first, &second, &third] {
        node.wait_tip(&honest.tip().hash)?;
        wait_final(node, pinned + 3)?;
        assert_eq!(node.api().reorganisations(0)?.total, 0);
        assert_eq!(node.api().peers()?.banned, []);
    }
    assert_mentions(&following.stop()?, &["signed"]);

    // With the steward away, and with the rewriter as its only peer, a killed node keeps the pin.
    third.kill()?;
    drop((first, second));
    third.restart_with(&["--no-discovery", "--bootnodes", rewriter.address()])?;
    assert_eq!(third.api().status()?.final_height, Some(pinned + 3));
    third.wait("the rewriter", |status| status.peers == 1)?;

    // A node that is on the rewritten chain comes back once it hears of the pin.
    let peers = format!("{},{}", rewriter.address(), third.address());
    careless.restart_with(&["--no-discovery", "--bootnodes", &peers])?;
    for node in [&careless, &third] {
        node.wait_tip(&honest.tip().hash)?;
        assert!(node.api().transaction(&payment.id())?.is_final);
        assert_eq!(node.api().peers()?.banned, []);
    }
    assert_eq!(third.api().reorganisations(0)?.total, 0);
    assert_eq!(audit(careless.launch())?, audit(third.launch())?);
    Ok(())
}

#[test]
fn a_steward_keeps_out_a_rewrite() -> Result<()> {
    a_steward_keeps_out_a_rewrite_of(100)
}

#[test]
#[ignore = "long"]
fn long_a_steward_keeps_out_a_rewrite_of_ten_thousand_blocks() -> Result<()> {
    a_steward_keeps_out_a_rewrite_of(10_000)
}

/// Feathercoin's nodes all stopped at such a checkpoint, until there was a new release.
#[test]
fn a_pin_of_an_orphan_is_undone_by_a_later_pin_and_by_no_steward() -> Result<()> {
    let params = params_with_steward(STEWARD)?;
    let mut chain = ChainBuilder::new(&params);
    let orphan = chain.grow(9).clone().set_miner(dev_address(1)).grow(1).tip().hash.to_string();
    chain.grow(DEPTH + 5);
    let first = Launch::new(&params)?.holding(&chain)?.args(["--bootstrap"]).start()?;
    let second = Launch::new(&params)?.joining(&first).start()?;
    let mut third = Launch::new(&params)?.joining(&first).start()?;
    third.wait_tip(&chain.tip().hash)?;
    second.wait_tip(&chain.tip().hash)?;

    sign(&first, STEWARD, &["--hash", &orphan, "--yes"])?.fails(1, &["give its --height too"]);
    let mistake = sign(&first, STEWARD, &["--hash", &orphan, "--height", "10", "--yes", "--json"])?;
    assert_eq!(mistake.json()["state"], "waiting");
    assert_mentions(&mistake.stderr, &["not on the node's best chain"]);
    for node in [&first, &second, &third] {
        wait_warning(node, "checkpoint")?;
        let status = node.wait("the pin to stop it", |status| status.sync != SyncState::Synced)?;
        assert_eq!(status.best_hash, chain.tip().hash);
    }
    let following = Machine::new()?.start(&follow_command(&first)?)?;
    wait_until("the steward to refuse", || following.log().contains("not signing"))?;
    assert_mentions(&following.stop()?, &["signed 0"]);

    third.restart_with(&["--no-steward", "--bootstrap"])?;
    third.wait("sync without the steward", |status| status.sync == SyncState::Synced)?;
    assert_mentions(&third.api().checkpoint().unwrap_err().to_string(), &["--no-steward"]);

    let correction = sign(&first, STEWARD, &["--height", "8", "--yes", "--json"])?.json();
    wait_final(&second, 8)?;
    assert_eq!(correction["raw"], hex::encode(second.api().checkpoint()?.raw));
    for node in [&first, &second] {
        wait_cleared(node, "checkpoint")?;
        node.wait("sync", |status| status.sync == SyncState::Synced)?;
    }
    first.wait_tip(&mine_one(&second)?).map(drop)
}

#[test]
fn only_the_latest_checkpoint_of_the_own_steward_counts() -> Result<()> {
    let mut chain = ChainBuilder::new(&params_with_steward(STEWARD)?);
    let mut node = node_with(chain.grow(DEPTH + 10))?;
    let refusal = |checkpoint| node.api().submit_checkpoint(&checkpoint).unwrap_err();
    assert_eq!(node.api().checkpoint().unwrap_err().code(), Some(&ErrorCode::NotFound));
    assert_eq!(refusal(signed(&chain, 0, 1, 5)).code(), Some(&ErrorCode::BadSignature));
    assert_mentions(&refusal(signed(&chain, 0, 1, 5)).to_string(), &["steward", "another key"]);
    sign(&node, 0, &["--yes"])?.fails(1, &[&dev_address(STEWARD).to_string(), "--key"]);
    sign(&node, STEWARD, &[])?.fails(1, &["Sign it?", "nothing was signed"]);
    assert!(node.api().checkpoint().is_err());

    // This sequence is ahead of the clock, so the next must be one more.
    let ahead = unix_ms() + 3_600_000;
    for (sequence, height, in_force) in [(ahead, 5, 5), (ahead - 1, 9, 5), (ahead, 6, 6)] {
        let info = node.api().submit_checkpoint(&signed(&chain, STEWARD, sequence, height))?;
        assert_eq!((info.height, info.state), (in_force, CheckpointState::Final));
    }
    let following = Machine::new()?.start(&follow_command(&node)?)?;
    wait_until("the steward to refuse", || following.log().contains("not synced"))?;
    assert_eq!(node.api().status()?.final_height, Some(6));
    node.restart_with(&["--bootstrap"])?;
    wait_final(&node, 10)?;
    assert_eq!(node.api().checkpoint()?.raw, encode(&signed(&chain, STEWARD, ahead + 1, 10)));

    // A peer whose spec names another steward syncs as any other.
    let other = Launch::new(&params_with_steward(0)?)?.joining(&node).start()?;
    other.wait_tip(&chain.tip().hash)?;
    other.api().submit_checkpoint(&signed(&chain, 0, u64::MAX, 2))?;
    drop(following);
    node.wait_tip(&mine_one(&other)?)?;
    assert_eq!(node.api().checkpoint()?.height, 10);
    assert_eq!(other.api().checkpoint()?.height, 2);
    for node in [&node, &other] {
        assert_eq!(node.api().peers()?.banned, []);
    }

    // The operator's own exclusion holds against the steward.
    let excluded = Hash([0xee; 32]);
    run(&mut cli(&node, &["chain", "exclude", &excluded.to_string()]))?.ok();
    let flags = ["--hash", &excluded.to_string(), "--height", "20", "--yes", "--json"];
    assert_eq!(sign(&node, STEWARD, &flags)?.json()["state"], "overruled");
    wait_warning(&node, "checkpoint").map(drop)
}
