//! Ctrl-C and SIGTERM in every phase. A node that needs more than its 4 s of grace ends itself.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Stdio,
    time::Instant,
};

use rustix::process::{Pid, kill_process};
use zpu_api::Client;
use zpu_testnet::{Launch, Node, PATIENCE, Signal, command, easy_params, wait_for, wait_until};

use crate::support::*;

const FORCED: &str = "stopped before finishing";

/// On a machine too busy for a clean stop within the grace, the node says that it cut one short.
fn stops(node: &mut Node, signal: Signal, phase: &str) -> Result<()> {
    let start = Instant::now();
    node.signal(signal)?;
    let ending = node.wait_exit()?;
    println!("{phase}: {ending} after {:.2?}", start.elapsed());
    assert!(ending.success() || node.log().contains(FORCED), "{ending}. {}", node.log_ending());
    assert!(!(ending.success() && node.launch().chain_folder().join("node.json").exists()));
    audit(node.launch()).map(drop)
}

#[test]
fn a_signal_stops_a_node_that_waits_or_mines() -> Result<()> {
    stops(&mut Launch::new(&easy_params())?.start()?, Signal::INT, "waiting")?;
    let mut miner = Launch::new(&quick_params())?.args(["--bootstrap"]).mining(0).start()?;
    miner.wait_height(5)?;
    stops(&mut miner, Signal::TERM, "mining")
}

#[test]
fn a_signal_stops_a_sync_and_a_reorganisation_which_then_resume() -> Result<()> {
    let old = busy_chain(&easy_params(), 3000, 4);
    let mut source = node_with(&old)?;
    let launch = Launch::new(old.params())?.joining(&source).args(["--commit-memory", "1"]);
    let mut node = launch.start()?;
    node.wait_height(1)?;
    stops(&mut node, Signal::INT, "syncing")?;
    node.restart()?;
    node.wait_tip(&old.tip().hash)?;

    let mut new = zpu_testnet::ChainBuilder::new(old.params());
    source.stop()?;
    source.launch().clone().holding(new.grow(3001))?;
    source.restart()?;
    let begun = || inspect(node.launch(), |view| Ok(view.tip() != old.tip())).unwrap_or(false);
    wait_until("the reorganisation", begun)?;
    stops(&mut node, Signal::TERM, "reorganising")?;
    node.restart()?;
    node.wait_tip(&new.tip().hash)?;
    assert_eq!(audit(node.launch())?, replayed(&new)?);
    Ok(())
}

#[test]
fn a_closed_terminal_is_a_clean_stop_unless_sighup_was_ignored() -> Result<()> {
    let launch = Launch::new(&easy_params())?.args(["--bootstrap"]);
    // Whatever the test itself inherited.
    let mut node = launch.through(["env", "--default-signal=HUP"]).start()?;
    let payment = zpu_testnet::ChainBuilder::new(&easy_params()).payment(0, dev_address(1), 1);
    node.api().submit_transaction(&payment)?;
    stops(&mut node, Signal::HUP, "hung up")?;

    let mut node = node.launch().clone().through(after("trap '' HUP")).start()?;
    assert_eq!(node.api().status()?.mempool, 1);
    node.signal(Signal::HUP)?;
    node.wait_tip(&mine_one(&node)?)?;
    assert!(node.stop()?.success());
    assert_eq!(node.log().matches("stopping;").count(), 2);
    Ok(())
}

#[test]
fn a_log_that_nobody_reads_stalls_neither_the_node_nor_its_exit() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let mut node = launch.command();
    node.args([
        "--json",
        "--exit-with-stdin",
        "--listen=127.0.0.1:0",
        "--api=127.0.0.1:0",
        "--bootstrap",
    ]);
    // Every block that it finds is a line.
    node.args([
        "--mine",
        "--backend=cpu",
        "--threads=1",
        "--log-level=zpu=trace,libp2p=trace",
        "--coinbase",
    ]);
    node.arg(dev_address(0).to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = node.stderr(Stdio::piped()).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line)?;
    let api = Client::new(
        serde_json::from_str::<serde_json::Value>(&line)?["api"].as_str().unwrap(),
        None,
    );
    let is_blocked = || api.status().unwrap().warnings.iter().any(|warning| warning.code == "log");
    wait_until("the log to block", is_blocked)?;
    let height = api.status()?.height;
    wait_until("more blocks", || api.block(height + 5).is_ok())?;

    kill_process(Pid::from_child(&child), Signal::TERM)?;
    assert!(wait_for("the node to end", PATIENCE, || Ok(child.try_wait()?))?.code().is_some());
    audit(&launch).map(drop)
}

/// Runs an import that is stuck reading from a pipe, and sends it `signals`.
fn interrupt_import(signals: usize) -> Result<f64> {
    let launch = Launch::new(&easy_params())?;
    let mut import = launch.command();
    import.args(["import", "/dev/stdin"]).stdin(Stdio::piped());
    let mut child = import.stderr(fs::File::create(launch.log_file())?).spawn()?;
    let mut pipe = child.stdin.take().unwrap();
    zpu_storage::chain_file::write_start(&mut pipe, &launch.params().genesis().hash)?;
    pipe.flush()?;
    wait_until("the import to begin", || database(&launch).join("ZPU").exists())?;

    let start = Instant::now();
    let log = || fs::read_to_string(launch.log_file()).unwrap();
    for _ in 0..signals {
        kill_process(Pid::from_child(&child), Signal::INT)?;
        wait_until("the signal to be noticed", || log().contains("a second signal"))?;
    }
    let ending = wait_for("the import to end", PATIENCE, || Ok(child.try_wait()?))?;
    assert_eq!(ending.code(), Some(1));
    assert_mentions(
        &log(),
        &[if signals == 1 { "out of time" } else { "signalled again" }, FORCED],
    );
    audit(&launch)?;
    Ok(start.elapsed().as_secs_f64())
}

#[test]
fn stuck_work_ends_after_the_grace_or_at_a_second_signal() -> Result<()> {
    println!("one signal: {:.2} s; two: {:.2} s", interrupt_import(1)?, interrupt_import(2)?);
    Ok(())
}

#[test]
fn dev_mode_mines_and_removes_its_data_when_stopped() -> Result<()> {
    let temporary = tempfile::tempdir()?;
    let mut dev = command("zpu-node");
    dev.args(["--dev", "--json", "--exit-with-stdin", "--backend=cpu", "--threads=1"]);
    dev.args(["--listen=127.0.0.1:0", "--api=127.0.0.1:0"]).env("TMPDIR", temporary.path());
    let mut child =
        dev.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut line)?;
    let started: serde_json::Value = serde_json::from_str(&line)?;
    let api = Client::new(started["api"].as_str().unwrap(), None);
    wait_until("a block", || api.block(1).is_ok())?;
    assert_eq!(api.block(1)?.summary.miner, dev_address(0));
    assert_eq!(fs::read_dir(temporary.path())?.count(), 1);

    kill_process(Pid::from_child(&child), Signal::INT)?;
    assert!(wait_for("the node to end", PATIENCE, || Ok(child.try_wait()?))?.success());
    assert_eq!(fs::read_dir(temporary.path())?.count(), 0);
    Ok(())
}
