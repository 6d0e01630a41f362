//! `zpu-devnet`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use zpu_api::Client;
use zpu_testnet::{Launch, PATIENCE, Signal, binary, command, wait_for, wait_until};

use crate::support::*;

/// `zpu-devnet up`, with its temporary files in a folder of their own.
struct Up {
    child: Child,
    apis: Vec<Client>,
    pids: Vec<u64>,
    temporary: TempDir,
}

impl Up {
    fn start(args: &[&str]) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        // Under `nohup` it would rightly ignore a hang-up.
        let mut up = Command::new("env");
        up.arg("--default-signal=HUP").arg(binary("zpu-devnet")).stdin(Stdio::null());
        up.args(["up", "--json", "--backend", "cpu", "--threads", "1"]).args(args);
        up.env("TMPDIR", temporary.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut up = Self { child: up.spawn()?, apis: Vec::new(), pids: Vec::new(), temporary };
        let mut line = String::new();
        BufReader::new(up.child.stdout.take().unwrap()).read_line(&mut line)?;
        let started: Value = serde_json::from_str(&line)?;
        let apis: Vec<String> = serde_json::from_value(started["apis"].clone())?;
        up.apis = apis.iter().map(|url| Client::new(url, None)).collect();
        up.pids = serde_json::from_value(started["pids"].clone())?;
        Ok(up)
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Whether the process exists, other than as an orphan that nobody has reaped.
fn runs(pid: u64) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn converges(profile: &str, blocks: u64) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut up = command("zpu-devnet");
    up.args(["up", "--nodes", "4", "--miners", "2", "--backend", "cpu", "--profile", profile]);
    up.args(["--json", "--blocks", &blocks.to_string(), "--dir"]).arg(folder.path());
    let result = run(&mut up)?.json();
    println!("{result}");
    assert_eq!((&result["equal"], &result["nodes"]), (&true.into(), &4.into()));
    assert!(result["height"].as_u64().unwrap() >= blocks);
    assert_eq!(result["resync"]["best_hash"], result["best_hash"]);

    for index in 0..4 {
        let folder = folder.path().join(format!("node{index}"));
        let params = zpu_genesis::from_toml(&fs::read(folder.join("spec.toml"))?)?;
        assert_eq!(params.pow_profile.name(), profile);
        let tip = inspect(&Launch::in_folder(&params, &folder)?, |view| Ok(view.tip().hash))?;
        assert_eq!(result["best_hash"], tip.to_string());
    }
    Ok(())
}

#[test]
fn up_ends_with_equal_tips_on_the_production_profile() -> Result<()> {
    converges("v01", 8)
}

#[test]
#[ignore = "takes minutes"]
fn long_up_ends_with_equal_tips_after_60_production_blocks() -> Result<()> {
    converges("v01", 60)
}

#[cfg(target_os = "linux")]
#[test]
fn up_leaves_no_process_behind_however_it_ends() -> Result<()> {
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let mut up = Up::start(&["--nodes", "2"])?;
        wait_until("a block", || up.apis[1].status().is_ok_and(|status| status.height > 0))?;
        assert!(up.pids.iter().copied().all(runs));
        kill_process(Pid::from_child(&up.child), signal)?;
        let ending = wait_for("the devnet to end", PATIENCE, || Ok(up.child.try_wait()?))?;
        if signal == Signal::KILL {
            wait_until("its nodes to end", || !up.pids.iter().copied().any(runs))?;
        } else {
            assert!(ending.success() && !up.pids.iter().copied().any(runs));
            assert_eq!(fs::read_dir(up.temporary.path())?.count(), 0);
        }
    }
    Ok(())
}

fn carries(tps: u64, seconds: u64) -> Result<()> {
    let up = Up::start(&["--nodes", "4"])?;
    let mut load = command("zpu-devnet");
    load.args(["load", "--json", "--node", up.apis[3].url()]);
    let result = run(load.args([format!("--tps={tps}"), format!("--seconds={seconds}")]))?.json();
    println!("{result}");
    assert_eq!(result["accepted"], tps * seconds);
    assert_eq!(result["confirmed"], tps * seconds);
    let dev = zpu_genesis::dev();
    let allocated: u64 = dev.allocations.iter().map(|(_, units)| units).sum();
    let rewarded = result["height"].as_u64().unwrap() * dev.initial_reward;
    assert_eq!(result["balances"], (allocated + rewarded).to_string());
    Ok(())
}

#[test]
fn load_is_confirmed_and_conserves_the_supply() -> Result<()> {
    carries(200, 3)
}

#[test]
#[ignore = "takes minutes"]
fn long_load_of_500_a_second_for_a_minute_is_confirmed() -> Result<()> {
    carries(500, 60)
}

#[test]
fn load_on_regtest_mines_the_blocks_that_it_waits_for() -> Result<()> {
    let node = Launch::new(&zpu_genesis::builtin("regtest").unwrap())?.start()?;
    let args = ["load", "--json", "--tps", "5", "--seconds", "1", "--node", node.api().url()];
    assert_eq!(run(command("zpu-devnet").args(args))?.json()["confirmed"], 5);
    Ok(())
}

