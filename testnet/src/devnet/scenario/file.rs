//! A scenario as it is written. Each value that can be wrong keeps its place in the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::model::Expected;
use crate::devnet::bandwidth::Bandwidth;

pub(super) type Name = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScenarioFile {
    pub(super) description: Option<String>,
    pub(super) chain: Option<Name>,
    pub(super) seconds: Spanned<f64>,
    pub(super) topology: Option<Spanned<Topology>>,
    pub(super) degree: Option<Spanned<usize>>,
    pub(super) seed: Option<Spanned<u64>>,
    pub(super) delay_ms: Option<Spanned<u64>>,
    pub(super) bandwidth: Option<Bandwidth>,
    pub(super) nodes: Spanned<Vec<NodeTable>>,
    #[serde(default)]
    pub(super) links: Vec<LinkTable>,
    #[serde(default)]
    pub(super) events: Vec<EventTable>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Topology {
    Mesh,
    Line,
    Star,
    Random,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NodeTable {
    pub(super) name: Name,
    pub(super) count: Option<Spanned<usize>>,
    pub(super) max_rate: Option<Spanned<f64>>,
    pub(super) flags: Option<Spanned<Vec<Name>>>,
    pub(super) binary: Option<Name>,
    pub(super) chain: Option<Name>,
    pub(super) steward_depth: Option<Spanned<u64>>,
    #[serde(default)]
    pub(super) stopped: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LinkTable {
    pub(super) between: Spanned<Vec<Name>>,
    pub(super) delay_ms: Option<Spanned<u64>>,
    pub(super) bandwidth: Option<Bandwidth>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EventTable {
    pub(super) at: Spanned<f64>,
    pub(super) start: Option<Spanned<Names>>,
    pub(super) stop: Option<Spanned<Names>>,
    pub(super) kill: Option<Spanned<Names>>,
    pub(super) max_rate: Option<Spanned<BTreeMap<String, f64>>>,
    pub(super) partition: Option<Spanned<Vec<Spanned<Names>>>>,
    pub(super) heal: Option<Spanned<bool>>,
    pub(super) load: Option<Spanned<LoadTable>>,
    pub(super) expect: Option<Spanned<Expected>>,
    pub(super) among: Option<Spanned<Names>>,
    pub(super) within: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LoadTable {
    pub(super) node: Option<String>,
    pub(super) tps: u64,
    pub(super) seconds: u64,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a node's name in quotes, or a list of names")]
pub(super) enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub(super) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }
}
