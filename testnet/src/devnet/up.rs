//! `zpu-devnet up`: starts numbered nodes, and either shows them until Ctrl-C, or mines to a height
//! and checks that they all agree.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use zpu_api::{Mining, Status};
use zpu_consensus::{ChainSpec, Params};
use zpu_miner_gpu::MiningSettings;
use zpu_support::output::Format;

use super::{
    bandwidth::Bandwidth,
    chain,
    control::ControlServer,
    interrupt::Interrupts,
    link::{MAX_DELAY_MS, Quality},
    network::{MAX_NODES, State, have_equal_work, have_one_tip},
    numbered::{CommonSettings, NumberedNetwork, Role},
    orders,
    output::{Report, log, print},
    profile::Profile,
    view::{self, View},
};
use crate::{Node, PATIENCE, node::EXIT_WITH_STDIN};

/// One CPU thread makes a thousand or more attempts a second, and difficulty rises from here.
const V01_BASE_DIFFICULTY: u64 = 512;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Branches of equal work stay apart until one gets another block.
const TIE_BREAKS: usize = 5;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many nodes to run
    #[arg(long, value_name = "N", default_value_t = 4,
          value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_NODES)))]
    nodes: u8,
    /// How many of them mine; with 0, point `zpu-cli mine` at one. On regtest, 0 unless given
    #[arg(long, value_name = "N", default_value_t = 1, default_value_if("chain", "regtest", "0"))]
    miners: u8,
    /// dev, with a block every second; regtest, with blocks on demand; testnet; or a spec, by file or URL
    #[arg(long, default_value = "dev")]
    chain: String,
    /// The delay of every link between two nodes, one way
    #[arg(long, value_name = "MS", default_value_t = 0,
          value_parser = clap::value_parser!(u64).range(..=MAX_DELAY_MS))]
    delay: u64,
    /// What every link carries in each direction, as in 10Mbit [default: no limit]
    #[arg(long, value_name = "RATE")]
    bandwidth: Option<Bandwidth>,
    /// Node N listens on this port plus 2N, and serves its API on the next [default: free ports]
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u16).range(1..=65_400))]
    base_port: Option<u16>,
    /// The proof of work of the dev chain
    #[arg(long, default_value = "dev")]
    profile: Profile,
    /// Stop at this height or above, and check that all nodes and a fresh resync have one tip
    #[arg(long, value_name = "N")]
    blocks: Option<u64>,
    /// Keep the nodes' data and logs here [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    mining: MiningSettings,
}

impl Args {
    /// Checks the flags against each other, and gives the chain.
    pub(super) fn validate(&self) -> Result<Params> {
        let Self { miners, nodes, chain, .. } = self;
        ensure!(miners <= nodes, "--miners is {miners}, and --nodes is only {nodes}");
        self.mining.validate()?;
        match self.profile {
            Profile::Dev => chain::read(chain, Path::new("")),
            Profile::V01 if chain == "dev" => Ok(Params::new(ChainSpec {
                name: "dev-v01".into(),
                pow_profile: zpu_pow::Profile::V01,
                base_difficulty: V01_BASE_DIFFICULTY,
                ..zpu_genesis::dev()
            })?),
            Profile::V01 => bail!("{chain} has a profile of its own: drop --profile or --chain"),
        }
    }

    /// Unless told otherwise, the miners share the cores.
    fn mining(&self) -> MiningSettings {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = (cores / usize::from(self.miners.max(1))).max(1);
        let mut mining = self.mining.clone();
        mining.threads.get_or_insert(share);
        mining
    }
}

struct Devnet {
    numbered: NumberedNetwork,
    view: View,
    interrupts: Interrupts,
    miners: usize,
}

pub(super) fn run(args: &Args, params: Params, format: Format) -> Result<()> {
    let interrupts = Interrupts::catch()?;
    let temporary;
    let folder: &Path = match &args.dir {
        Some(folder) => folder,
        None => {
            temporary = tempfile::TempDir::with_prefix("zpu-devnet-")
                .context("cannot make a temporary folder: name one with --dir")?;
            temporary.path()
        }
    };
    let numbered = NumberedNetwork::new(CommonSettings {
        params: params.clone(),
        folder: folder.into(),
        base_port: args.base_port,
        mining_flags: args.mining().to_args(),
        quality: Quality { delay: Duration::from_millis(args.delay), bandwidth: args.bandwidth },
    })?;
    let view = View::new(format);
    let mut devnet = Devnet { numbered, view, interrupts, miners: args.miners.into() };
    for index in 0..args.nodes {
        devnet.numbered.add(if index < args.miners { Role::Miner } else { Role::Follower })?;
        devnet.interrupts.check()?;
    }

    let control = ControlServer::open(folder)?;
    let nodes = &devnet.numbered.network.nodes;
    let welcome = view::welcome(&params, folder, nodes);
    match (format, args.blocks) {
        (Format::Text, _) => print(&welcome)?,
        (Format::Json, Some(_)) => log(&welcome),
        (Format::Json, None) => print(&started_as_json(folder, nodes).to_string())?,
    }
    match args.blocks {
        None => devnet.watch(&control),
        Some(blocks) => {
            drop(control);
            if zpu_genesis::is_regtest(&params) && args.miners == 0 && blocks > 0 {
                nodes[0].api().regtest_mine(blocks, None)?;
            }
            devnet.converge(blocks)?.deliver(format)
        }
    }
}

