//! One row for each node, from which every output is made.

use serde::Serialize;
use zpu_consensus::{Hash, Params};
use zpu_p2p::{
    Census, Multiaddr, PeerId, Sighting,
    wire::{Offer, StatusMessage},
};

use crate::multiaddr::is_relayed;

const SERVICES: [(u64, &str); 3] =
    [(Offer::BLOCKS, "blocks"), (Offer::MEMPOOL, "mempool"), (Offer::SNAPSHOTS, "snapshots")];

/// How the census got through to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Reach {
    Direct,
    Relayed,
    Unreachable,
}

impl Reach {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Relayed => "relayed",
            Self::Unreachable => "unreachable",
        }
    }
}

/// What a node has not told is `None`.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Row {
    pub(super) peer_id: String,
    pub(super) reach: Reach,
    /// Where it has answered, or else where it is said to be.
    pub(super) addresses: Vec<Multiaddr>,
    pub(super) version: Option<String>,
    pub(super) height: Option<u64>,
    pub(super) best_hash: Option<Hash>,
    /// In decimal, as in the API.
    pub(super) total_work: Option<String>,
    pub(super) caught_up: Option<bool>,
    pub(super) services: Vec<&'static str>,
    pub(super) earliest_body: Option<u64>,
    /// The height of the upgrade that it expects next.
    pub(super) next_upgrade: Option<u64>,
    /// Whether it knows the next upgrade of our spec.
    pub(super) knows_next_upgrade: Option<bool>,
    /// It has no slot for another peer.
    pub(super) full: bool,
    /// Why it could not be reached.
    pub(super) error: Option<String>,
}

/// The nodes that can be dialled come first. `upgrade` is the height of the network's next upgrade.
pub(super) fn rows(census: &Census, params: &Params, upgrade: Option<u64>) -> Vec<Row> {
    let mut rows: Vec<Row> =
        census.nodes.iter().map(|(peer, sighting)| row(peer, sighting, params, upgrade)).collect();
    rows.sort_by_key(|row| row.reach);
    rows
}

fn row(peer: &PeerId, sighting: &Sighting, params: &Params, upgrade: Option<u64>) -> Row {
    let mut addresses = sighting.reached_at.clone();
    let reach = if addresses.is_empty() {
        addresses.clone_from(&sighting.addresses);
        Reach::Unreachable
    } else if addresses.iter().all(is_relayed) {
        Reach::Relayed
    } else {
        addresses.retain(|address| !is_relayed(address));
        Reach::Direct
    };
    let answer = sighting.answer.clone().unwrap_or_default();
    let said = answer.status;
    let services = said.map_or(0, |said| said.offer.services);
    Row {
        peer_id: peer.to_string(),
        reach,
        addresses,
        version: answer.agent,
        height: said.map(|said| said.status.height),
        best_hash: said.map(|said| said.status.best_hash),
        total_work: said.map(|said| said.status.total_work.to_string()),
        caught_up: said.map(|said| said.offer.has_caught_up),
        services: SERVICES
            .iter()
            .filter(|(bit, _)| services & bit != 0)
            .map(|(_, name)| *name)
            .collect(),
        earliest_body: said.map(|said| said.offer.earliest_body),
        next_upgrade: said.and_then(|said| said.upgrades?.next),
        knows_next_upgrade: said
            .zip(upgrade)
            .and_then(|(said, upgrade)| knows(&said, params, upgrade)),
        full: answer.is_full,
        error: sighting.failure.clone().filter(|_| reach == Reach::Unreachable),
    }
}

/// Whether a node knows of the upgrade at height `upgrade`. A node names only its next upgrade, so
/// this is `None` for one that has not reached an earlier upgrade yet.
fn knows(said: &StatusMessage, params: &Params, upgrade: u64) -> Option<bool> {
    let height = said.status.height;
    let Some(upgrades) = said.upgrades else { return Some(false) };
    if upgrades.digest != params.upgrades_digest(height) {
        return Some(false);
    }
    if height >= upgrade {
        return Some(true);
    }
    if params.next_upgrade(height) != Some(upgrade) {
        return None;
    }
    Some(upgrades.next == Some(upgrade))
}