#[test]
fn load_refuses_a_chain_without_the_dev_accounts() -> Result<()> {
    let node = Launch::new(&zpu_genesis::builtin("testnet").unwrap())?.start()?;
    let args = ["load", "--tps", "1", "--seconds", "1", "--node", node.api().url()];
    run(command("zpu-devnet").args(args))?.fails(1, &["dev accounts"]);
    Ok(())
}

#[test]
fn generated_chains_import() -> Result<()> {
    for (profile, blocks, transactions) in [("dev", 100, 30), ("v01", 12, 0), ("dev", 0, 0)] {
        let out = tempfile::tempdir()?;
        let mut generate = command("zpu-devnet");
        generate.args(["generate", "--json", "--profile", profile, "--out"]).arg(out.path());
        generate.args([format!("--blocks={blocks}"), format!("--transactions={transactions}")]);
        let generated = run(&mut generate)?.json();

        let params = zpu_genesis::from_toml(&fs::read(out.path().join("spec.toml"))?)?;
        let launch = Launch::new(&params)?;
        let file = out.path().join("chain.bin");
        let imported = run(launch.command().args(["import", "--json"]).arg(file))?.json();
        assert_eq!(imported["height"], blocks);
        assert_eq!(imported["best_hash"], generated["best_hash"]);
        let new_accounts = audit(&launch)?.accounts - params.allocations.len() as u64;
        assert_eq!(new_accounts, blocks * transactions);
    }
    Ok(())
}

#[test]
fn wrong_usage_names_the_cause() -> Result<()> {
    for (args, cause) in [
        (&["up", "--nodes", "2", "--miners", "3"][..], "--miners"),
        (&["up", "--nodes", "0"], "--nodes"),
        (&["up", "--chain", "regtset"], "Did you mean `regtest`?"),
        (&["up", "--chain", "regtest", "--profile", "v01"], "drop --profile"),
        (&["up", "--bandwidth", "10M"], "10Mbit"),
        (&["up", "--backend", "exec"], "--exec"),
        (&["generate", "--blocks", "1", "--transactions", "16385", "--out", "x"], "16384"),
        (&["load", "--tps", "0", "--seconds", "1"], "--tps"),
    ] {
        run(command("zpu-devnet").args(args))?.fails(2, &[cause]);
    }
    let file = tempfile::NamedTempFile::new()?;
    let ran =
        run(command("zpu-devnet").args(["generate", "--blocks=1", "--out"]).arg(file.path()))?;
    ran.fails(1, &[&file.path().to_string_lossy()]);
    Ok(())
}

#[test]
fn a_devnet_is_partitioned_mined_on_both_sides_and_healed_from_the_command_line() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let dir = folder.path().to_str().unwrap();
    let order =
        |words: &[&str]| run(command("zpu-devnet").args(words).args(["--json", "--dir", dir]));
    order(&["status"])?.fails(1, &["zpu-devnet up"]);
    let up = Up::start(&["--chain=regtest", "--nodes=3", "--dir", dir])?;
    assert_eq!(order(&["add"])?.json()["nodes"][3]["running"], true);
    order(&["partition", "0,1", "1,2"])?.fails(1, &["node 1 is named twice"]);
    order(&["stop", "4"])?.fails(1, &["no node 4"]);
    order(&["partition", "0,3", "1,2"])?.ok();
    let heights = |expected: Value| {
        wait_until("the heights", || {
            let nodes = order(&["status"]).unwrap().json()["nodes"].take();
            Value::from_iter((0..4).map(|node| nodes[node]["height"].clone())) == expected
        })
    };
    for (node, blocks) in [(0, "2"), (1, "5")] {
        run(command("zpu-cli").args(["--node", up.apis[node].url(), "regtest", "mine", blocks]))?
            .ok();
    }
    heights(serde_json::json!([2, 5, 5, 2]))?;
    assert_eq!(up.apis[0].peers()?.bans, []);
    assert_eq!(order(&["stop", "1"])?.json()["equal"], false);
    heights(serde_json::json!([2, null, 5, 2]))?;
    assert_eq!(order(&["heal"])?.json()["equal"], true);
    up.apis[0].regtest_mine(1, None)?;
    order(&["start", "1"])?.ok();
    heights(serde_json::json!([6, 6, 6, 6]))
}

#[test]
fn a_base_port_fixes_every_port() -> Result<()> {
    // Below the ports that the system hands out.
    let is_free = |port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok();
    let base = (21_000..22_000).find(|&base| (base..base + 4).all(is_free)).unwrap();
    let up = Up::start(&["--chain=regtest", "--nodes=2", "--base-port", &base.to_string()])?;
    assert_eq!(up.apis[1].url(), format!("http://127.0.0.1:{}", base + 3));
    assert_mentions(&up.apis[1].status()?.listen_addrs.concat(), &[&format!("/tcp/{}/", base + 2)]);
    Ok(())
}
