//! The commands of `zpu-node` that do one thing and exit.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use serde_json::Value;
use zpu_consensus::{Address, amount::UNITS_PER_ZPU};
use zpu_storage::Store;
use zpu_testnet::{ChainBuilder, Launch, command, easy_params};

use crate::support::*;

#[track_caller]
fn assert_tip(result: &Value, chain: &ChainBuilder) {
    assert_eq!(result["height"], chain.tip().height());
    assert_eq!(result["best_hash"], chain.tip().hash.to_string());
    assert_eq!(result["state_root"], chain.tip().header.state_root.to_string());
    assert!(result["elapsed_s"].is_number());
}

#[test]
fn a_chain_file_imports_twice_and_exports_to_the_same_bytes() -> Result<()> {
    let chain = busy_chain(&quick_params(), 30, 3);
    let launch = Launch::new(chain.params())?;
    let input = launch.folder().join("in.bin");
    let output = launch.folder().join("out put.bin");
    chain.write_chain_file(&input)?;
    for _ in 0..2 {
        assert_tip(&run(launch.command().args(["import", "--json"]).arg(&input))?.json(), &chain);
        assert_tip(&run(launch.command().args(["--json", "export"]).arg(&output))?.json(), &chain);
        assert_eq!(fs::read(&output)?, fs::read(&input)?);
    }
    let spec = fs::read(launch.spec_file())?;
    run(launch.command().arg("export").arg(launch.spec_file()))?.fails(1, &["exists"]);
    assert_eq!(fs::read(launch.spec_file())?, spec);
    Ok(())
}

#[test]
fn export_replaces_only_an_export_that_it_extends() -> Result<()> {
    let mut good = busy_chain(&easy_params(), 3, 1);
    let mut rewritten = good.clone();
    let launch = Launch::new(good.params())?.holding(&good)?;
    let file = launch.folder().join("chain.bin");
    let export = |flags: &[&str]| run(launch.command().arg("export").arg(&file).args(flags));
    export(&[])?.ok();
    grow_busy(&mut good, 2, 1, 1);
    launch.clone().holding(&good)?;
    export(&[])?.ok();
    let last_good = fs::read(&file)?;

    launch.clone().holding(rewritten.grow(5))?;
    export(&[])?.fails(1, &["blocks 4 to 5", "--force"]);
    assert_eq!(fs::read(&file)?, last_good);
    export(&["--force"])?.ok();

    // What follows the damage is unknown, and may be more than the node has.
    let whole = fs::read(&file)?;
    fs::write(&file, &whole[..whole.len() - 1])?;
    export(&[])?.fails(1, &["after block 7", "--force"]);
    export(&["--force"])?.ok();
    assert_eq!(fs::read(&file)?, whole);
    run(launch.command().args(["export", "--force"]).arg(launch.chain_folder()))?
        .fails(1, &["not a file"]);
    Ok(())
}

#[test]
fn generate_replaces_only_what_it_has_written() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let generate = |blocks| {
        let mut command = zpu_testnet::command("zpu-devnet");
        run(command.args(["generate", "--blocks", blocks, "--out"]).arg(folder.path()))
    };
    generate("2")?.ok();
    generate("1")?.ok();
    busy_chain(&easy_params(), 2, 1).write_chain_file(&folder.path().join("chain.bin"))?;
    let before = files(folder.path())?;
    generate("1")?.fails(1, &["chain.bin exists"]);
    assert_eq!(files(folder.path())?, before);
    fs::write(folder.path().join("spec.toml"), zpu_genesis::to_toml(&easy_params()))?;
    generate("1")?.fails(1, &["spec.toml exists"]);
    Ok(())
}

#[test]
fn a_reader_is_a_secondary_instance_exactly_while_a_node_writes() -> Result<()> {
    let mut node = node_with(&busy_chain(&easy_params(), 3, 1))?;
    let launch = node.launch().clone();
    // RocksDB says in its own log how it was opened.
    let is_secondary = || {
        let scratch = tempfile::tempdir()?;
        let view = Store::read_only(&database(&launch), scratch.path(), launch.params())?;
        assert_eq!(view.tip().height(), 3);
        drop(view);
        let logs = files(scratch.path())?;
        anyhow::Ok(logs.values().any(|log| String::from_utf8_lossy(log).contains("secondary mode")))
    };
    assert!(is_secondary()?);
    node.kill()?;
    assert!(!is_secondary()?);
    Ok(())
}

