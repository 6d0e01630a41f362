//! `zpu-node census` on networks of real nodes, and its zone in a real name server.

use std::{
    collections::BTreeSet,
    env, fs,
    net::{TcpListener, UdpSocket},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::Context;
use futures::StreamExt;
use libp2p::{SwarmBuilder, identify, noise, swarm::SwarmEvent, tcp, yamux};
use serde_json::{Value, json};
use zpu_consensus::{ChainSpec, Params, Upgrade};
use zpu_testnet::{Launch, Node, PATIENCE, easy_params, easy_spec, wait_for};

use crate::support::*;

const ZONE: &str = "seed.example.org";
const UPGRADE_HEIGHT: u64 = 500;

fn census(launch: &Launch, bootnode: &str, flags: &[&str]) -> Result<Ran> {
    run(launch.command().args(["census", "--bootnodes", bootnode]).args(flags))
}

/// NSD, serving one zone on a loopback port.
struct NameServer {
    process: Child,
    port: u16,
}

impl NameServer {
    /// The one that `scripts/test` has unpacked, or else the system's.
    fn program() -> PathBuf {
        let home_cache = || Some(Path::new(&env::var_os("HOME")?).join(".cache"));
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home_cache);
        let unpacked = cache.map(|cache| cache.join("zpu/nsd/usr/sbin/nsd"));
        unpacked.filter(|path| path.is_file()).unwrap_or_else(|| "nsd".into())
    }

    fn start(folder: &Path, zone_file: &Path) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        drop(UdpSocket::bind(("127.0.0.1", port))?);
        let config = folder.join("nsd.conf");
        let place = folder.display();
        let zone_file = zone_file.display();
        let settings = format!(
            r#"server:
                ip-address: 127.0.0.1@{port}
                username: ""
                database: ""
                pidfile: ""
                zonesdir: "{place}"
                zonelistfile: "{place}/zone.list"
                xfrdfile: "{place}/xfrd.state"
                xfrdir: "{place}"
            remote-control:
                control-enable: no
            zone:
                name: {ZONE}
                zonefile: "{zone_file}"
            "#
        );
        fs::write(&config, settings)?;
        let mut nsd = Command::new(Self::program());
        nsd.arg("-d").arg("-c").arg(config).stdin(Stdio::null());
        let process = nsd.spawn().context("cannot run nsd, which scripts/test unpacks")?;
        Ok(Self { process, port })
    }

    /// The data of each record in the answer, once there is one.
    fn ask(&self, name: &str, kind: &str) -> Result<BTreeSet<String>> {
        wait_for(&format!("{kind} records"), PATIENCE, || {
            let mut drill = Command::new("drill");
            drill.args(["-Q", "-t", "-p", &self.port.to_string(), "@127.0.0.1", name, kind]);
            let answer = run(&mut drill)?.stdout;
            let records: BTreeSet<String> =
                answer.lines().map(|line| line.trim().trim_matches('"').into()).collect();
            Ok(Some(records).filter(|records| !records.is_empty()))
        })
    }
}

impl Drop for NameServer {
    fn drop(&mut self) {
        // SIGKILL would leave its children behind.
        let pid = rustix::process::Pid::from_child(&self.process);
        rustix::process::kill_process(pid, zpu_testnet::Signal::TERM).ok();
        self.process.wait().ok();
    }
}

/// Of `count` nodes, one misses the upgrade and one has stopped.
fn finds_every_node_and_serves_the_best(count: usize) -> Result<()> {
    let upgrade =
        Upgrade { height: UPGRADE_HEIGHT, max_block_transactions: Some(100), ..Upgrade::default() };
    let params = Params::new(ChainSpec { upgrades: vec![upgrade], ..easy_spec() })?;
    let chain = busy_chain(&params, 3, 0);
    let bootnode = Launch::new(&params)?.holding(&chain)?.args(["--bootstrap"]).start()?;
    let outdated = Launch::new(&easy_params())?.joining(&bootnode).start()?;
    // Only this one knows of the last nodes, so the census must go beyond the bootnode.
    let middle = Launch::new(&params)?.joining(&bootnode).start()?;
    let mut others = Vec::new();
    for index in 3..count {
        let launch = Launch::new(&params)?;
        let launch = match index % 3 {
            0 => launch.joining(&middle).args(["--no-discovery"]),
            _ => launch.joining(&bootnode),
        };
        others.push(launch.start()?);
    }
    let mut gone = Launch::new(&params)?.joining(&middle).args(["--no-discovery"]).start()?;
    let running: Vec<&Node> = [&bootnode, &outdated, &middle].into_iter().chain(&others).collect();
    for node in running.iter().copied().chain([&gone]) {
        node.wait("sync", |it| it.height == 3 && it.sync == zpu_api::SyncState::Synced)?;
    }
    gone.stop()?;

    let taker = Launch::new(&params)?;
    let csv = taker.folder().join("nodes.csv");
    let zone_file = taker.folder().join("seed.zone");
    let files =
        [format!("--csv={}", csv.display()), format!("--zone-file={}", zone_file.display())];
    let began = Instant::now();
    let flags = ["--json", "--rate=5", "--zone", ZONE, &files[0], &files[1]];
    let found = census(&taker, bootnode.address(), &flags)?.json();
    assert!(began.elapsed() >= Duration::from_millis(200) * count as u32, "it kept to its rate");
    assert!(!taker.chain_folder().exists(), "it needs no data folder");

    let rows = found["nodes"].as_array().context("nodes")?;
    let row_of = |node: &Node| rows.iter().find(|row| row["peer_id"] == node.peer_id()).cloned();
    for node in &running {
        let row =
            row_of(node).with_context(|| format!("{} is not in {found:#}", node.peer_id()))?;
        let expected = [
            ("reach", json!("direct")),
            ("version", json!(concat!("zpu/", env!("CARGO_PKG_VERSION")))),
            ("height", json!(3)),
            ("best_hash", json!(chain.tip().hash)),
            ("services", json!(["blocks", "mempool", "snapshots"])),
            ("knows_next_upgrade", json!(node.peer_id() != outdated.peer_id())),
        ];
        for (field, value) in expected {
            assert_eq!(row[field], value, "{field} of {row}");
        }
    }
    // Its peers name a stopped node only until two of their own dials have failed.
    let stopped = row_of(&gone);
    assert_eq!(rows.len(), count + usize::from(stopped.is_some()), "{found:#}");
    if let Some(row) = stopped {
        assert_eq!((&row["reach"], &row["height"]), (&json!("unreachable"), &Value::Null));
        assert_mentions(&row["error"].to_string(), &["refused"]);
    }
    let summary = &found["summary"];
    assert_eq!((&summary["at_tip"], &summary["miss_next_upgrade"]), (&json!(count), &json!(1)));
    assert_eq!(fs::read_to_string(&csv)?.lines().count(), 1 + rows.len());

    let usual = taker.folder().join("usual");
    fs::write(&usual, "")?;
    let mode = |file: &Path| fs::metadata(file).map(|metadata| metadata.permissions().mode());
    assert_eq!(mode(&zone_file)?, mode(&usual)?, "a name server's user can read the zone");
    let server = NameServer::start(taker.folder(), &zone_file)?;
    assert_eq!(server.ask(ZONE, "NS")?, ["ns.example.org.".into()].into());
    let records = server.ask(&format!("_dnsaddr.{ZONE}"), "TXT")?;
    assert_eq!(records.len(), count.min(8), "{records:?}");
    for record in &records {
        assert!(
            running.iter().any(|node| *record == format!("dnsaddr={}", node.address())),
            "{record}"
        );
    }
    assert_eq!(server.ask(ZONE, "A")?, ["127.0.0.1".into()].into());
    let seed = records.first().context("a record")?.trim_start_matches("dnsaddr=");
    Launch::new(&params)?.args(["--bootnodes", seed]).start()?.wait_tip(&chain.tip().hash)?;
    Ok(())
}

