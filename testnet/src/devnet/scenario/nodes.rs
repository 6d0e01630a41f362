//! The `[[nodes]]` of a scenario, and finding them by name.

use std::path::{Path, PathBuf};

use toml::Spanned;
use zpu_consensus::Params;
use zpu_support::{
    file::expand_home,
    text::{nearest, quote},
};

use super::{
    file::{Name, NodeTable},
    mistake::{Checked, Mistake, within},
    model::NodePlan,
};
use crate::{
    Launch, binary,
    devnet::{chain, network::MAX_NODES},
};

const MAX_NAME: usize = 32;
const MAX_RATE: f64 = 1e12;

/// Flags that would take a node off its links or out of the devnet's sight, with what to do instead.
const RESERVED_FLAGS: [(&[&str], &str); 4] = [
    (&["--mine", "--max-rate", "--coinbase"], "give the node a `max_rate`, and it mines"),
    (&["--chain", "--dev"], "give the node a `chain`"),
    (
        &["--bootnodes", "--listen", "--external-address", "--mdns", "--upnp", "--no-discovery"],
        "`topology` and [[links]] say whom a node reaches",
    ),
    (
        &["--api", "--api-token-file", "--data-dir", "--config", "--bootstrap"],
        "the devnet starts and watches the node itself",
    ),
];

/// Every node, with each `count` written out. Paths are relative to `folder`.
pub(super) fn plan(
    tables: &Spanned<Vec<NodeTable>>,
    params: &Params,
    folder: &Path,
) -> Checked<Vec<NodePlan>> {
    let mut nodes: Vec<NodePlan> = Vec::new();
    for table in tables.get_ref() {
        let first = plan_one(table, params, folder)?;
        let names = match &table.count {
            None => vec![first.kind.clone()],
            Some(count) => {
                let count = within("count", count, 1..=MAX_NODES.into())?;
                (1..=count).map(|number| format!("{}-{number}", first.kind)).collect()
            }
        };
        for name in names.iter().chain([&first.kind]) {
            // Their folders and logs would collide where the file system ignores case.
            let is_same = |other: &String| other.eq_ignore_ascii_case(name);
            if nodes.iter().any(|node| is_same(&node.name) || is_same(&node.kind)) {
                return Err(Mistake::at(&table.name, format!("`{name}` is another node's name")));
            }
        }
        nodes.extend(names.into_iter().map(|name| NodePlan { name, ..first.clone() }));
        if nodes.len() > MAX_NODES.into() {
            let cause = format!("a devnet has at most {MAX_NODES} nodes");
            return Err(Mistake::at(&table.name, cause));
        }
        if let Some(depth) = &table.steward_depth
            && nodes.iter().filter(|node| node.steward_depth.is_some()).count() > 1
        {
            return Err(Mistake::at(depth, "only one node can be the steward's"));
        }
    }
    if nodes.is_empty() {
        return Err(Mistake::at(tables, "a scenario needs at least one [[nodes]] table"));
    }
    Ok(nodes)
}

fn plan_one(table: &NodeTable, params: &Params, folder: &Path) -> Checked<NodePlan> {
    check_name(&table.name)?;
    let flags: &[Name] = table.flags.as_ref().map_or(&[], |flags| flags.get_ref());
    for flag in flags {
        check_not_reserved(flag)?;
    }
    let max_rate = match &table.max_rate {
        Some(rate) => check_rate(*rate.get_ref()).map_err(|cause| Mistake::at(rate, cause))?,
        None => 0.0,
    };
    Ok(NodePlan {
        name: table.name.get_ref().clone(),
        kind: table.name.get_ref().clone(),
        params: match &table.chain {
            Some(name) => own_chain(name, params, folder)?,
            None => params.clone(),
        },
        binary: match &table.binary {
            Some(name) => find_binary(name.get_ref(), folder),
            None => binary("zpu-node"),
        },
        flags: flags.iter().map(|flag| flag.get_ref().clone()).collect(),
        max_rate,
        steward_depth: table.steward_depth.as_ref().map(|depth| *depth.get_ref()),
        is_stopped: table.stopped,
    })
}

