//! `zpu-devnet run`, and the links that it shares with `up`.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, kill_process};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use zpu_consensus::{ChainSpec, Params};
use zpu_testnet::{PATIENCE, Signal, command, wait_for, wait_until};

use crate::support::*;

/// A row of `blocks.csv`.
#[derive(Deserialize)]
struct Arrival {
    hash: String,
    height: u64,
    node: String,
    arrived_ms: u64,
    after_ms: u64,
    clock: String,
    miner: String,
    best_chain: bool,
}

/// A folder for a scenario, its results, and the temporary files of its run.
struct Experiment {
    folder: TempDir,
    scenario: PathBuf,
}

impl Experiment {
    fn new(text: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let scenario = folder.path().join("test.toml");
        fs::write(&scenario, text)?;
        fs::create_dir(folder.path().join("tmp"))?;
        Ok(Self { folder, scenario })
    }

    fn shipped(name: &str) -> Result<Self> {
        let scenario = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/{name}.toml"));
        Ok(Self { scenario, ..Self::new("")? })
    }

    /// Writes `quick.toml`: the dev chain at a fixed difficulty.
    fn with_difficulty(self, base_difficulty: u64) -> Result<Self> {
        let spec = ChainSpec { base_difficulty, half_life_ms: 0, ..zpu_genesis::dev() };
        fs::write(self.path("quick.toml"), zpu_genesis::to_toml(&Params::new(spec)?))?;
        Ok(self)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn command(&self) -> Command {
        let mut devnet = command("zpu-devnet");
        devnet.args(["--json", "run"]).arg(&self.scenario).arg("--out").arg(self.path("out"));
        devnet.env("TMPDIR", self.path("tmp"));
        devnet
    }

    fn summary(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.path("out/summary.json"))?)?)
    }

    fn arrivals(&self) -> Result<Vec<Arrival>> {
        let mut reader = csv::Reader::from_path(self.path("out/blocks.csv"))?;
        Ok(reader.deserialize().collect::<Result<_, _>>()?)
    }

    /// The command lines of the processes that the run has started. They inherit its `TMPDIR`.
    fn processes(&self) -> Vec<String> {
        let variable = format!("TMPDIR={}", self.path("tmp").display());
        let read = |path: PathBuf| {
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
        };
        let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let ours = all.filter(|process| read(process.join("environ")).contains(&variable));
        ours.map(|process| read(process.join("cmdline"))).collect()
    }
}

