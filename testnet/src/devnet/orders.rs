//! What a running devnet does for each order.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use zpu_api::Status;

use super::{
    control::{Group, Order},
    network::{Network, State},
    numbered::{NumberedNetwork, Role},
    output::Report,
    view::{self, Mined},
};
use crate::wait_for_condition;

/// A new block takes a moment to reach every node.
const SPREADING: Duration = Duration::from_secs(1);
const MEETING: Duration = Duration::from_secs(60);

pub(super) fn carry_out(numbered: &mut NumberedNetwork, order: Order) -> Result<Report> {
    let count = numbered.network.nodes.len();
    let known = |node: usize| {
        ensure!(node < count, "there is no node {node}: they are numbered from 0 to {}", count - 1);
        Ok(node)
    };
    let mut patience = SPREADING;
    match order {
        Order::Status(_) => {}
        Order::Add { mine, .. } => {
            ensure!(
                numbered.network.groups.is_empty(),
                "a new node would join the groups: heal the devnet first"
            );
            numbered.add(if mine { Role::Miner } else { Role::Follower })?;
            patience = MEETING;
        }
        Order::Stop(which) => numbered.stop(known(which.node)?)?,
        Order::Start(which) => numbered.start(known(which.node)?)?,
        Order::Partition { groups, .. } => {
            let mut left: Vec<_> = (0..count).collect();
            let mut groups: Vec<_> = groups.into_iter().map(|Group(nodes)| nodes).collect();
            for &node in groups.iter().flatten() {
                ensure!(left.contains(&known(node)?), "node {node} is named twice");
                left.retain(|&other| other != node);
            }
            if !left.is_empty() {
                groups.push(left);
            }
            ensure!(groups.len() > 1, "that group has every node, and so cuts nothing off");
            numbered.divide(groups)?;
        }
        Order::Heal(_) => {
            numbered.divide(Vec::new())?;
            patience = MEETING;
        }
    }
    report(&mut numbered.network, patience)
}

fn agree<T: PartialEq>(states: &[State], on: fn(&Status) -> T) -> bool {
    let values: Vec<_> = states.iter().filter_map(State::status).map(on).collect();
    !values.is_empty() && values.iter().all(|value| *value == values[0])
}

/// The nodes' states, once they have the same work or `patience` is over.
fn report(network: &mut Network, patience: Duration) -> Result<Report> {
    let mut states = Vec::new();
    let settled = || {
        states = network.states()?;
        Ok(agree(&states, |status| status.total_work))
    };
    wait_for_condition("the tips to meet", patience, settled).ok();
    let equal = agree(&states, |status| status.best_hash);
    let node = |(index, (node, state)): (usize, (&crate::Node, &State))| {
        json!({
            "node": index,
            "running": !matches!(state, State::Ended(_)),
            "api": node.api().url(),
            "address": node.address(),
            "height": state.status().map(|status| status.height),
            "best_hash": state.status().map(|status| status.best_hash),
            "peers": state.status().map(|status| status.peers),
        })
    };
    let nodes = Value::from_iter(network.nodes.iter().zip(&states).enumerate().map(node));
    let mining = view::own_mining(network, &states);
    let mined: Vec<_> = mining.iter().map(|mining| mining.as_ref().map(Mined::from)).collect();
    let mut lines: Vec<_> =
        view::table(network, &states, &mined, "").into_iter().map(|(_, line)| line).collect();
    if !network.groups.is_empty() {
        lines.push(format!("It is cut into the groups {:?}.", network.groups));
    } else if !equal && agree(&states, |status| status.total_work) {
        lines.push(
            "The branches have equal work, and stay apart until one gets another block.".into(),
        );
    }
    let json = json!({ "equal": equal, "nodes": nodes, "groups": network.groups });
    Ok(Report { text: lines.join("\n"), json, failure: None })
}
