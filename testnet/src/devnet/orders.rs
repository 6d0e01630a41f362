//! What a running devnet does for each order.

use std::time::Duration;

use super::{
    control::{Group, Order},
    network::{Network, State, have_equal_work, have_one_tip, statuses_of},
    numbered::{NumberedNetwork, Role},
    output::Report,
    view,
};
use crate::wait_for_condition;
use anyhow::{Result, ensure};
use serde_json::json;

/// How long a report waits for the tips to meet, as a new block takes a moment to reach every node.
const SPREAD_TIMEOUT: Duration = Duration::from_secs(1);
/// The same after an order that leaves some nodes with blocks to fetch.
const SYNC_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn carry_out(numbered: &mut NumberedNetwork, order: Order) -> Result<Report> {
    let count = numbered.network.nodes.len();

    let mut timeout = SPREAD_TIMEOUT;
    match order {
        Order::Status(_) => {}
        Order::Add { mine, .. } => {
            ensure!(
                numbered.network.groups.is_empty(),
                "a new node would join the groups: heal the devnet first"
            );
            numbered.add(if mine { Role::Miner } else { Role::Follower })?;
            timeout = SYNC_TIMEOUT;
        }
        Order::Stop(which) => numbered.stop(existing(which.node, count)?)?,
        Order::Start(which) => numbered.start(existing(which.node, count)?)?,
        Order::Partition { groups, .. } => numbered.partition(complete_groups(groups, count)?)?,
        Order::Heal(_) => {
            numbered.partition(Vec::new())?;
            timeout = SYNC_TIMEOUT;
        }
    }
    report(&mut numbered.network, timeout)
}

/// `node`, if it is among the `count` nodes of the devnet.
fn existing(node: usize, count: usize) -> Result<usize> {
    ensure!(node < count, "there is no node {node}: they are numbered from 0 to {}", count - 1);
    Ok(node)
}

/// The groups that the user has named, and one more of the nodes that those leave out.
fn complete_groups(named: Vec<Group>, count: usize) -> Result<Vec<Vec<usize>>> {
    let mut left_out: Vec<_> = (0..count).collect();
    let mut groups: Vec<_> = named.into_iter().map(|Group(nodes)| nodes).collect();
    for &node in groups.iter().flatten() {
        existing(node, count)?;
        ensure!(left_out.contains(&node), "node {node} is named twice");
        left_out.retain(|&other| other != node);
    }
    if !left_out.is_empty() {
        groups.push(left_out);
    }
    ensure!(groups.len() > 1, "that group has every node, and so cuts nothing off");
    Ok(groups)
}

/// The nodes' states, once they have the same work or `timeout` is over.
fn report(network: &mut Network, timeout: Duration) -> Result<Report> {
    let mut states = Vec::new();
    let mut equal = false;
    let mut is_work_equal = false;
    let have_met = || {
        states = network.states()?;
        let statuses = statuses_of(&states);
        equal = !statuses.is_empty() && have_one_tip(&statuses);
        is_work_equal = !statuses.is_empty() && have_equal_work(&statuses);
        Ok(is_work_equal)
    };
    wait_for_condition("the tips to meet", timeout, have_met).ok();

    let mut nodes = Vec::new();
    for (index, (node, state)) in network.nodes.iter().zip(&states).enumerate() {
        nodes.push(json!({
            "node": index,
            "running": !matches!(state, State::Ended(_)),
            "api": node.api().url(),
            "address": node.address(),
            "height": state.status().map(|status| status.height),
            "best_hash": state.status().map(|status| status.best_hash),
            "peers": state.status().map(|status| status.peers),
        }));
    }
    let miner_figures = view::miner_figures(&view::own_mining(network, &states));
    let mut lines: Vec<_> = view::table(network, &states, &miner_figures, "")
        .into_iter()
        .map(|(_, line)| line)
        .collect();
    if !network.groups.is_empty() {
        lines.push(format!("It is cut into the groups {:?}.", network.groups));
    } else if !equal && is_work_equal {
        lines.push(
            "The branches have equal work, and stay apart until one gets another block.".into(),
        );
    }
    let json = json!({ "equal": equal, "nodes": nodes, "groups": network.groups });
    Ok(Report { text: lines.join("\n"), json, failure: None })
}