#[test]
fn blocks_keep_to_the_links_through_a_partition_a_kill_and_a_load() -> Result<()> {
    let experiment = Experiment::new(
        r#"
        chain = "quick.toml"
        seconds = 12
        topology = "line"
        delay_ms = 100
        nodes = [
            { name = "left", max_rate = 1500 },
            { name = "mid", count = 2, flags = ["--prune", "768"] },
            { name = "right", max_rate = 500 },
        ]
        events = [
            { at = 0, load = { node = "mid-1", tps = 20, seconds = 1 } },
            { at = 4, partition = [["left", "mid-1"]] },
            { at = 4.5, max_rate = { right = 1000 } },
            { at = 5, kill = "mid-1" },
            { at = 6, start = "mid-1" },
            { at = 7, expect = "split", within = 2 },
            { at = 10, heal = true },
            { at = 10, max_rate = { right = 100 } },
            { at = 11, expect = "equal", within = 150 },
        ]
        "#,
    )?
    .with_difficulty(500)?;
    let summary = run(&mut experiment.command())?.json();
    assert_eq!(summary, experiment.summary()?);
    assert_eq!(summary["equal"], true);
    assert_eq!(summary["payments"], 32 + 20, "the senders' funds, and the load");
    assert!(summary["stale"].as_u64() > Some(0) && summary["reorganisations"].as_u64() > Some(0));
    assert_eq!(experiment.processes(), [""; 0]);
    assert_eq!(fs::read_dir(experiment.path("tmp"))?.count(), 0);
    assert!(experiment.path("out/logs/left.miner.log").exists());

    let place = HashMap::from([("left", 0_u64), ("mid-1", 1), ("mid-2", 2), ("right", 3)]);
    let started_ms = summary["started_ms"].as_u64().unwrap();
    let event_ms = |index: usize| {
        started_ms + (summary["events"][index]["at_s"].as_f64().unwrap() * 1000.0) as u64
    };
    let mut holders = BTreeMap::<u64, usize>::new();
    let mut stale = Vec::new();
    for arrival in experiment.arrivals()? {
        let [miner, node] = [&arrival.miner, &arrival.node].map(|name| place[name.as_str()]);
        assert!(
            arrival.after_ms + 1 >= 100 * miner.abs_diff(node),
            "{} found a way round",
            arrival.hash
        );
        let found_ms = arrival.arrived_ms - arrival.after_ms;
        if (miner < 2) != (node < 2) && found_ms > event_ms(2) {
            assert!(arrival.arrived_ms >= event_ms(6), "{} crossed the partition", arrival.hash);
        }
        assert!(arrival.clock == "node" || arrival.node == "mid-1");
        if arrival.best_chain {
            *holders.entry(arrival.height).or_default() += 1;
        } else if !stale.contains(&arrival.hash) {
            stale.push(arrival.hash);
        }
    }
    assert_eq!(summary["blocks"], holders.len());
    assert_eq!(summary["stale"], stale.len());
    assert!(holders.values().all(|&nodes| nodes == 4), "{holders:?}");

    run(&mut experiment.command())?.fails(2, &["earlier run", "--force"]);
    Ok(())
}

#[test]
fn a_failed_expectation_exits_1_and_still_writes_the_report() -> Result<()> {
    let experiment = Experiment::new(
        "seconds = 1\nnodes = [{ name = 'a', count = 2 }]\nevents = [{ at = 0, expect = 'split' }]",
    )?;
    run(&mut experiment.command())?.fails(1, &["an expectation failed", "stay split"]);
    assert_eq!(experiment.summary()?["events"][0]["verdict"], "failed");
    assert_mentions(&fs::read_to_string(experiment.path("out/report.html"))?, &["Failed:"]);
    Ok(())
}