/// What a script needs in order to use the running nodes.
fn started_as_json(folder: &Path, nodes: &[Node]) -> Value {
    let apis: Vec<_> = nodes.iter().map(|node| node.api().url()).collect();
    let addresses: Vec<_> = nodes.iter().map(Node::address).collect();
    let pids: Vec<_> = nodes.iter().map(Node::pid).collect();
    json!({
        "nodes": nodes.len(),
        "dir": folder.to_string_lossy(),
        "apis": apis,
        "addresses": addresses,
        "pids": pids,
    })
}

impl Devnet {
    /// Asks the nodes for their states, and shows them. It fails once no miner has a worker left.
    fn refresh(&mut self) -> Result<Vec<State>> {
        let network = &mut self.numbered.network;
        let states = network.states()?;
        let mining = view::own_mining(network, &states);
        self.view.show(network, &states, &view::miner_figures(&mining), "");
        let failures: Vec<_> = mining[..self.miners].iter().flatten().filter_map(failure).collect();
        if let Some(failure) = failures.first()
            && failures.len() == self.miners
        {
            bail!("no worker is left to mine: {failure}");
        }
        Ok(states)
    }

    /// Shows the nodes until Ctrl-C, and takes orders. The user may end some to see what the others do.
    fn watch(&mut self, control: &ControlServer) -> Result<()> {
        while self.interrupts.pause(POLL_INTERVAL).is_ok() {
            control.serve(|order| orders::carry_out(&mut self.numbered, order));
            let have_ended = self.refresh()?.iter().all(|state| matches!(state, State::Ended(_)));
            if have_ended && self.numbered.network.stopped.is_empty() {
                return self.numbered.network.check_running();
            }
        }
        Ok(())
    }

    /// Shows the nodes until all answer and `holds`, or `limit` has passed.
    fn show_until(
        &mut self,
        limit: Duration,
        holds: impl Fn(&[Status]) -> bool,
    ) -> Result<Vec<Status>> {
        let start = Instant::now();
        loop {
            let states = self.refresh()?;
            self.numbered.network.check_running()?;
            let all: Option<Vec<_>> = states.iter().map(|it| it.status().cloned()).collect();
            match all {
                Some(all) if holds(&all) || start.elapsed() > limit => return Ok(all),
                None if start.elapsed() > limit => bail!("a node does not answer"),
                _ => self.interrupts.pause(POLL_INTERVAL)?,
            }
        }
    }

    /// Mines to `blocks`, stops the miners, and returns the statuses that the nodes end with. While
    /// they end on branches of equal work, node 0 mines another block.
    fn mine_to(&mut self, blocks: u64) -> Result<Vec<Status>> {
        let mut height = blocks;
        let mut miners = self.miners;
        let mut tips = Vec::new();
        for round in 0..=TIE_BREAKS {
            if round > 0 && self.miners > 0 {
                miners = 1;
                self.numbered.set_role(0, Role::Miner)?;
            }
            self.show_until(Duration::MAX, |all| all[0].height >= height)?;
            for index in (0..miners).rev() {
                self.numbered.set_role(index, Role::Follower)?;
            }
            tips = self.show_until(PATIENCE, have_equal_work)?;
            let has_converged = have_one_tip(&tips) && tips[0].height >= blocks;
            if has_converged || !have_equal_work(&tips) {
                break;
            }
            height = blocks.max(tips[0].height + 1);
        }
        Ok(tips)
    }

    /// Mines to `blocks`, and compares the nodes' tips with each other and with a fresh resync.
    fn converge(&mut self, blocks: u64) -> Result<Report> {
        let tips = self.mine_to(blocks)?;
        log("resyncing a fresh node from genesis");
        let resync = self.resync()?;
        let Status { height, best_hash, state_root, .. } = tips[0];
        // Only an outside miner can still be moving the tip.
        let reached = self.miners == 0 || resync["best_hash"] == json!(best_hash);
        let equal = have_one_tip(&tips) && resync["equal"] == true && reached;
        let nodes = tips.len();
        let verdict = if equal { "have" } else { "do NOT all have" };
        Ok(Report {
            text: format!(
                "{nodes} nodes and a fresh resync {verdict} the tip {best_hash} at height {height}."
            ),
            json: json!({
                "equal": equal,
                "height": height,
                "best_hash": best_hash,
                "state_root": state_root,
                "nodes": nodes,
                "tips": Value::from_iter(tips.iter().map(|it| json!(it.best_hash))),
                "resync": resync,
            }),
            failure: if equal {
                None
            } else {
                Some("the tips differ: run with --dir to keep the logs".into())
            },
        })
    }

    /// What `zpu-node resync` reports of the last node.
    fn resync(&self) -> Result<Value> {
        let node = self.numbered.network.nodes.last().context("there is no node")?;
        let mut command = node.launch().command();
        command.args([EXIT_WITH_STDIN, "--json", "resync", "--bootnodes", node.address()]);
        let log_file = node.launch().folder().join("resync.log");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(std::fs::File::create(&log_file)?).spawn()?;
        while child.try_wait()?.is_none() {
            if let Err(interrupted) = self.interrupts.pause(POLL_INTERVAL) {
                // This closes its stdin, at which it tidies up and ends.
                child.wait()?;
                return Err(interrupted);
            }
        }
        serde_json::from_slice(&child.wait_with_output()?.stdout).with_context(|| {
            format!("the resync failed:\n{}", std::fs::read_to_string(log_file).unwrap_or_default())
        })
    }
}

/// Why none of a node's workers will mine again, if so.
fn failure(mining: &Mining) -> Option<&str> {
    let error = mining.devices.first()?.last_error.as_deref();
    error.filter(|_| mining.devices.iter().all(|device| device.state == "stopped"))
}
