//! The metrics, and the files in `testnet/deploy` that must agree with the node.

use std::{fs, io::Write};

use anyhow::{Context, Result};
use zpu_api::stratum::Request;
use zpu_consensus::{Address, encode};
use zpu_testnet::{ChainBuilder, Launch, command, easy_params};

use crate::http::Api;

const DASHBOARD: &str = include_str!("../../../testnet/deploy/grafana-dashboard.json");
const CONFIG: &str = include_str!("../../../testnet/deploy/config.toml");

#[test]
fn metrics_follow_the_node() -> Result<()> {
    let api = Api::start(&["--bootstrap"])?;
    let mut chain = ChainBuilder::new(&easy_params());
    api.node.api().submit_block(encode(chain.push(Vec::new())))?;
    api.node.api().submit_transaction(&chain.payment(0, Address([7; 32]), 1))?;
    let text = api.call("GET", "/metrics", &[], b"")?.text;
    let value =
        |name| text.lines().find_map(|it| it.strip_prefix(name)?.trim().parse::<f64>().ok());
    let names =
        ["zpu_height", "zpu_total_work", "zpu_synced", "zpu_peers", "zpu_mempool_transactions"];
    assert_eq!(names.map(value), [1.0, 2.0, 1.0, 0.0, 1.0].map(Some));
    let peak = api.node.peak_rss()? as f64;
    assert!(value("process_resident_memory_bytes").is_some_and(|it| it > peak / 4.0 && it <= peak));
    assert!(value("process_cpu_seconds_total").is_some_and(|it| it > 0.0 && it < 600.0));
    assert!(value("process_open_fds") > Some(5.0));
    assert!(value("process_open_fds") < value("process_max_fds"));
    assert!(text.contains(concat!(
        "zpu_build_info{version=\"",
        env!("CARGO_PKG_VERSION"),
        "\"} 1"
    )));
    Ok(())
}

#[test]
fn a_miner_has_the_dashboard_s_metrics() -> Result<()> {
    let launch = Launch::new(&easy_params())?.mining(0).args(["--stratum=127.0.0.1:0"]);
    let api = Api::of(launch.start()?, &[])?;
    let mut rig = std::net::TcpStream::connect(api.node.stratum().replace("stratum+tcp://", ""))?;
    let greeting = Request::Subscribe { agent: "test".into() }.encode(1)
        + &Request::Authorize { user: ".rig".into(), password: String::new() }.encode(2);
    rig.write_all(greeting.as_bytes())?;
    zpu_testnet::wait_until("the rig", || {
        api.node.api().mining().is_ok_and(|it| it.rigs.len() == 1)
    })?;
    let text = api.call("GET", "/metrics", &[], b"")?.text;
    let words = DASHBOARD.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    let sampled = |name: &str| text.lines().any(|line| line.split([' ', '{']).next() == Some(name));
    let missing = Vec::from_iter(words.filter(|word| word.starts_with("zpu_") && !sampled(word)));
    assert_eq!(
        missing,
        [
            "zpu_device_power_watts",
            "zpu_device_temperature_celsius",
            "zpu_miner_attempts_per_second"
        ],
        "a node on the CPU lacks only a card's, and the rig's own"
    );
    Ok(())
}

#[test]
fn the_example_config_loads_with_every_setting_switched_on() -> Result<()> {
    let on = |line: &'static str| {
        line.strip_prefix("# ").filter(|it| it.contains(" = ")).unwrap_or(line)
    };
    let config = Vec::from_iter(CONFIG.lines().map(on)).join("\n");
    let file = tempfile::NamedTempFile::new()?;
    let config = config.replace("tzpu1...", &Address([7; 32]).to_string());
    let token = tempfile::NamedTempFile::new()?;
    fs::write(&token, "word")?;
    let config = config.replace("/etc/zpu/token", &token.path().to_string_lossy());
    let password = tempfile::NamedTempFile::new()?;
    fs::write(&password, "another")?;
    let config = config.replace("/etc/zpu/stratum.password", &password.path().to_string_lossy());
    fs::write(&file, &config)?;
    let output =
        command("zpu-node").arg("--print-config").arg("--config").arg(file.path()).output()?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed: toml::Table = toml::from_str(&String::from_utf8(output.stdout)?)?;
    for (key, value) in toml::from_str::<toml::Table>(&config)?.iter().filter(|it| it.0 != "mining")
    {
        assert_eq!(printed.get(key).with_context(|| format!("{key} was dropped"))?, value);
    }
    Ok(())
}

#[test]
fn the_health_check_needs_no_token_and_finds_the_node_of_the_data_folder() -> Result<()> {
    let launch = Launch::new(&easy_params())?;
    let token = launch.folder().join("token");
    fs::write(&token, "sesame-sesame-sesame")?;
    let mut node = launch.args(["--api-token-file"]).args([token]).start()?;
    let mut check = command("zpu-cli");
    check.arg("health").env("ZPU_DATA_DIR", node.launch().folder());
    check.env("ZPU_API_TOKEN_FILE", "/no/such/file");
    assert!(String::from_utf8(check.output()?.stdout)?.contains(node.api().url()));
    assert!(check.output()?.status.success());
    node.kill()?;
    assert_eq!(check.output()?.status.code(), Some(1));
    Ok(())
}
