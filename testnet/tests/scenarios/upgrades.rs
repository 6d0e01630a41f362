//! Networks that change their rules, or start again with their balances.

use std::fs;

use zpu_consensus::{Address, ChainSpec, Params, Upgrade, amount};
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_spec, wait_until};

use crate::{
    snapshots::{PRUNE, SNAPSHOT},
    support::*,
};

const FIRST: u64 = 5;
const SECOND: u64 = 12;

fn upgrades() -> [Upgrade; 2] {
    let first = Upgrade {
        height: FIRST,
        block_time_ms: Some(50),
        max_block_transactions: Some(1),
        ..Upgrade::default()
    };
    let second = Upgrade {
        height: SECOND,
        base_difficulty: Some(16),
        initial_reward: Some(70_000_000),
        ..Upgrade::default()
    };
    [first, second]
}

fn with(spec: &ChainSpec, upgrades: &[Upgrade]) -> Result<Params> {
    Ok(Params::new(ChainSpec { upgrades: upgrades.to_vec(), ..spec.clone() })?)
}

fn set_spec(launch: &Launch, params: &Params) -> Result<()> {
    Ok(fs::write(launch.spec_file(), zpu_genesis::to_toml(params))?)
}

/// Waits until `node` says this of `peer`'s upgrades, and has set it aside for that or not.
fn wait_judged(node: &Node, peer: &Node, words: &str, is_set_aside: bool) -> Result<()> {
    wait_until(words, || {
        let peers = node.api().peers().map(|listed| listed.peers).unwrap_or_default();
        peers.iter().any(|listed| {
            listed.peer_id == peer.peer_id()
                && listed.rules_conflict.as_ref().is_some_and(|why| why.contains(words))
                && listed.set_aside.is_some() == is_set_aside
        })
    })
}

#[test]
fn a_network_passes_two_upgrades_and_a_node_that_missed_one_catches_up_after_a_rewind() -> Result<()>
{
    let params = with(&quick_params(), &upgrades())?;
    let outdated = with(&quick_params(), &upgrades()[..1])?;
    let mut host =
        Launch::new(&params)?.holding(ChainBuilder::new(&params).grow(FIRST))?.start()?;
    let mut late = Launch::new(&outdated)?.joining(&host).start()?;
    let status = late.wait_height(FIRST)?;
    assert_eq!((status.rules_version, status.next_upgrade), (2, None));
    assert_eq!(host.api().status()?.next_upgrade, Some(SECOND));
    assert_mentions(&wait_warning(&late, "upgrade")?, &["1 of 1", "at height 12"]);
    wait_judged(&host, &late, "it lacks the upgrade at height 12", false)?;
    host.stop()?;
    late.stop()?;

    // The same chain from genesis, now with a miner, and payments that do not fit one block.
    let miner = Launch::new(&params)?.args(["--bootstrap"]).mining(9).start()?;
    let follower = Launch::new(&params)?.joining(&miner).start()?;
    let mut late = Launch::new(&outdated)?.joining(&miner).start()?;
    let mut payments = ChainBuilder::new(&params);
    miner.wait_height(FIRST)?;
    for _ in 0..3 {
        let payment = payments.payment(0, dev_address(1), 5);
        miner.api().submit_transaction(&payment)?;
        payments.push(vec![payment]);
    }
    let status = follower.wait_height(SECOND + 3)?;
    assert_eq!((status.rules_version, status.next_upgrade, status.block_time_s), (3, None, 0.05));
    let nonce = || follower.api().account(&dev_address(0)).map_or(0, |account| account.nonce);
    wait_until("the payments", || nonce() == 3)?;
    assert_eq!(late.wait_height(SECOND - 1)?.height, SECOND - 1);
    assert_mentions(&wait_warning(&late, "upgrade")?, &["have passed an upgrade"]);
    wait_judged(&late, &miner, "it has passed an upgrade", true)?;
    wait_judged(&miner, &late, "it lacks the upgrade at height 12", true)?;

    // It goes on alone by the old rules.
    let coinbase = dev_address(8).to_string();
    let mining = ["--mine", "--backend", "cpu", "--threads", "1", "--coinbase", &coinbase];
    late.restart_with(&[&["--bootstrap", "--bootnodes", miner.address()], &mining[..]].concat())?;
    late.wait_height(SECOND + 1)?;
    wait_judged(&miner, &late, "it lacks the upgrade at height 12", true)?;
    for node in [&miner, &follower, &late] {
        assert_eq!(node.api().peers()?.banned, []);
    }
    late.stop()?;

    let launch = late.launch().clone();
    set_spec(&launch, &params)?;
    let before = files(&database(&launch))?;
    refused(&launch, &[])?.fails(1, &["from height 12 on", "db rewind 11"]);
    run(launch.command().args(["db", "check"]))?.fails(1, &["db rewind 11"]);
    run(launch.command().args(["db", "rewind", "12"]))?.fails(1, &["not far enough"]);
    run(launch.command().args(["db", "rewind", "1000000"]))?.fails(1, &["the tip is at"]);
    assert!(files(&database(&launch))? == before, "a refusal has changed the database");
    assert_eq!(run(launch.command().args(["--json", "db", "rewind", "11"]))?.json()["height"], 11);

    late.restart_with(&["--bootnodes", miner.address()])?;
    let status = late.wait_height(miner.api().status()?.height)?;
    assert_eq!(status.rules_version, 3);
    wait_cleared(&late, "upgrade")?;
    assert!(status.warnings.iter().all(|warning| warning.code != "lost_blocks"));
    assert_eq!(late.api().account(&dev_address(8))?.balance, 1_000_000 * amount::UNITS_PER_ZPU);
    run(launch.command().args(["db", "rewind", "11"]))?.fails(1, &["another zpu-node"]);
    late.stop()?;
    run(launch.command().args(["db", "check"]))?.ok();

    set_spec(&launch, &outdated)?;
    refused(&launch, &[])?.fails(1, &["from height 12 on", "an old file"]);
    Ok(())
}