/// A name goes into file names and into a spreadsheet, where a leading sign would start a formula.
fn check_name(name: &Name) -> Checked<()> {
    let text = name.get_ref();
    let is_allowed = |sign: char| sign.is_ascii_alphanumeric() || sign == '-' || sign == '_';
    let starts_well = text.starts_with(|sign: char| sign.is_ascii_alphanumeric());
    if starts_well && text.len() <= MAX_NAME && text.chars().all(is_allowed) {
        return Ok(());
    }
    let cause = format!(
        "a name has up to {MAX_NAME} of A-Z, a-z, 0-9, `-` and `_`, and starts with a letter or a digit"
    );
    Err(Mistake::at(name, cause))
}

fn check_not_reserved(flag: &Name) -> Checked<()> {
    let name = flag.get_ref().split(['=', ' ']).next().unwrap_or_default();
    match RESERVED_FLAGS.iter().find(|(flags, _)| flags.contains(&name)) {
        Some((_, advice)) => Err(Mistake::at(flag, format!("leave out {name}: {advice}"))),
        None => Ok(()),
    }
}

/// A rate of 0 does not mine.
pub(super) fn check_rate(rate: f64) -> Result<f64, String> {
    if rate != 0.0 && !(1.0..=MAX_RATE).contains(&rate) {
        return Err(format!("`max_rate` is 0, or from 1 to 1e12 attempts a second, not {rate}"));
    }
    if rate.fract() != 0.0 {
        return Err(format!("`max_rate` is a whole number of attempts a second, not {rate}"));
    }
    Ok(rate)
}

fn own_chain(name: &Name, common: &Params, folder: &Path) -> Checked<Params> {
    let own = chain::read(name.get_ref(), folder)
        .map_err(|error| Mistake::at(name, format!("{error:#}")))?;
    if own.genesis() != common.genesis() {
        let cause = "this node's chain has another genesis than the scenario's, so they would never \
                     connect. The scenario's `chain` goes above the first [[nodes]]";
        return Err(Mistake::at(name, cause));
    }
    Ok(own)
}

/// A path is relative to the scenario. A bare name that is not beside it is looked up in `PATH`.
fn find_binary(name: &str, folder: &Path) -> PathBuf {
    let beside = folder.join(expand_home(name.into()));
    if name.contains('/') || beside.is_file() { beside } else { name.into() }
}

/// Has the node's own program read its flags and its spec, which starts nothing.
pub(super) fn try_settings(table: &NodeTable, nodes: &[NodePlan]) -> Checked<()> {
    let node = &nodes[find(nodes, &table.name, table.name.get_ref())?[0]];
    let about_program = |cause| Mistake::at(table.binary.as_ref().unwrap_or(&table.name), cause);
    let launch = Launch::new(&node.params).map_err(|error| about_program(format!("{error:#}")))?;
    let launch = launch.program(&node.binary);
    let output = launch.command().args(&node.flags).arg("--print-config").output();
    let output = output
        .map_err(|error| about_program(format!("cannot run {}: {error}", node.binary.display())))?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let complaint = complaint.split("\nUsage:").next().unwrap_or_default();
    let complaint = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    let cause =
        format!("the node refuses its settings: {}", complaint.trim_start_matches("error: "));
    Err(match &table.flags {
        Some(flags) => Mistake::at(flags, cause),
        None => about_program(cause),
    })
}

/// The node called `name`, or all those of the table that has this name. `place` is where it stands.
pub(super) fn find<T>(nodes: &[NodePlan], place: &Spanned<T>, name: &str) -> Checked<Vec<usize>> {
    let is_meant = |&index: &usize| nodes[index].name == name || nodes[index].kind == name;
    let found: Vec<usize> = (0..nodes.len()).filter(is_meant).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let known = nodes.iter().flat_map(|node| [node.kind.as_str(), node.name.as_str()]);
    let hint = match nearest(name, known) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None => {
            let names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
            format!("The nodes are {}", names.join(", "))
        }
    };
    Err(Mistake::at(place, format!("there is no node `{}`. {hint}", quote(name))))
}
