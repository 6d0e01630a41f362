//! The programs of the last release beside this tree's. `scripts/check-released` builds them, and
//! names their folder in `ZPU_RELEASED`.

use std::{path::PathBuf, process::Command};

use zpu_api::TransactionStatus;
use zpu_consensus::{Address, ChainSpec, Checkpoint, Hash, Params};
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_params, easy_spec, wait_until};

use crate::{
    pools::{payments, pool},
    snapshots,
    support::*,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Version {
    Old,
    New,
}

const RELAYED_BLOCKS: &str = "zpu_block_relay_seconds_count";
const VERSIONS: [Version; 2] = [Version::Old, Version::New];

impl Version {
    fn other(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }

    fn node(self, params: &Params) -> Result<Launch> {
        let launch = Launch::new(params)?;
        if self == Self::New {
            return Ok(launch);
        }
        Ok(launch.program(released("zpu-node")))
    }

    fn cli(self) -> Command {
        match self {
            Self::Old => Command::new(released("zpu-cli")),
            Self::New => command("zpu-cli"),
        }
    }
}

fn released(program: &str) -> PathBuf {
    let folder = std::env::var_os("ZPU_RELEASED").expect("run scripts/check-released");
    PathBuf::from(folder).join(program)
}

/// None of these nodes has banned or dropped a peer.
fn assert_on_good_terms(nodes: &[&Node]) -> Result<()> {
    for node in nodes {
        assert_eq!(node.api().peers()?.banned, []);
        let log = node.log();
        assert!(!log.contains("banned") && !log.contains("disconnect"), "{log}");
    }
    Ok(())
}

fn has(node: &Node, id: &Hash, status: TransactionStatus) -> bool {
    node.api().transaction(id).is_ok_and(|info| info.status == status)
}

/// Pays through one node, has the other mine it, and waits until the first has that block.
fn pay_across(mut cli: Command, payer: &Node, miner: &Node, account: &str) -> Result<()> {
    cli.args(["send", "--node", payer.api().url(), "--dev-account", account, "--amount", "1"]);
    let sent = run(cli.args(["--to", &Address([7; 32]).to_string(), "--yes", "--json"]))?.json();
    let id: Hash = serde_json::from_value(sent["id"].clone())?;
    wait_until("the payment to cross", || has(miner, &id, TransactionStatus::Pending))?;
    wait_until("a block with the payment", || {
        mine_one(miner).is_ok() && has(miner, &id, TransactionStatus::Confirmed)
    })?;
    wait_until("that block to cross", || has(payer, &id, TransactionStatus::Confirmed))
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn old_and_new_nodes_sync_from_each_other_relay_both_ways_and_ban_nobody() -> Result<()> {
    let params = easy_params();
    let mut chain = busy_chain(&params, 20, 3);
    chain.grow(2100);
    for version in VERSIONS {
        let holder = version.node(&params)?.holding(&chain)?.start()?;
        let joiner = version.other().node(&params)?.joining(&holder).start()?;
        joiner.wait_tip(&chain.tip().hash)?;
        joiner.wait_tip(&mine_one(&holder)?)?;
        holder.wait_tip(&mine_one(&joiner)?)?;

        // Each wallet pays through the node of the other version.
        pay_across(version.cli(), &joiner, &holder, "4")?;
        pay_across(version.other().cli(), &holder, &joiner, "5")?;
        assert_on_good_terms(&[&holder, &joiner])?;
        assert_eq!(holder.api().status()?.peers, 1);
        assert_eq!(joiner.api().status()?.peers, 1);
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn an_old_node_syncs_and_relays_beside_one_that_follows_a_steward() -> Result<()> {
    let steward = zpu_genesis::dev_key(9);
    let params = Params::new(ChainSpec { steward: Some(steward.address()), ..easy_spec() })?;
    let chain = busy_chain(&params, 5, 1);
    let pin =
        |sequence| Checkpoint::sign(&steward, &params.genesis().hash, sequence, chain.tip().into());
    let new = Version::New.node(&params)?.holding(&chain)?.start()?;
    new.api().submit_checkpoint(&pin(1))?;
    let old = Version::Old.node(&easy_params())?.joining(&new).start()?;
    old.wait_tip(&chain.tip().hash)?;
    new.api().submit_checkpoint(&pin(2))?;
    old.wait_tip(&mine_one(&new)?)?;
    new.wait_tip(&mine_one(&old)?)?;
    assert_on_good_terms(&[&old, &new])
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn old_and_new_nodes_find_peers_through_each_other() -> Result<()> {
    let params = easy_params();
    for version in VERSIONS {
        let bootnode = version.node(&params)?.args(["--bootstrap"]).start()?;
        // It dials only the bootnode, so a connection with it shows that the other end has found
        // it.
        let hidden = version.node(&params)?.args(["--no-discovery"]).joining(&bootnode).start()?;
        bootnode.wait("its first peer", |status| status.peers == 1)?;

        let seeker = version.other().node(&params)?.joining(&bootnode).start()?;
        seeker.wait("a second peer", |status| status.peers == 2)?;
        let peers = seeker.api().peers()?.peers;
        assert!(
            peers.iter().any(|peer| peer.outbound && peer.peer_id == hidden.peer_id()),
            "{peers:?}"
        );
        assert_on_good_terms(&[&bootnode, &hidden, &seeker])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn a_node_forwards_the_gossip_of_the_other_version() -> Result<()> {
    let params = easy_params();
    for version in VERSIONS {
        let flags = ["--bootstrap", "--no-discovery"];
        let middle = version.node(&params)?.args(flags).start()?;
        let first = version.other().node(&params)?.args(flags).joining(&middle).start()?;
        let last = version.other().node(&params)?.args(flags).joining(&middle).start()?;
        middle.wait("both peers", |status| status.peers == 2)?;
        pay_across(version.cli(), &first, &last, "4")?;

        // Sync would bring the blocks too, but only relay counts them here.
        wait_until("a block to be forwarded by relay", || {
            let has_crossed = mine_one(&first).and_then(|hash| last.wait_tip(&hash)).is_ok();
            has_crossed && metric(&middle, RELAYED_BLOCKS).is_ok_and(|count| count > 0.0)
        })?;
        assert_on_good_terms(&[&first, &middle, &last])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn an_old_worker_and_an_old_rig_mine_for_a_new_node() -> Result<()> {
    let worker = format!("'{}' serve --backend cpu --threads 1", released("zpu-miner").display());
    let coinbase = dev_address(0).to_string();
    let flags = ["--bootstrap", "--mine", "--coinbase", &coinbase, "--exec", &worker];
    let mut node = Launch::new(&quick_params())?.args(flags).start()?;
    node.wait_height(10)?;

    node.restart_with(&["--bootstrap"])?;
    let mut rig = Command::new(released("zpu-cli"));
    rig.args(["mine", "--node", node.api().url(), "--address", &coinbase, "--json"]);
    let mined = run(rig.args(["--backend", "cpu", "--threads", "1", "--max-blocks", "3"]))?.json();
    assert!(mined["accepted"].as_u64() >= Some(3) && mined["rejected"] == 0, "{mined}");
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn the_keys_mempool_and_export_that_old_programs_write_open_whole() -> Result<()> {
    let mut chain = ChainBuilder::new(&quick_params());
    grow_busy(&mut chain, 12, 2, 1);
    let mut old = Version::Old.node(chain.params())?.holding(&chain)?.start()?;
    old.api().submit_transaction(&chain.payment(5, Address([5; 32]), 1))?;
    old.stop()?;
    let folder = old.launch().folder();
    run(old.launch().command().arg("export").arg(folder.join("chain.bin")))?.ok();

    let new = Launch::in_folder(chain.params(), folder)?.start()?;
    let status = new.api().status()?;
    assert_eq!(status.best_hash, chain.tip().hash);
    assert_eq!(status.mempool, 1);
    assert_eq!(status.peer_id, old.peer_id());
    let fresh = Launch::new(chain.params())?;
    run(fresh.command().arg("import").arg(folder.join("chain.bin")))?.ok();
    assert_eq!(audit(&fresh)?, audit(new.launch())?);

    for key in [&["plain", "--unencrypted"][..], &["sealed"]] {
        let address = |mut cli: Command, words: &[&str]| {
            cli.arg("key").args(words).arg("--json").env("ZPU_PASSPHRASE", "cafe\u{301} au lait");
            anyhow::Ok(run(cli.current_dir(folder))?.json()["address"].take())
        };
        let made = address(Command::new(released("zpu-cli")), &[&["new"], key].concat())?;
        assert!(made.is_string());
        assert_eq!(address(command("zpu-cli"), &["show", key[0], "--check"])?, made);
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn a_node_that_joins_gets_every_waiting_payment_of_the_other_version() -> Result<()> {
    let params = easy_params();
    let waiting = payments(&zpu_genesis::dev_key(0), 3600);
    for version in VERSIONS {
        let holder = version.node(&params)?.args(["--bootstrap"]).start()?;
        pool(&holder, &waiting)?;
        // The second gets the same payments again, on a network where nothing else is said.
        for _ in 0..2 {
            let joiner = version.other().node(&params)?.joining(&holder).start()?;
            joiner.wait("every payment", |status| status.mempool == 3600)?;
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn a_node_joins_from_the_snapshot_of_the_other_version_and_verifies_it() -> Result<()> {
    let chain = snapshots::chain();
    for version in VERSIONS {
        let archive = version.node(chain.params())?.holding(&chain)?.start()?;
        let launch = version.other().node(chain.params())?.args([snapshots::SNAPSHOT]);
        let joiner = launch.joining(&archive).start()?;
        joiner.wait_tip(&chain.tip().hash)?;
        joiner.wait_log("every block from genesis is verified")?;
        assert_on_good_terms(&[&archive, &joiner])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn an_old_node_syncs_beside_pruned_peers() -> Result<()> {
    let chain = snapshots::chain();
    let pruned = snapshots::pruned(&chain)?;
    let other = snapshots::pruned(&chain)?;
    let old = Version::Old.node(chain.params())?.joining(&pruned).joining(&other).start()?;
    old.wait_log("every peer is pruned")?;
    let _archive = Launch::new(chain.params())?.holding(&chain)?.joining(&old).start()?;
    old.wait_tip(&chain.tip().hash)?;
    assert!(!old.log().contains("banned"));
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn the_shipped_scenario_of_two_releases_ends_at_one_tip() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let scenario = folder.path().join("releases.toml");
    std::fs::write(&scenario, include_str!("../../scenarios/releases.toml"))?;
    std::os::unix::fs::symlink(released("zpu-node"), folder.path().join("zpu-node-0.2.0"))?;
    let mut devnet = command("zpu-devnet");
    devnet.args(["--json", "run"]).arg(scenario).arg("--out").arg(folder.path());
    let summary = run(&mut devnet)?.json();
    assert_eq!(summary["equal"], true);
    assert!(summary["payments"].as_u64() >= Some(100), "{summary}");
    for miner in [0, 1] {
        assert!(summary["miners"][miner]["found"].as_u64() > Some(0), "{summary}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn an_old_node_syncs_up_to_the_first_upgrade_and_is_not_banned() -> Result<()> {
    let upgrades = vec![zpu_consensus::Upgrade { height: 10, ..Default::default() }];
    let params = Params::new(zpu_consensus::ChainSpec { upgrades, ..zpu_testnet::easy_spec() })?;
    let new = node_with(&busy_chain(&params, 20, 1))?;
    let old = Version::Old.node(&easy_params())?.joining(&new).start()?;
    old.wait_log("An upgrade may be due")?;
    assert_eq!(old.wait_height(9)?.height, 9);
    let why = new.api().peers()?.peers.remove(0).rules_conflict;
    assert_eq!(why.as_deref(), Some("it lacks the upgrade at height 10"));
    assert_on_good_terms(&[&new, &old])
}