#[test]
fn a_node_whose_upgrade_has_other_values_bans_nobody_and_follows_once_its_spec_is_right()
-> Result<()> {
    let [first, _] = upgrades();
    let params = with(&easy_spec(), &[first])?;
    let chain = busy_chain(&params, 2 * FIRST, 1);
    let source = node_with(&chain)?;
    let drafts = [
        Upgrade { base_difficulty: Some(2), ..first },
        Upgrade { initial_reward: Some(1), ..first },
        Upgrade { max_block_transactions: Some(0), ..first },
    ];
    for draft in drafts {
        let launch = Launch::new(&with(&easy_spec(), &[draft])?)?;
        let mut node = launch.joining(&source).start()?;
        node.wait_log("is not banned")?;
        assert_mentions(&wait_warning(&node, "upgrade")?, &["has otherwise"]);
        wait_judged(&node, &source, "has otherwise", true)?;
        assert_eq!(node.api().peers()?.banned, []);
        assert!(node.api().status()?.height < FIRST);
        set_spec(node.launch(), &params)?;
        node.restart()?;
        node.wait_tip(&chain.tip().hash)?;
    }
    Ok(())
}

#[test]
fn a_newcomer_joins_from_a_snapshot_above_the_upgrades() -> Result<()> {
    let spec = ChainSpec { epoch_length: 4, epoch_lag: 1, ..easy_spec() };
    let [first, second] = upgrades();
    let params = with(&spec, &[first, Upgrade { base_difficulty: Some(2), ..second }])?;
    let mut chain = busy_chain(&params, 20, 1);
    let source = node_with(chain.grow(130))?;
    let launch = Launch::new(&params)?.args([SNAPSHOT, PRUNE]);
    let mut joined = launch.joining(&source).start()?;
    joined.wait_tip(&chain.tip().hash)?;
    joined.wait_log("every block from genesis is verified")?;
    joined.wait("pruning", |status| status.earliest_body > SECOND + 1)?;
    joined.stop()?;
    let rewind = run(joined.launch().command().args(["db", "rewind", "11"]))?;
    rewind.fails(1, &["can go back only to height", "db reset"]);
    Ok(())
}

#[test]
fn a_new_genesis_has_exactly_the_exported_balances() -> Result<()> {
    let params = Params::new(easy_spec())?;
    let mut chain = busy_chain(&params, 3, 2);
    let earlier = chain.clone();
    let whole_balance = chain.account(&dev_address(5)).balance - zpu_testnet::FEE;
    chain.push(vec![chain.payment(5, Address::default(), whole_balance)]);
    let launch = Launch::new(&params)?.holding(&chain)?;
    let csv = launch.folder().join("balances.csv");
    let spec = launch.folder().join("again.toml");
    let export =
        |more: &[&str]| run(launch.command().args(["accounts", "export"]).arg(&csv).args(more));
    let new = |more: &[&str]| {
        fs::remove_file(&spec).ok();
        let mut new = command("zpu-node");
        new.args(["genesis", "new", "--name", "again", "--out"]).arg(&spec);
        run(new.arg("--allocations").arg(&csv).args(more))
    };
    let made = || anyhow::Ok(zpu_genesis::from_toml(&fs::read(&spec)?)?);
    let balances = |chain: &ChainBuilder| {
        let funded = chain.accounts().filter(|(_, account)| account.balance > 0);
        let mut balances: Vec<_> =
            funded.map(|(address, account)| (address, account.balance)).collect();
        balances.sort();
        balances
    };

    assert_eq!(export(&["--json"])?.json()["supply"], params.supply(4).to_string());
    let steward = Address([9; 32]);
    new(&["--block-time", "2.5", "--steward", &steward.to_string()])?.ok();
    let again = made()?;
    assert_eq!(again.allocations, balances(&chain));
    assert_eq!(again.steward, Some(steward));
    assert_eq!((again.block_time_ms, again.half_life_ms, again.stall_ms), (2500, 75_000, 30_000));
    assert_eq!(again.base_difficulty, 1024);
    new(&["--block-time", "0"])?.fails(2, &["from 0.001"]);

    export(&["--height", "3"])?.fails(1, &["--force"]);
    export(&["--height", "5", "--force"])?.fails(1, &["no block 5"]);
    export(&["--height", "3", "--force"])?.ok();
    let text = fs::read_to_string(&csv)?;
    let from_a_spreadsheet = text.replace(',', ";").replace('\n', "\r\n");
    fs::write(&csv, format!("\u{feff}{from_a_spreadsheet}"))?;
    new(&[])?.ok();
    assert_eq!(made()?.allocations, balances(&earlier));

    let (first, _) = balances(&earlier)[0];
    new(&["--allocate", &format!("{first}=1")])?.fails(1, &["row 2 and --allocate"]);
    fs::write(&csv, format!("{text}{first},1\n"))?;
    new(&[])?.fails(1, &["rows 2 and", &first.to_string()]);
    Ok(())
}
