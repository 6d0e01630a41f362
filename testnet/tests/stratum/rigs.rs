//! `zpu-cli mine` as a rig.

use std::{fs, process::Command};

use anyhow::{Context, Result};
use serde_json::Value;
use zpu_consensus::Address;
use zpu_testnet::{Node, Signal, binary, command, wait_until};

use crate::process::*;

const PAYEE: Address = Address([7; 32]);

pub(crate) fn rig(nodes: &str, args: &[&str]) -> Result<Cli> {
    let payee = PAYEE.to_string();
    let common = [
        "mine",
        "--json",
        "--threads=1",
        "--stats=127.0.0.1:0",
        "--node",
        nodes,
        "--address",
        &payee,
    ];
    let backend: &[_] = if args.contains(&"--exec") { &[] } else { &["--backend=cpu"] };
    Cli::alone(&[&common, backend, args].concat())
}

fn port(url: &str) -> &str {
    url.rsplit(':').next().unwrap_or_default()
}

#[test]
fn a_rig_from_a_config_file_sends_shares_and_both_sides_show_them() -> Result<()> {
    let launch = stratum_launch(1 << 40)?;
    let password = launch.folder().join("password").display().to_string();
    fs::write(&password, "hunter2\n")?;
    let node = launch.args(["--stratum-password-file", &password]).start()?;
    rig(node.stratum(), &[])?.fails("password is missing or wrong")?;

    let config = format!(
        "\u{feff}node = ['{}']\r\naddress = '{PAYEE}'\r\nrig = 'file'\r\nstats = '127.0.0.1:0'\r\n\
         stratum-password-file = '{password}'\r\n[mining]\r\nbackend = 'cpu'\r\nthreads = 1\r\n",
        node.stratum()
    );
    let args = [
        "mine",
        "--json",
        "--rig=shed",
        "--log-level=trace",
        "--config",
        &file(&node, "rig.toml", config)?,
    ];
    let mut miner = Cli::spawn(command("zpu-cli").args(args))?;
    let figures =
        miner.wait_stats("shares", |it| it["devices"][0]["shares"]["valid"].as_u64() >= Some(2))?;
    assert!(figures["node"] == node.stratum() && figures["expected_block_s"].as_f64() > Some(1e4));
    assert!(
        miner
            .stats("/metrics")?
            .contains("zpu_miner_shares_total{rig=\"shed\",result=\"invalid\"} 0")
    );
    let mining = node.api().mining()?;
    let known = &mining.rigs[0];
    assert!(known.name == "shed" && known.connected && known.attempts_per_s > 0.0, "{known:?}");
    assert!(mining.farm.expected_block_s.is_some());
    miner.signal(Signal::TERM)?;
    assert_eq!(miner.result(0)?["shares"]["invalid"], 0);
    assert!(!miner.log().contains("hunter2") && !miner.log().contains('\x1b'));
    Ok(())
}

#[test]
fn a_warning_of_the_workers_is_in_the_figures_the_metrics_and_the_result() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let mut miner = rig(node.stratum(), &["--pause-when-busy"])?;
    let has_warning =
        |it: &Value| it["warnings"].to_string().contains("--pause-when-busy is not enforced");
    miner.wait_stats("a warning", has_warning)?;
    let metrics = miner.stats("/metrics")?;
    let gauge = metrics.lines().find(|line| line.starts_with("zpu_miner_warnings{"));
    assert!(gauge.is_some_and(|line| line.ends_with(" 1.0")), "{metrics}");
    miner.signal(Signal::TERM)?;
    assert!(has_warning(&miner.result(0)?));
    Ok(())
}

#[test]
fn on_a_terminal_there_is_a_table() -> Result<()> {
    let node = stratum_launch(4096)?.start()?;
    let line = format!(
        "stty cols 100 rows 30; '{}' mine --backend cpu --threads 1 --rig shed --max-blocks 2 --node {} --address {PAYEE}",
        binary("zpu-cli").display(),
        node.stratum()
    );
    let mut terminal = command("script");
    let screen =
        Cli::spawn(terminal.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm"))?.finish(0)?;
    for text in ["shed ", "attempts/s  °C  W  per J  shares  errors", "found block 2", "2 accepted"]
    {
        assert!(screen.contains(text), "{text:?} is not in {screen}");
    }
    Ok(())
}

/// A worker that finds nothing, and whose sensor is a file.
fn card(node: &Node, name: &str, celsius: &str) -> Result<(String, String)> {
    let sensor = file(node, name, celsius)?;
    let script = format!(
        r#"while read -r line; do case $line in
        *'"info"'*) echo '{{"event":"info","protocol":1,"device":"{name}"}}' ;;
        *'"job"'*) sleep 0.05; echo '{{"event":"done","attempts":"1","elapsed_s":0.05,"power_w":2,"temperature_c":'$(cat '{sensor}')'}}' ;;
        esac; done"#
    );
    Ok((format!("sh '{}'", file(node, &format!("{name}.sh"), script)?), sensor))
}

