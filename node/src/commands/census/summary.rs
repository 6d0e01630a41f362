//! The census in a few figures.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use zpu_consensus::{Hash, Params};
use zpu_p2p::Census;

use super::rows::{Reach, Row};

/// A node is at the tip if its height is within this of the network's, beyond the blocks that are
/// to be expected while the census is taken.
const TIP_TOLERANCE: u64 = 6;

#[derive(Debug, Default, Serialize)]
pub(super) struct Summary {
    pub(super) chain: String,
    pub(super) genesis_hash: Hash,
    pub(super) elapsed_s: f64,
    pub(super) nodes: usize,
    pub(super) direct: usize,
    pub(super) relayed: usize,
    pub(super) unreachable: usize,
    /// The median of the nodes that have caught up, so that no single claim moves it far.
    pub(super) height: Option<u64>,
    #[serde(skip)]
    pub(super) tolerance: u64,
    pub(super) at_tip: usize,
    /// Nodes at the tip that keep every block.
    pub(super) archives: usize,
    /// How many nodes run each version.
    pub(super) versions: BTreeMap<String, usize>,
    /// The height of the first upgrade of our spec above `height`.
    pub(super) next_upgrade: Option<u64>,
    pub(super) know_next_upgrade: usize,
    pub(super) miss_next_upgrade: usize,
}

impl Summary {
    /// Where the network stands. [`Summary::counting`] adds the counts.
    pub(super) fn new(census: &Census, params: &Params, elapsed: Duration) -> Self {
        let statuses = census.nodes.values().filter_map(|node| node.answer.as_ref()?.status);
        let mut heights: Vec<u64> = statuses
            .filter(|said| said.offer.has_caught_up)
            .map(|said| said.status.height)
            .collect();
        heights.sort_unstable();
        let height = heights.get(heights.len() / 2).copied();
        let block_time_ms = params.rules(height.unwrap_or(0)).block_time_ms;
        Self {
            chain: params.name.clone(),
            genesis_hash: params.genesis().hash,
            elapsed_s: elapsed.as_secs_f64(),
            height,
            tolerance: TIP_TOLERANCE + elapsed.as_millis() as u64 / u64::from(block_time_ms),
            next_upgrade: params.next_upgrade(height.unwrap_or(0)),
            ..Self::default()
        }
    }

    pub(super) fn counting(mut self, rows: &[Row]) -> Self {
        self.nodes = rows.len();
        for row in rows {
            match row.reach {
                Reach::Direct => self.direct += 1,
                Reach::Relayed => self.relayed += 1,
                Reach::Unreachable => self.unreachable += 1,
            }
            if self.is_at_tip(row) {
                self.at_tip += 1;
                self.archives += usize::from(row.earliest_body == Some(0));
            }
            if let Some(version) = &row.version {
                *self.versions.entry(version.clone()).or_default() += 1;
            }
            match row.knows_next_upgrade {
                Some(true) => self.know_next_upgrade += 1,
                Some(false) => self.miss_next_upgrade += 1,
                None => {}
            }
        }
        self
    }

    pub(super) fn is_at_tip(&self, row: &Row) -> bool {
        let distance = self.height.zip(row.height).map(|(network, own)| network.abs_diff(own));
        row.caught_up == Some(true) && distance.is_some_and(|distance| distance <= self.tolerance)
    }
}
