//! The nodes of a devnet, and the links between them.
//!
//! A node looks for no peers, and is told only of the relays of its own links. So every byte between
//! two nodes crosses a link, and cutting the links cuts the network.

use std::{collections::HashSet, process::ExitStatus, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::runtime::{self, Runtime};
use zpu_api::Status;

use super::link::{Link, Quality};
use crate::{Launch, Node, Signal};

pub(super) const MAX_NODES: u8 = 64;
/// A node that hangs must not hold up the table of the others.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// A mesh of the most nodes has 2,016 links, and each takes three files.
const WANTED_FILES: u64 = 8192;

/// What a node said when last asked.
pub(super) enum State {
    Answered(Box<Status>),
    Silent,
    Ended(ExitStatus),
}

impl State {
    pub(super) fn status(&self) -> Option<&Status> {
        match self {
            Self::Answered(status) => Some(status),
            _ => None,
        }
    }
}

/// Whether these nodes all have one tip.
pub(super) fn have_one_tip(statuses: &[Status]) -> bool {
    statuses.iter().all(|status| status.best_hash == statuses[0].best_hash)
}

/// Whether their best chains all have the same work. Their tips may still differ.
pub(super) fn have_equal_work(statuses: &[Status]) -> bool {
    statuses.iter().all(|status| status.total_work == statuses[0].total_work)
}

/// The statuses of the nodes that have answered.
pub(super) fn statuses_of(states: &[State]) -> Vec<Status> {
    states.iter().filter_map(State::status).cloned().collect()
}

/// A link, and the nodes at its ends.
struct Connection {
    caller: usize,
    callee: usize,
    link: Link,
}

/// Running nodes, which are asked to stop when this is dropped.
pub(super) struct Network {
    pub(super) nodes: Vec<Node>,
    pub(super) names: Vec<String>,
    /// Nodes that may reach only each other; none unless it is partitioned.
    pub(super) groups: Vec<Vec<usize>>,
    /// Nodes that were stopped on purpose.
    pub(super) stopped: HashSet<usize>,
    connections: Vec<Connection>,
    relays: Runtime,
}

impl Network {
    pub(super) fn new() -> Result<Self> {
        allow_many_files();
        Ok(Self {
            nodes: Vec::new(),
            names: Vec::new(),
            groups: Vec::new(),
            stopped: HashSet::new(),
            connections: Vec::new(),
            relays: runtime::Builder::new_multi_thread().enable_all().build()?,
        })
    }

    /// Starts the next node. It has no links yet.
    pub(super) fn add(&mut self, name: &str, launch: Launch) -> Result<()> {
        ensure!(self.nodes.len() < MAX_NODES.into(), "a devnet has at most {MAX_NODES} nodes");
        let node = launch.args(["--no-discovery"]).start();
        self.nodes.push(node.with_context(|| format!("node {name}"))?);
        self.names.push(name.into());
        Ok(())
    }

    /// Links two nodes, unless they are linked. [`Self::connect`] has the caller dial.
    pub(super) fn link(&mut self, caller: usize, callee: usize, quality: Quality) -> Result<()> {
        if self.neighbours(caller).contains(&callee) {
            return Ok(());
        }
        let link = Link::open(&self.relays, self.nodes[callee].port(), quality)
            .context("cannot open a link")?;
        self.connections.push(Connection { caller, callee, link });
        Ok(())
    }

    /// The nodes that this one has a link to.
    pub(super) fn neighbours(&self, node: usize) -> Vec<usize> {
        let other_end = |connection: &Connection| match *connection {
            Connection { caller, callee, .. } if caller == node => Some(callee),
            Connection { caller, callee, .. } if callee == node => Some(caller),
            _ => None,
        };
        self.connections.iter().filter_map(other_end).collect()
    }

    /// Cuts the links between groups and mends the rest. Each link that can carry a connection is
    /// dialled now, and not at its caller's next attempt.
    pub(super) fn connect(&mut self) -> Result<()> {
        let running = self.running();
        let (within_groups, between_groups): (Vec<_>, Vec<_>) =
            self.connections.iter().partition(|connection| {
                self.group_of(connection.caller) == self.group_of(connection.callee)
            });
        for connection in between_groups {
            connection.link.cut();
        }
        for Connection { caller, callee, link } in within_groups {
            link.mend();
            if running.contains(caller) && running.contains(callee) {
                let peer_id = self.nodes[*callee].peer_id();
                let address = format!("/ip4/127.0.0.1/tcp/{}/p2p/{peer_id}", link.port());
                self.nodes[*caller]
                    .api()
                    .add_peer(&address)
                    .with_context(|| self.named(*caller))?;
            }
        }
        Ok(())
    }

    /// Stops a node cleanly.
    pub(super) fn stop(&mut self, index: usize) -> Result<()> {
        self.stopped.insert(index);
        self.nodes[index].stop()?;
        Ok(())
    }

    pub(super) fn kill(&mut self, index: usize) -> Result<()> {
        self.stopped.insert(index);
        self.nodes[index].kill()?;
        Ok(())
    }

    /// Starts a node again, on the same ports. [`Self::connect`] has it dial.
    pub(super) fn start(&mut self, index: usize) -> Result<()> {
        ensure!(self.nodes[index].ended()?.is_some(), "{} is running", self.named(index));
        self.nodes[index].restart().with_context(|| self.named(index))?;
        self.stopped.remove(&index);
        Ok(())
    }

    /// Restarts a node with other flags.
    pub(super) fn restart_with(&mut self, index: usize, flags: &[String]) -> Result<()> {
        let flags: Vec<_> = flags.iter().map(String::as_str).chain(["--no-discovery"]).collect();
        self.nodes[index].restart_with(&flags).with_context(|| self.named(index))?;
        self.connect()
    }

    pub(super) fn running(&mut self) -> Vec<usize> {
        (0..self.nodes.len())
            .filter(|&index| matches!(self.nodes[index].ended(), Ok(None)))
            .collect()
    }

    pub(super) fn group_of(&self, index: usize) -> Option<usize> {
        self.groups.iter().position(|group| group.contains(&index))
    }

    fn named(&self, index: usize) -> String {
        format!("node {}", self.names[index])
    }

    pub(super) fn states(&mut self) -> Result<Vec<State>> {
        let ask = |node: &mut Node| {
            if let Some(ending) = node.ended()? {
                return Ok(State::Ended(ending));
            }
            Ok(match node.api().clone().with_timeout(STATUS_TIMEOUT).status() {
                Ok(status) => State::Answered(status.into()),
                Err(_) => State::Silent,
            })
        };
        self.nodes.iter_mut().map(ask).collect()
    }

    /// Fails, quoting its log, if a node has ended that was not stopped.
    pub(super) fn check_running(&mut self) -> Result<()> {
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if let Some(ending) = node.ended()?
                && !self.stopped.contains(&index)
            {
                bail!("node {} ended with {ending}. {}", self.names[index], node.log_ending());
            }
        }
        Ok(())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A node that does not stop is killed as it is dropped.
        thread::scope(|scope| {
            for node in &mut self.nodes {
                scope.spawn(|| node.signal(Signal::TERM).and_then(|()| node.wait_exit()));
            }
        });
    }
}

/// Raises this process's soft limit on open files, as far as the hard limit lets it.
fn allow_many_files() {
    let mut limit = getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED_FILES) {
        limit.current = Some(limit.maximum.map_or(WANTED_FILES, |most| most.min(WANTED_FILES)));
        // A network that needs more fails later, with "too many open files".
        setrlimit(Resource::Nofile, limit).ok();
    }
}
