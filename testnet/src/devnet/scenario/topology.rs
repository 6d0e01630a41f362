//! Who is linked to whom: a scenario's `topology` and its `[[links]]`.

use std::{collections::BTreeMap, time::Duration};

use toml::Spanned;

use super::{
    file::{LinkTable, ScenarioFile, Topology},
    mistake::{Checked, Mistake, within},
    model::{LinkPlan, NodePlan},
    nodes::find,
};
use crate::devnet::{
    link::{MAX_DELAY_MS, Quality},
    network::MAX_NODES,
};

const DEFAULT_DEGREE: usize = 4;

/// The two ends of a link, the lower first.
type Ends = [usize; 2];

fn ends(one: usize, other: usize) -> Ends {
    [one.min(other), one.max(other)]
}

/// The links of the topology, and those of `[[links]]`, which add to them or change them.
pub(super) fn plan(file: &ScenarioFile, nodes: &[NodePlan]) -> Checked<Vec<LinkPlan>> {
    let usual = Quality {
        delay: delay(file.delay_ms.as_ref())?.unwrap_or_default(),
        bandwidth: file.bandwidth,
    };
    let mut links = BTreeMap::new();
    for ends in of_topology(file, nodes.len())? {
        links.insert(ends, usual);
    }
    let mut listed = Vec::new();
    for table in &file.links {
        let quality = Quality {
            delay: delay(table.delay_ms.as_ref())?.unwrap_or(usual.delay),
            bandwidth: table.bandwidth.or(usual.bandwidth),
        };
        for ends in of_table(table, nodes)? {
            if listed.contains(&ends) {
                let [one, other] = ends.map(|end| &nodes[end].name);
                let cause = format!("an earlier [[links]] joins {one} and {other} already");
                return Err(Mistake::at(&table.between, cause));
            }
            listed.push(ends);
            links.insert(ends, quality);
        }
    }
    let links: Vec<_> =
        links.into_iter().map(|(ends, quality)| LinkPlan { ends, quality }).collect();
    check_connected(file, nodes, &links)?;
    Ok(links)
}

fn delay(milliseconds: Option<&Spanned<u64>>) -> Checked<Option<Duration>> {
    let Some(milliseconds) = milliseconds else { return Ok(None) };
    Ok(Some(Duration::from_millis(within("delay_ms", milliseconds, 0..=MAX_DELAY_MS)?)))
}

fn of_topology(file: &ScenarioFile, count: usize) -> Checked<Vec<Ends>> {
    let topology = match &file.topology {
        Some(topology) => Some(*topology.get_ref()),
        None if file.links.is_empty() => Some(Topology::Mesh),
        None => None,
    };
    if topology != Some(Topology::Random) {
        if let Some(degree) = &file.degree {
            return Err(Mistake::at(degree, "`degree` is only for topology = \"random\""));
        }
        if let Some(seed) = &file.seed {
            return Err(Mistake::at(seed, "`seed` is only for topology = \"random\""));
        }
    }
    Ok(match topology {
        None => Vec::new(),
        Some(Topology::Mesh) => mesh(count),
        Some(Topology::Line) => (1..count).map(|node| [node - 1, node]).collect(),
        Some(Topology::Star) => (1..count).map(|node| [0, node]).collect(),
        Some(Topology::Random) => {
            let degree = match &file.degree {
                Some(degree) => within("degree", degree, 2..=usize::from(MAX_NODES) - 1)?,
                None => DEFAULT_DEGREE,
            };
            let seed = file.seed.as_ref().map_or(0, |seed| *seed.get_ref());
            random(count, degree, &mut fastrand::Rng::with_seed(seed))
        }
    })
}

fn mesh(count: usize) -> Vec<Ends> {
    (0..count).flat_map(|node| (0..node).map(move |before| [before, node])).collect()
}

/// A random tree, so that all are connected, and random links more until the mean degree is reached.
fn random(count: usize, degree: usize, rng: &mut fastrand::Rng) -> Vec<Ends> {
    let mut order: Vec<usize> = (0..count).collect();
    rng.shuffle(&mut order);
    let mut links: Vec<Ends> =
        (1..count).map(|place| ends(order[place], order[rng.usize(..place)])).collect();
    let mut spare = mesh(count);
    spare.retain(|ends| !links.contains(ends));
    rng.shuffle(&mut spare);
    let wanted = count * degree / 2;
    spare.truncate(wanted - links.len());
    links.extend(spare);
    links
}

/// Each node of the first name with each of the second.
fn of_table(table: &LinkTable, nodes: &[NodePlan]) -> Checked<Vec<Ends>> {
    let [first, second] = table.between.get_ref().as_slice() else {
        return Err(Mistake::at(&table.between, "a link is `between` two names"));
    };
    let mut pairs = Vec::new();
    for one in find(nodes, first, first.get_ref())? {
        for other in find(nodes, second, second.get_ref())? {
            if one != other && !pairs.contains(&ends(one, other)) {
                pairs.push(ends(one, other));
            }
        }
    }
    if pairs.is_empty() {
        return Err(Mistake::at(&table.between, "a node cannot be linked to itself"));
    }
    Ok(pairs)
}

fn check_connected(file: &ScenarioFile, nodes: &[NodePlan], links: &[LinkPlan]) -> Checked<()> {
    let mut reached = vec![0];
    let mut visited = 0;
    while let Some(&node) = reached.get(visited) {
        visited += 1;
        for link in links.iter().filter(|link| link.ends.contains(&node)) {
            let new = link.ends.into_iter().find(|end| !reached.contains(end));
            reached.extend(new);
        }
    }
    let Some(apart) = (0..nodes.len()).find(|node| !reached.contains(node)) else { return Ok(()) };
    let cause = format!(
        "no links lead from {} to {}. Add one, or name a `topology` for [[links]] to add to. To keep \
         nodes apart, use a `partition` at 0",
        nodes[0].name, nodes[apart].name
    );
    Err(match file.links.last() {
        Some(table) => Mistake::at(&table.between, cause),
        None => Mistake::at(&file.nodes, cause),
    })
}
