//! A release's programs beside this tree's. `scripts/check-released` builds them, and names their
//! folder in `ZPU_RELEASED`.

use std::{path::PathBuf, process::Command};

use zpu_api::TransactionStatus;
use zpu_consensus::{Address, Hash, Params};
use zpu_testnet::{ChainBuilder, Launch, Node, command, easy_params, wait_until};

use crate::{
    folders::restart_often,
    pools::{payments, pool},
    snapshots,
    support::*,
};

fn released(program: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("ZPU_RELEASED").expect("run scripts/check-released"))
        .join(program)
}

fn old_node(params: &Params) -> Result<Launch> {
    // The wrapper is given the new program as its first word, and drops it.
    let wrapper = ["sh", "-c", r#"shift; exec "$0" "$@""#].map(PathBuf::from);
    Ok(Launch::new(params)?.through(wrapper.into_iter().chain([released("zpu-node")])))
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
    for old_has_the_chain in [true, false] {
        let (old, new) = (old_node(&params)?, Launch::new(&params)?);
        let (holder, joiner) = if old_has_the_chain { (old, new) } else { (new, old) };
        let holder = holder.holding(&chain)?.start()?;
        let joiner = joiner.joining(&holder).start()?;
        joiner.wait_tip(&chain.tip().hash)?;
        let (old, new) = if old_has_the_chain { (&holder, &joiner) } else { (&joiner, &holder) };

        // Each wallet pays through the node of the other version.
        new.wait_tip(&mine_one(old)?)?;
        old.wait_tip(&mine_one(new)?)?;
        pay_across(Command::new(released("zpu-cli")), new, old, "4")?;
        pay_across(command("zpu-cli"), old, new, "5")?;
        for node in [old, new] {
            assert!(!node.log().contains("banned"), "{}", node.log());
            assert_eq!(node.api().status()?.peers, 1);
        }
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
fn the_keys_pool_and_export_that_old_programs_write_open_whole() -> Result<()> {
    let mut chain = ChainBuilder::new(&quick_params());
    grow_busy(&mut chain, 12, 2, 1);
    let mut old = old_node(chain.params())?.holding(&chain)?.start()?;
    old.api().submit_transaction(&chain.payment(5, Address([5; 32]), 1))?;
    old.stop()?;
    let (folder, tip) = (old.launch().folder(), chain.tip().hash);
    run(old.launch().command().arg("export").arg(folder.join("chain.bin")))?.ok();

    let new = Launch::in_folder(chain.params(), folder)?.start()?;
    let status = new.api().status()?;
    assert_eq!((status.best_hash, status.mempool, &*status.peer_id), (tip, 1, old.peer_id()));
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
fn an_old_miner_that_joins_gets_every_waiting_payment() -> Result<()> {
    let holder = Launch::new(&easy_params())?.args(["--bootstrap"]).start()?;
    pool(&holder, &payments(&zpu_genesis::dev_key(0), 3600))?;
    // The second gets the same payments again, on a network where nothing else is said.
    for _ in 0..2 {
        let (old, began) =
            (old_node(&easy_params())?.joining(&holder).start()?, std::time::Instant::now());
        old.wait("every payment", |status| status.mempool == 3600)?;
        println!("it had them after {:.1?}", began.elapsed());
    }
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn the_many_tables_of_an_old_node_are_read_with_few_files_and_then_merged() -> Result<()> {
    let old = old_node(&easy_params())?;
    assert!(restart_often(old.clone(), 120)? > 256);
    Launch::in_folder(old.params(), old.folder())?.start()?.stop()?;
    let left = files(&database(&old))?;
    assert!(left.len() < 80, "{:?}", left.keys());
    // The old program still opens what the new one has written.
    assert_eq!(old.start()?.api().status()?.height, 120);
    Ok(())
}

#[test]
#[ignore = "needs the programs that scripts/check-released builds"]
fn an_old_node_refuses_a_pruned_folder_and_syncs_beside_pruned_peers() -> Result<()> {
    let chain = snapshots::chain();
    let (mut pruned, other) = (snapshots::pruned(&chain)?, snapshots::pruned(&chain)?);
    let old = old_node(chain.params())?.joining(&pruned).joining(&other).start()?;
    old.wait_log("withholds")?;
    let _archive = Launch::new(chain.params())?.holding(&chain)?.joining(&old).start()?;
    old.wait_tip(&chain.tip().hash)?;
    assert!(!old.log().contains("banned"));

    pruned.stop()?;
    let (launch, before) = (pruned.launch(), files(&database(pruned.launch()))?);
    let mut program = Command::new(released("zpu-node"));
    program.arg("--chain").arg(launch.spec_file()).arg("--data-dir").arg(launch.folder());
    run(program.args(["--listen=127.0.0.1:0", "--api=127.0.0.1:0"]))?
        .fails(1, &["format 2", "Upgrade"]);
    assert_eq!(files(&database(launch))?, before);
    Ok(())
}