#[test]
fn the_census_finds_every_node_through_one_bootnode_and_a_name_server_serves_its_zone() -> Result<()>
{
    finds_every_node_and_serves_the_best(5)
}

#[test]
#[ignore = "runs 30 nodes"]
fn long_the_census_finds_all_of_30_nodes() -> Result<()> {
    finds_every_node_and_serves_the_best(30)
}

/// Starts a peer that only identifies itself, and gives its address. It ends with `runtime`.
fn impostor(runtime: &tokio::runtime::Runtime, params: &Params, agent: &str) -> Result<String> {
    let network = zpu_p2p::wire::network_name(&params.genesis().hash);
    runtime.block_on(async {
        let mut swarm = SwarmBuilder::with_new_identity()
            .with_tokio()
            .with_tcp(tcp::Config::default(), noise::Config::new, yamux::Config::default)?
            .with_behaviour(|key| {
                let config = identify::Config::new(network, key.public());
                identify::Behaviour::new(config.with_agent_version(agent.into()))
            })?
            .build();
        swarm.listen_on("/ip4/127.0.0.1/tcp/0".parse()?)?;
        let SwarmEvent::NewListenAddr { address, .. } = swarm.select_next_some().await else {
            anyhow::bail!("it does not listen");
        };
        tokio::spawn(swarm.for_each(|_| async {}));
        Ok(address.to_string())
    })
}

#[test]
fn what_a_peer_writes_stays_text_and_each_mistake_is_named() -> Result<()> {
    let params = easy_params();
    let node = Launch::new(&params)?.args(["--bootstrap"]).start()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let liar = impostor(&runtime, &params, "=cmd|\"x\",;=1\u{1b}[2J\n@ IN A 192.0.2.66\u{202e}")?;
    let both = format!("{},{liar}", node.address());
    let taker = Launch::new(&params)?;
    let csv = taker.folder().join("nodes.csv");
    let table = census(&taker, &both, &[&format!("--csv={}", csv.display())])?;
    let shown = "=cmd|\"x\",;=1[2J@INA192.0.2.66";
    assert_mentions(table.ok(), &[node.peer_id(), shown, "2 direct"]);
    assert!(table.stdout.chars().all(|c| c.is_ascii_graphic() || " \n".contains(c)));
    assert_mentions(&fs::read_to_string(&csv)?, &[",\"'=cmd|\"\"x\"\",,=1[2J@INA192.0.2.66\","]);
    let zone = census(&taker, &both, &["--zone", ZONE])?;
    assert_mentions(zone.ok(), &["SOA", node.peer_id()]);
    assert!(!zone.stdout.contains("192.0.2.66") && !zone.stdout.contains(&liar), "{zone:?}");

    census(&taker, &liar, &["--zone", ZONE])?.fails(1, &["no node is fit for a seed"]);
    census(&Launch::new(&quick_params())?, node.address(), &[])?
        .fails(1, &["another chain", "Get the network's spec"]);
    run(taker.command().arg("census"))?.fails(2, &["--bootnodes"]);
    let mistakes: [(&[&str], &str); 3] = [
        (&["--zone", "seed.example.org\n@ IN A 192.0.2.66"], "domain name"),
        (&["--zone", ZONE, "--name-server", "ns.seed.example.org"], "inside the zone"),
        (&["--csv", "no/such/folder/nodes.csv"], "folder does not exist"),
    ];
    for (flags, cause) in mistakes {
        census(&taker, node.address(), flags)?.fails(2, &[cause]);
    }
    Ok(())
}