#[test]
fn a_mistake_exits_2_before_anything_starts() -> Result<()> {
    let experiment = Experiment::new("seconds = 9\n[[nodes]]\nname = 'a'\nmax_rat = 5")?;
    run(&mut experiment.command())?.fails(2, &["test.toml", "line 4", "Did you mean `max_rate`?"]);
    assert!(!experiment.path("out").exists());
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn no_process_outlives_the_run_and_ctrl_c_leaves_a_report() -> Result<()> {
    for signal in [Signal::INT, Signal::KILL] {
        let experiment =
            Experiment::new("seconds = 600\nnodes = [{ name = 'a', max_rate = 2000 }]")?;
        let mut child = experiment.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let has_miner = || experiment.processes().iter().any(|line| line.contains("--max-rate"));
        let started = wait_until("the miner", has_miner);
        kill_process(Pid::from_child(&child), signal)?;
        started?;
        let ending = wait_for("the run to end", PATIENCE, || Ok(child.try_wait()?))?;
        wait_until("its processes to end", || experiment.processes().is_empty())?;
        if signal == Signal::INT {
            assert_eq!(ending.code(), Some(1));
            assert_eq!(experiment.summary()?["ended_early"], "interrupted");
            assert!(experiment.path("out/report.html").exists());
        }
    }
    Ok(())
}

#[test]
fn up_runs_a_spec_over_slow_links_and_never_dials_its_bootnodes() -> Result<()> {
    let bootnode = std::net::TcpListener::bind("127.0.0.1:0")?;
    bootnode.set_nonblocking(true)?;
    let bootnodes = vec![bootnode.local_addr()?.to_string()];
    let spec =
        ChainSpec { name: "own".into(), bootnodes, allocations: Vec::new(), ..zpu_genesis::dev() };
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("own.toml");
    fs::write(&file, zpu_genesis::to_toml(&Params::new(spec)?))?;

    let mut up = command("zpu-devnet");
    up.args(["up", "--json", "--nodes=2", "--blocks=5", "--backend=cpu", "--threads=1"]);
    up.args(["--delay=50", "--bandwidth=1Mbit", "--chain"])
        .arg(&file)
        .arg("--dir")
        .arg(folder.path());
    assert_eq!(run(&mut up)?.json()["equal"], true);
    assert!(folder.path().join("node1/own/db").exists());
    assert_eq!(bootnode.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    Ok(())
}

#[test]
#[ignore = "takes a minute"]
fn long_three_miners_win_blocks_in_their_shares_of_the_power() -> Result<()> {
    let experiment = Experiment::new(
        r#"
        chain = "quick.toml"
        seconds = 60
        nodes = [
            { name = "one", max_rate = 500 },
            { name = "three", max_rate = 1500 },
            { name = "nine", max_rate = 4500 },
        ]
        "#,
    )?
    .with_difficulty(600)?;
    let summary = run(&mut experiment.command())?.json();
    println!("{}", summary["miners"]);
    assert!(summary["blocks"].as_u64() > Some(300), "{summary}");
    for (miner, thirteenths) in summary["miners"].as_array().unwrap().iter().zip([1.0, 3.0, 9.0]) {
        assert!((miner["power_share"].as_f64().unwrap() - thirteenths / 13.0).abs() < 0.01);
        assert_eq!(miner["within_chance"], true, "{miner}");
    }
    Ok(())
}

#[test]
#[ignore = "takes a minute"]
fn long_thirty_nodes_fit_in_4_gb() -> Result<()> {
    let experiment = Experiment::new(
        r#"
        seconds = 40
        topology = "random"
        delay_ms = 50
        nodes = [{ name = "miner", count = 3, max_rate = 1500 }, { name = "home", count = 27 }]
        events = [{ at = 30, expect = "equal", within = 120 }]
        "#,
    )?;
    let summary = run(&mut experiment.command())?.json();
    println!("{} {}", summary["machine"], summary["doubts"]);
    assert_eq!(summary["equal"], true);
    let memory = summary["machine"]["node_memory_bytes"].as_u64().unwrap();
    assert!((1..4_000_000_000).contains(&memory), "{memory}");
    Ok(())
}

/// Each has expectations, and exits 0 only if they are met.
fn run_shipped(name: &str) -> Result<Value> {
    let summary = run(&mut Experiment::shipped(name)?.command())?.json();
    println!("{summary}");
    Ok(summary)
}

#[test]
#[ignore = "takes minutes"]
fn long_shipped_delay_makes_stale_blocks() -> Result<()> {
    assert!(run_shipped("delay")?["stale"].as_u64() > Some(0));
    Ok(())
}

#[test]
#[ignore = "takes minutes"]
fn long_shipped_gpu_comes_and_goes() -> Result<()> {
    let summary = run_shipped("gpu")?;
    assert_eq!(summary["nodes"][3]["running"], false);
    assert!(summary["miners"][2]["found"].as_u64() > Some(20));
    Ok(())
}

#[test]
#[ignore = "takes minutes"]
fn long_shipped_rewrite_takes_only_the_nodes_without_a_steward() -> Result<()> {
    let summary = run_shipped("rewrite")?;
    let deepest = |node: usize| summary["nodes"][node]["deepest_reorganisation"].as_u64().unwrap();
    assert!(deepest(0) <= 3 && deepest(4) > 10, "{}", summary["nodes"]);
    Ok(())
}

#[test]
#[ignore = "takes minutes"]
fn long_shipped_upgrade_splits_off_the_late_nodes() -> Result<()> {
    assert_eq!(run_shipped("upgrade")?["equal"], false);
    Ok(())
}