#[test]
fn a_user_who_may_not_write_in_the_database_reads_it_beside_the_node() -> Result<()> {
    let mut chain = busy_chain(&easy_params(), 3, 1);
    let node = node_with(&chain)?;
    submit(&node, &chain.grow(2).blocks()[3..])?;
    let mut reader = node.launch().clone();
    if rustix::process::geteuid().is_root() {
        reader = reader.through(["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]);
    }
    let backup = Launch::new(chain.params())?;
    let set_mode = |mode| fs::set_permissions(database(&reader), Permissions::from_mode(mode));
    set_mode(0o555)?;
    let export =
        run(reader.command().args(["--json", "export"]).arg(backup.folder().join("chain.bin")));
    let copy = run(reader.command().args(["--json", "db", "backup"]).arg(backup.folder()));
    let check = run(reader.command().args(["db", "check"]));
    set_mode(0o755)?;
    assert_tip(&export?.json(), &chain);
    assert_tip(&copy?.json(), &chain);
    assert_eq!(audit(&backup)?, replayed(&chain)?);
    check?.fails(1, &["as the node's user"]);
    Ok(())
}

#[test]
fn import_keeps_the_blocks_before_a_bad_one() -> Result<()> {
    let good = busy_chain(&easy_params(), 6, 2);
    type Spoil = fn(&mut ChainBuilder);
    let spoilers: [(&str, Spoil); 4] = [
        ("bad_state_root", |it| _ = it.push_wrong(vec![], |header| header.state_root.0[0] ^= 1)),
        ("insufficient_balance", |it| {
            it.push_wrong(vec![it.payment(0, Address([1; 32]), u64::MAX)], |_| ());
        }),
        ("bad_signature", |it| {
            let mut forged = it.payment(0, Address([1; 32]), 1);
            forged.amount += 1;
            it.push(vec![forged]);
        }),
        ("too_early", |it| _ = it.push_at(1 << 47, vec![])),
    ];
    for (code, spoil) in spoilers {
        let mut chain = good.clone();
        let launch = Launch::new(good.params())?;
        spoil(&mut chain);
        let file = launch.folder().join("chain.bin");
        chain.grow(3).write_chain_file(&file)?;
        let ran = run(launch.command().args(["import", "--json"]).arg(file))?;
        ran.fails(1, &["block 7 ", code]);
        assert_tip(&serde_json::from_str(&ran.stdout)?, &good);
        assert_eq!(inspect(&launch, |view| Ok(*view.tip()))?, *good.tip());
    }
    Ok(())
}

#[test]
fn import_names_what_is_wrong_with_a_file() -> Result<()> {
    let chain = busy_chain(&easy_params(), 3, 1);
    let launch = Launch::new(chain.params())?;
    let file = launch.folder().join("chain.bin");
    let import = |launch: &Launch| run(launch.command().arg("import").arg(&file));
    import(&launch)?.fails(1, &["chain.bin", "No such file"]);
    fs::write(&file, "")?;
    import(&launch)?.fails(1, &["not a chain file"]);

    chain.write_chain_file(&file)?;
    let hashes = [chain.params(), &quick_params()].map(|it| it.genesis().hash.to_string());
    import(&Launch::new(&quick_params())?)?.fails(1, &[&hashes[0], &hashes[1]]);
    let bytes = fs::read(&file)?;
    fs::write(&file, &bytes[..bytes.len() - 1])?;
    import(&launch)?.fails(1, &["block 3 ", "malformed"]);
    Ok(())
}

#[test]
fn resync_reaches_the_tip_by_address_or_by_api_and_leaves_nothing() -> Result<()> {
    let chain = busy_chain(&easy_params(), 100, 2);
    let mut node = node_with(&chain)?;
    let other = Launch::new(chain.params())?;
    let temporary = tempfile::tempdir()?;
    let other = other.env("TMPDIR", temporary.path());
    for source in [["--bootnodes", node.address()], ["--from", node.api().url()]] {
        let result = run(other.command().args(["resync", "--json"]).args(source))?.json();
        assert_eq!(result["equal"], true);
        assert_tip(&result, &chain);
    }
    assert!(!other.chain_folder().exists());
    assert_eq!(fs::read_dir(temporary.path())?.count(), 0);

    run(other.command().arg("resync"))?.fails(2, &["--bootnodes", "--from"]);
    let url = node.api().url().to_owned();
    let genesis = chain.params().genesis().hash.to_string();
    run(command("zpu-node").args(["resync", "--from", &url]))?.fails(1, &[&genesis, "--chain"]);
    node.stop()?;
    run(other.command().args(["resync", "--from", &url]))?.fails(1, &[&url]);
    Ok(())
}

#[test]
fn resync_from_nodes_on_different_branches_reaches_the_tip_of_one() -> Result<()> {
    let mut nodes = Vec::new();
    let mut tips = Vec::new();
    for (miner, length) in [(1, 5), (2, 6), (3, 7), (4, 7)] {
        let mut chain = ChainBuilder::new(&easy_params());
        chain.set_miner(Address([miner; 32])).grow(length);
        nodes.push(node_with(&chain)?);
        tips.push(Value::from(chain.tip().hash.to_string()));
    }
    let launch = Launch::new(&easy_params())?;
    // The goal comes from the node that answers first, which differs from run to run.
    for _ in 0..nodes.len() {
        nodes.rotate_left(1);
        let bootnodes = nodes.iter().map(|node| format!("--bootnodes={}", node.address()));
        let result = run(launch.command().args(["resync", "--json"]).args(bootnodes))?.json();
        assert_eq!(result["equal"], true);
        assert!(tips.contains(&result["best_hash"]), "{result}");
    }
    Ok(())
}

#[test]
fn resync_check_backup_and_export_work_while_the_node_mines() -> Result<()> {
    let node = Launch::new(&quick_params())?.args(["--bootstrap"]).mining(0).start()?;
    let launch = node.launch();
    let backup = Launch::new(&quick_params())?;
    let file = backup.folder().join("chain.bin").display().to_string();
    let folder = backup.folder().display().to_string();
    let mut last = Value::Null;
    for args in [
        &["resync", "--from", node.api().url()][..],
        &["db", "check"],
        &["export", &file],
        &["db", "backup", &folder],
    ] {
        let began_at = node.wait_height(20)?.height;
        last = run(launch.command().arg("--json").args(args))?.json();
        let height = last["height"].as_u64().unwrap();
        // A peer's view of the tip may lag a little.
        assert!(height >= began_at || args[0] == "resync" && height > 0, "{args:?}: {last}");
        node.wait_height(height)?;
        assert_eq!(last["best_hash"], node.api().block(height)?.summary.hash.to_string());
    }
    run(launch.command().args(["db", "backup", &folder]))?.fails(1, &["exists"]);
    run(launch.command().args(["import", &file]))?.fails(1, &["another zpu-node"]);
    run(launch.command().args(["db", "reset"]))?.fails(1, &["another zpu-node"]);

    let checked = run(backup.command().args(["db", "check", "--json"]))?.json();
    assert_eq!(checked["best_hash"], last["best_hash"]);
    backup.joining(&node).start()?.wait_height(last["height"].as_u64().unwrap() + 5)?;
    Ok(())
}

#[test]
fn db_check_finds_a_block_that_was_stored_unverified() -> Result<()> {
    let mut chain = busy_chain(&easy_params(), 3, 1);
    let launch = Launch::new(chain.params())?.holding(&chain)?;
    assert_tip(&run(launch.command().args(["db", "check", "--json"]))?.json(), &chain);

    let mut forged = chain.payment(0, Address([1; 32]), 1);
    forged.amount += 1;
    let block = chain.push(vec![forged]).clone();
    plant(&launch, &block)?;
    run(launch.command().args(["db", "check"]))?.fails(1, &["block 4 ", "bad_signature"]);
    Ok(())
}

#[test]
fn db_reset_deletes_the_blocks_and_keeps_the_identity() -> Result<()> {
    let mut node = node_with(&busy_chain(&easy_params(), 3, 1))?;
    let before = node.api().status()?;
    node.stop()?;
    run(node.launch().command().args(["db", "reset"]))?.ok();
    run(node.launch().command().args(["db", "check"]))?.fails(1, &["no database", "--data-dir"]);
    node.restart()?;
    let after = node.api().status()?;
    assert_eq!((before.height, after.height, after.peer_id), (3, 0, before.peer_id));

    let unused = Launch::new(&easy_params())?;
    assert_mentions(run(unused.command().args(["db", "reset"]))?.ok(), &["nothing to delete"]);
    Ok(())
}

#[test]
fn a_new_genesis_starts_a_network_that_its_spec_alone_joins() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("friends.toml");
    let new = |more: &[&str]| {
        let mut new = command("zpu-node");
        run(new.args(["genesis", "new", "--json", "--out"]).arg(&file).args(more))
    };
    let allocation = format!("{}=2.5", dev_address(3));
    new(&["--name", "Friends"])?.fails(2, &["`name`"]);
    new(&["--name", "x", "--allocate", &allocation.replace('.', ",")])?.fails(2, &["comma"]);
    new(&["--name", "x", "--allocate", &allocation, "--allocate", &allocation])?
        .fails(2, &["once"]);
    let made =
        new(&["--name", "friends", "--attempts-per-s", "3", "--allocate", &allocation])?.json();
    new(&["--name", "other"])?.fails(1, &["friends.toml", "exists"]);

    let shown = run(command("zpu-node").args(["genesis", "show", "--json", "--chain"]).arg(&file))?;
    assert_eq!(shown.json()["genesis_hash"], made["genesis_hash"]);
    let params = zpu_genesis::from_toml(&fs::read(&file)?)?;
    assert_eq!(params.base_difficulty, 30);
    let founder = Launch::new(&params)?.args(["--bootstrap"]).mining(0).start()?;
    assert_mentions(&founder.log(), &[&format!("--bootnodes {}", founder.address())]);

    let bootnodes = vec![founder.address().into()];
    let spec = zpu_consensus::ChainSpec { bootnodes, ..(*params).clone() };
    let friend = Launch::new(&zpu_consensus::Params::new(spec)?)?.start()?;
    assert_eq!(made["genesis_hash"], friend.wait_height(1)?.genesis_hash.to_string());
    assert_eq!(friend.api().account(&dev_address(3))?.balance, UNITS_PER_ZPU * 5 / 2);
    Ok(())
}
