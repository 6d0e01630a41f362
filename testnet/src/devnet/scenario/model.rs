//! A scenario that has passed its checks. Nodes are known by their place in [`Scenario::nodes`].

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;
use zpu_consensus::Params;

use crate::devnet::link::Quality;

pub(crate) struct Scenario {
    /// The file's name, without its ending.
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) duration: Duration,
    pub(crate) nodes: Vec<NodePlan>,
    pub(crate) links: Vec<LinkPlan>,
    /// In the order in which they happen.
    pub(crate) events: Vec<Event>,
}

impl Scenario {
    /// The delay of the slowest link, one way.
    pub(crate) fn longest_delay(&self) -> Duration {
        self.links.iter().map(|link| link.quality.delay).max().unwrap_or_default()
    }
}

#[derive(Clone)]
pub(crate) struct NodePlan {
    pub(crate) name: String,
    /// The name in its `[[nodes]]` table, which the others of a `count` share.
    pub(crate) kind: String,
    pub(crate) params: Params,
    pub(crate) binary: PathBuf,
    pub(crate) flags: Vec<String>,
    /// Attempts a second at the start; 0 if it does not mine.
    pub(crate) max_rate: f64,
    /// How far below its tip it signs, if it is the steward's node.
    pub(crate) steward_depth: Option<u64>,
    /// Whether it waits for a `start` event.
    pub(crate) is_stopped: bool,
}

pub(crate) struct LinkPlan {
    pub(crate) ends: [usize; 2],
    pub(crate) quality: Quality,
}

pub(crate) struct Event {
    pub(crate) at: Duration,
    pub(crate) action: Action,
    /// The action in words, for the log and the report.
    pub(crate) description: String,
}

pub(crate) enum Action {
    Start(Vec<usize>),
    Stop(Vec<usize>),
    Kill(Vec<usize>),
    SetRates(Vec<(usize, f64)>),
    /// Every node is in one group.
    Partition(Vec<Vec<usize>>),
    Heal,
    Load(Load),
    Expect(Expectation),
}

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) node: usize,
    pub(crate) tps: u64,
    pub(crate) seconds: u64,
}

pub(crate) struct Expectation {
    pub(crate) expected: Expected,
    pub(crate) nodes: Vec<usize>,
    pub(crate) within: Duration,
}

/// What nodes are expected to do in the time that they are given.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Expected {
    /// They come to agree on a chain.
    Equal,
    /// They never do.
    Split,
}