#[test]
fn a_hot_card_pauses_until_it_has_cooled_while_the_others_mine() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let (hot, sensor) = card(&node, "hot", "60")?;
    let (cool, _) = card(&node, "cool", "60")?;
    let blind = card(&node, "blind", "null")?.0;
    let flags = [
        "--exec",
        &hot,
        "--exec",
        &cool,
        "--exec",
        &blind,
        "--spot-check=0",
        "--temp-stop=85",
        "--temp-start=70",
    ];
    let miner = rig(node.stratum(), &flags)?;
    miner.wait_log("(blind) reports no temperature")?;
    let after = |celsius: f64, state: &str| {
        fs::rename(file(&node, "next", celsius.to_string())?, &sensor)?;
        let has_felt = |it: &Value| it["devices"][0]["temperature_c"] == celsius;
        let start = miner.wait_stats("the reading", has_felt)?["devices"][1]["attempts"].as_u64();
        let later = |it: &Value| it["devices"][1]["attempts"].as_u64() > start.map(|it| it + 10);
        assert_eq!(
            miner.wait_stats("the others to go on", later)?["devices"][0]["state"],
            state,
            "at {celsius}"
        );
        anyhow::Ok(())
    };
    for (celsius, state) in [(84.0, "mining"), (85.0, "idle"), (71.0, "idle"), (70.0, "mining")] {
        after(celsius, state)?;
    }
    assert!(miner.log().contains("(hot) is at 85 °C, and pauses until it cools to 70 °C"));
    Ok(())
}

#[test]
fn tls_is_verified_for_stratum_and_for_the_api() -> Result<()> {
    let node = stratum_launch(256)?.start()?;
    let make =
        printed("docs/farm.md", "certificate of your own", "sh")?.replace("node.lan", "localhost");
    Cli::spawn(Command::new("sh").args(["-ec", &make]).current_dir(node.launch().folder()))?
        .finish(0)?;
    let certificate = place(&node, "farm.crt");
    let key = place(&node, "farm.key");
    let front = |url| {
        let script = source("testnet/farm/tls_front.py");
        let front =
            Cli::spawn(Command::new("python3").args([&script, &certificate, &key, port(url)]))?;
        anyhow::Ok((front.logged_after("port ")?, front))
    };
    let (stratum, _first) = front(node.stratum())?;
    let (api, _second) = front(node.api().url())?;
    let trusting = ["--max-blocks=2", "--ca-file", &certificate];
    for (scheme, port) in [("stratum+ssl", &stratum), ("https", &api)] {
        assert_eq!(
            rig(&format!("{scheme}://localhost:{port}"), &trusting)?.result(0)?["accepted"],
            2
        );
        rig(&format!("{scheme}://localhost:{port}"), &[])?.wait_log("with --ca-file")?;
        rig(&format!("{scheme}://127.0.0.1:{port}"), &trusting)?.wait_log("not valid for name")?;
    }
    let status = ["status", "--json", "--node", &format!("https://localhost:{api}"), "--ca-file"];
    assert_eq!(Cli::alone(&[&status[..], &[&certificate]].concat())?.result(0)?["height"], 4);
    Cli::alone(&[&status[..], &[&key]].concat())?.fails("it has no certificate")?;
    rig(&node.stratum().replace("+tcp", "+ssl"), &[])?.wait_log("does not speak TLS")?;

    // Without the manual's flags, `openssl req -x509` makes the certificate of an authority.
    let plain = make.replace("-addext basicConstraints=critical,CA:FALSE", "");
    Cli::spawn(Command::new("sh").args(["-ec", &plain]).current_dir(node.launch().folder()))?
        .finish(0)?;
    for (scheme, url) in [("stratum+ssl", node.stratum()), ("https", node.api().url())] {
        let (port, _front) = front(url)?;
        rig(&format!("{scheme}://localhost:{port}"), &trusting)?.wait_log("CA:FALSE")?;
    }
    Ok(())
}

#[test]
fn the_hiveos_package_configures_runs_and_reports() -> Result<()> {
    let node = stratum_launch(1 << 40)?.start()?;
    let folder = node.launch().folder();
    let program = binary("zpu-cli");
    let archive = Cli::spawn(Command::new(source("scripts/pack-hiveos")).args([&program, folder]))?
        .finish(0)?;
    assert!(archive.trim().ends_with(concat!("/zpu-", env!("CARGO_PKG_VERSION"), ".tar.gz")));
    let stats = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let bash = |script: &str| {
        let mut bash = command("bash");
        bash.args(["-ec", script]).current_dir(folder).env("ZPU_STATS", stats.to_string());
        bash.env(
            "CUSTOM_URL",
            format!("127.0.0.1:0\n{}", node.stratum().replace("stratum+tcp://", "")),
        );
        bash.env("CUSTOM_TEMPLATE", format!("{PAYEE}.rig \"$1")).env("CUSTOM_PASS", "x");
        Cli::spawn(bash.env("CUSTOM_USER_CONFIG", "--backend cpu\n--threads 1"))
    };
    // HiveOS's own folders are not here.
    let install = format!(
        "tar xf {}; sed -i \"s|/hive/miners/custom|$PWD|; s|/var/log|$PWD|\" zpu/h-manifest.conf",
        archive.trim()
    );
    bash(&format!("{install}; . zpu/h-manifest.conf; . zpu/h-config.sh"))?.finish(0)?;
    let report = || {
        let text = bash(". zpu/h-stats.sh; echo \"[$khs, $stats]\"")?.finish(0)?;
        anyhow::Ok(serde_json::from_str::<Value>(&text)?)
    };
    assert_eq!(report()?, serde_json::json!([0, null]));

    let mut miner = bash("exec zpu/h-run.sh")?;
    wait_until("a share", || {
        report().is_ok_and(|it| it[1]["ar"][0].as_u64() > Some(0) && it[0].as_f64() > Some(0.0))
    })
    .with_context(|| miner.log())?;
    assert_eq!(node.api().mining()?.rigs[0].name, "rig \"$1");
    assert_eq!(report()?[1]["hs_units"], "hs");
    miner.signal(Signal::INT)?;
    miner.finish(0)?;
    assert!(fs::read_to_string(folder.join("miner/zpu/zpu.log"))?.contains("mining on height 1"));
    Ok(())
}
