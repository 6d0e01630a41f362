//! A running `zpu-node` process.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    process::{Child, ExitStatus, Stdio},
};

use anyhow::{Context, Result, bail};
use libp2p::{Multiaddr, multiaddr::Protocol};
pub use rustix::process::Signal;
use serde::Deserialize;
use zpu_api::{Client, Status};
use zpu_consensus::Hash;

use crate::{Launch, PATIENCE, launch::FREE_PORT, wait_for, wait_for_condition};

/// Makes a node stop when its stdin closes, as it does however this process ends.
pub(crate) const EXIT_WITH_STDIN: &str = "--exit-with-stdin";
const QUOTED_LOG_LINES: usize = 20;

/// The `node.json` that a node writes once it has started.
#[derive(Default, Deserialize)]
struct Announcement {
    pid: u32,
    api: String,
    stratum: Option<String>,
    explorer: Option<String>,
    peer_id: String,
    listen_addrs: Vec<String>,
}

/// A `zpu-node` process, which is killed when this is dropped and stops if this process dies.
pub struct Node {
    child: Child,
    announced: Announcement,
    api: Client,
    launch: Launch,
}

impl Launch {
    /// Makes `peer` a bootnode.
    #[must_use]
    pub fn joining(self, peer: &Node) -> Self {
        self.args(["--bootnodes", peer.address()])
    }

    /// Starts the node, and waits until its API answers.
    pub fn start(self) -> Result<Node> {
        let mut node = self.spawn()?;
        node.wait_started()?;
        Ok(node)
    }

    /// Starts the process and returns at once. It has no addresses until [`Node::wait_started`].
    pub fn spawn(self) -> Result<Node> {
        let announced = Announcement::default();
        let child = run(&self, &announced)?;
        Ok(Node { child, announced, api: Client::new(FREE_PORT, None), launch: self })
    }
}

impl Node {
    /// Waits until the node has its addresses. If it exits first, the error quotes its log.
    pub fn wait_started(&mut self) -> Result<()> {
        let file = self.launch.chain_folder().join("node.json");
        self.announced = wait_for("a node to start", PATIENCE, || {
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended with {status}");
            }
            let found = fs::read(&file).ok().and_then(|json| serde_json::from_slice(&json).ok());
            Ok(found.filter(|found: &Announcement| found.pid == self.child.id()))
        })
        .with_context(|| format!("zpu-node did not start. {}", self.log_ending()))?;
        self.api = Client::new(&self.announced.api, None);
        Ok(())
    }

    /// Its folder, chain and flags.
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    /// A client of its API.
    pub fn api(&self) -> &Client {
        &self.api
    }

    /// Its Stratum URL, or nothing without `--stratum`.
    pub fn stratum(&self) -> &str {
        self.announced.stratum.as_deref().unwrap_or_default()
    }

    /// Its public explorer's URL, or nothing without `--explorer`.
    pub fn explorer(&self) -> &str {
        self.announced.explorer.as_deref().unwrap_or_default()
    }

    /// Its libp2p identity.
    pub fn peer_id(&self) -> &str {
        &self.announced.peer_id
    }

    /// Where it listens, each ending in `/p2p/ID`.
    pub fn addresses(&self) -> &[String] {
        &self.announced.listen_addrs
    }

    /// Its TCP address, or else its first, ending in `/p2p/ID`.
    pub fn address(&self) -> &str {
        let tcp = self.addresses().iter().find(|address| address.contains("/tcp/"));
        tcp.or(self.addresses().first()).map_or("", String::as_str)
    }

    /// The port of [`Self::address`].
    pub fn port(&self) -> u16 {
        let Ok(address) = self.address().parse::<Multiaddr>() else { return 0 };
        for part in &address {
            if let Protocol::Tcp(port) | Protocol::Udp(port) = part {
                return port;
            }
        }
        0
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has logged, over all its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.launch.log_file()).unwrap_or_default()).into()
    }

    /// The most memory that the running process has had resident, in bytes. Linux only.
    pub fn peak_rss(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(peak.context("the process has ended")?.trim().parse::<u64>()? * 1024)
    }

    /// Waits until its status satisfies `holds`.
    pub fn wait(&self, what: &str, mut holds: impl FnMut(&Status) -> bool) -> Result<Status> {
        let mut last = None;
        let probe = || {
            let status = self.api.status()?;
            last = Some(status.clone());
            Ok(if holds(&status) { Some(status) } else { None })
        };
        wait_for(what, PATIENCE, probe)
            .with_context(|| format!("the last status was {last:?}. {}", self.log_ending()))
    }

    /// Waits until its tip is at this height or above.
    pub fn wait_height(&self, height: u64) -> Result<Status> {
        self.wait(&format!("height {height}"), |status| status.height >= height)
    }

    /// Waits until this block is its tip.
    pub fn wait_tip(&self, hash: &Hash) -> Result<Status> {
        self.wait(&format!("the tip {hash}"), |status| status.best_hash == *hash)
    }

    /// Waits until it has logged `text`.
    pub fn wait_log(&self, text: &str) -> Result<()> {
        let logged = || Ok(self.log().contains(text));
        wait_for_condition(&format!("{text:?} in the log"), PATIENCE, logged)
            .with_context(|| self.log_ending())
    }

    /// How the process ended, if it has.
    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        if self.ended()?.is_none() {
            rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// Waits until the process ends.
    pub fn wait_exit(&mut self) -> Result<ExitStatus> {
        wait_for("a node to exit", PATIENCE, || self.ended()).with_context(|| self.log_ending())
    }

    /// Sends SIGTERM, and waits.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait_exit()
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(&mut self) -> Result<ExitStatus> {
        self.child.kill()?;
        Ok(self.child.wait()?)
    }

    /// Stops the node if it runs, and starts it on the same folder, ports and flags.
    pub fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.child = run(&self.launch, &self.announced)?;
        self.wait_started()
    }

    /// Like [`Self::restart`], with these flags in place of the earlier ones.
    pub fn restart_with(&mut self, args: &[&str]) -> Result<()> {
        self.launch.args = args.iter().map(Into::into).collect();
        self.restart()
    }

    /// The last lines of its log, as a sentence for an error.
    pub fn log_ending(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let ending = lines[lines.len().saturating_sub(QUOTED_LOG_LINES)..].join("\n");
        format!("Its log ends:\n{ending}")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // This fails only if the process is gone already.
        let _ = self.kill();
    }
}

/// Starts the process on the addresses that it had before, or on free ones.
fn run(launch: &Launch, before: &Announcement) -> Result<Child> {
    let listen = before.listen_addrs.iter().filter_map(|address| address.split("/p2p/").next());
    let listen = listen.collect::<Vec<_>>().join(",");
    let mut command = launch.command();
    let api = before.api.trim_start_matches("http://");
    for (flag, address) in [("--listen", listen.as_str()), ("--api", api)] {
        let is_given =
            launch.args.iter().any(|arg| arg.to_string_lossy().split('=').next() == Some(flag));
        if !is_given {
            command.args([flag, if address.is_empty() { FREE_PORT } else { address }]);
        }
    }
    let log = File::options().create(true).append(true).open(launch.log_file())?;
    // Its own process group keeps the terminal's Ctrl-C for the program that started it.
    command
        .arg(EXIT_WITH_STDIN)
        .args(&launch.args)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(log);
    command.process_group(0).spawn().with_context(|| {
        format!(
            "cannot run {}. Install zpu-node beside this program",
            command.get_program().display()
        )
    })
}
