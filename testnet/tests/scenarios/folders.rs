//! The data folder in use: exports, resets, restores, and hundreds of restarts.

use std::{fs, os::unix::fs::symlink, process::Command};

use zpu_testnet::{ChainBuilder, Launch, binary, easy_params, wait_until};

use crate::support::*;

#[test]
fn a_shorter_export_replaces_a_longer_only_when_asked_to() -> Result<()> {
    let holding = |blocks| {
        Launch::new(&easy_params())?.holding(ChainBuilder::new(&easy_params()).grow(blocks))
    };
    let long = holding(5)?;
    let short = holding(0)?;
    let file = long.folder().join("backup.bin");
    let export = |launch: &Launch, flags: &[&str]| {
        run(launch.command().arg("export").arg(&file).args(flags))
    };
    for launch in [&short, &long, &long] {
        export(launch, &[])?.ok();
    }
    let before = fs::read(&file)?;
    export(&short, &[])?.fails(1, &["has 5 blocks", "--force"]);
    assert_eq!(fs::read(&file)?, before);
    export(&short, &["--force"])?.ok();
    assert!(fs::read(&file)?.len() < before.len());
    Ok(())
}

#[test]
fn the_database_may_be_a_link_to_a_used_disk_and_a_reset_empties_only_it() -> Result<()> {
    let disk = tempfile::tempdir()?;
    let launch = Launch::new(&easy_params())?;
    fs::create_dir(disk.path().join("lost+found"))?;
    fs::write(disk.path().join("notes.log"), "mine")?;
    let foreign = files(disk.path())?;
    fs::create_dir(launch.chain_folder())?;
    symlink(disk.path(), database(&launch))?;
    let launch = launch.holding(&busy_chain(&easy_params(), 3, 1))?;
    run(launch.command().args(["db", "check"]))?.ok();

    run(launch.command().args(["db", "reset"]))?.ok();
    assert!(database(&launch).is_symlink() && files(disk.path())? == foreign);
    assert_eq!(launch.clone().start()?.api().status()?.height, 0);
    assert!(disk.path().join("CURRENT").exists());
    drop(disk);
    refused(&launch, &[])?.fails(1, &["Is that disk mounted?"]);
    Ok(())
}

#[test]
fn the_guide_to_restoring_a_backup_works_as_written() -> Result<()> {
    let mut chain = busy_chain(&easy_params(), 3, 1);
    let peer = node_with(&chain)?;
    let mut node = Launch::new(chain.params())?.joining(&peer).start()?;
    node.wait_tip(&chain.tip().hash)?;
    let backup = tempfile::tempdir()?;
    run(node.launch().command().args(["db", "backup"]).arg(backup.path()))?.ok();
    wait_until("the peer to be saved", || node.launch().chain_folder().join("peers.txt").exists())?;
    node.stop()?;
    submit(&peer, &chain.grow(2).blocks()[3..])?;

    let guide =
        include_str!("../../../docs/service.md").split("To restore a backup").nth(1).unwrap();
    let steps = guide.split("```").nth(1).unwrap().trim_start_matches("sh");
    let steps =
        steps.replace("$COPY", "$1").replace("/var/lib/zpu", "$2").replace("testnet", "easy");
    let tools = r#"systemctl() { :; }; zpu() { "$0" --chain "$spec" --data-dir "$data" "$@"; }; data=$2 spec=$3"#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", &format!("{tools}\n{steps}")]).arg(binary("zpu-node")).arg(backup.path());
    run(shell.arg(node.launch().folder()).arg(node.launch().spec_file()))?.ok();
    assert_eq!(inspect(node.launch(), |view| Ok(view.tip().height()))?, 3);
    assert_mentions(
        &fs::read_to_string(node.launch().chain_folder().join("peers.txt"))?,
        &[peer.peer_id()],
    );
    node.restart_with(&[])?;
    node.wait_tip(&chain.tip().hash).map(drop)
}

/// Restarts a node with one block between, and then reads its database with few files open.
pub(crate) fn restart_often(writer: Launch, restarts: usize) -> Result<usize> {
    let chain = busy_chain(&easy_params(), restarts as u64, 1);
    for block in chain.blocks().chunks(1) {
        let mut node = writer.clone().start()?;
        submit(&node, block)?;
        node.stop()?;
    }
    let reader = writer.through(after("ulimit -n 256"));
    for words in [&["db", "check"][..], &["export", "chain.bin"], &["db", "backup", "copy"]] {
        let ran = run(reader.command().args(words).current_dir(reader.folder()))?;
        assert_mentions(ran.ok(), &[&chain.tip().hash.to_string()]);
    }
    Ok(files(&database(&reader))?
        .keys()
        .filter(|name| name.extension() == Some("sst".as_ref()))
        .count())
}

#[test]
fn tables_stay_few_over_100_restarts() -> Result<()> {
    let tables = restart_often(Launch::new(&easy_params())?, 100)?;
    assert!(tables < 80, "{tables} tables");
    Ok(())
}

#[test]
#[ignore = "takes a minute"]
fn long_tables_stay_few_over_350_restarts() -> Result<()> {
    let tables = restart_often(Launch::new(&easy_params())?, 350)?;
    println!("{tables} tables");
    assert!(tables < 80);
    Ok(())
}
