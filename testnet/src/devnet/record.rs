//! All that an experiment has seen. Times are in milliseconds since 1970, as the nodes give them.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use serde::{Deserialize, Serialize};
use zpu_consensus::{Address, Hash};

/// What every release's API says of a block.
#[derive(Clone, Deserialize)]
pub(super) struct Block {
    pub(super) hash: Hash,
    pub(super) parent: Hash,
    pub(super) height: u64,
    pub(super) miner: Address,
    #[serde(deserialize_with = "from_text")]
    pub(super) difficulty: u64,
    #[serde(deserialize_with = "from_text")]
    pub(super) total_work: u128,
    pub(super) transaction_count: u64,
}

/// When a node first had a block.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) at_ms: u64,
    pub(super) clock: Clock,
}

/// Who took the time.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Clock {
    /// The node, as `first_seen_ms`.
    Node,
    /// The devnet, when the node announced its new tip. That is all there is for a node that does
    /// not give `first_seen_ms`.
    Devnet,
}

#[derive(Clone, Copy)]
pub(super) struct Tip {
    pub(super) at_ms: u64,
    pub(super) hash: Hash,
    pub(super) height: u64,
}

pub(super) struct Reorganisation {
    pub(super) at_ms: u64,
    pub(super) depth: u64,
}

/// One node's part of the record.
#[derive(Default)]
pub(super) struct NodeRecord {
    /// Oldest first.
    pub(super) tips: Vec<Tip>,
    pub(super) reorganisations: Vec<Reorganisation>,
    /// When it was stopped. A period that has not ended goes on to `u64::MAX`.
    pub(super) downtimes: Vec<Range<u64>>,
}

impl NodeRecord {
    pub(super) fn was_running(&self, at_ms: u64) -> bool {
        !self.downtimes.iter().any(|downtime| downtime.contains(&at_ms))
    }
}

/// A time for which a node's miner ran at one rate.
pub(super) struct MiningPeriod {
    pub(super) node: usize,
    pub(super) max_rate: f64,
    pub(super) time_ms: Range<u64>,
    /// As the miner counted them.
    pub(super) attempts: u64,
}

/// An event of the timeline that has happened.
pub(super) struct RecordedEvent {
    pub(super) at_ms: u64,
    pub(super) description: String,
    pub(super) verdict: Option<Verdict>,
}

/// What became of an expectation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Met,
    Failed,
    /// The run ended first.
    Open,
}

/// How busy the machine was.
#[derive(Default)]
pub(super) struct MachineLoad {
    /// For each second, the share of all cores' time that was in use. Only Linux tells.
    pub(super) cpu_shares: Vec<f64>,
    /// How late a sleeping thread woke, each time.
    pub(super) late_wake_ups_ms: Vec<f64>,
    /// The most that all nodes had resident, each at its own peak. Only Linux tells.
    pub(super) node_memory_bytes: u64,
}

#[derive(Default)]
pub(super) struct Record {
    /// From the start of the timeline to the end of the run.
    pub(super) time_ms: Range<u64>,
    /// All but genesis.
    pub(super) blocks: HashMap<Hash, Block>,
    /// For each block, by node.
    pub(super) arrivals: HashMap<Hash, BTreeMap<usize, Arrival>>,
    pub(super) nodes: Vec<NodeRecord>,
    pub(super) mining: Vec<MiningPeriod>,
    pub(super) events: Vec<RecordedEvent>,
    pub(super) machine: MachineLoad,
    /// Why the run ended before its time.
    pub(super) failure: Option<String>,
}

impl Record {
    pub(super) fn new(node_count: usize, now_ms: u64) -> Self {
        let nodes = (0..node_count).map(|_| NodeRecord::default()).collect();
        Self { nodes, time_ms: now_ms..now_ms, ..Self::default() }
    }

    pub(super) fn has_arrived(&self, hash: &Hash, node: usize) -> bool {
        self.arrivals.get(hash).is_some_and(|arrivals| arrivals.contains_key(&node))
    }

    pub(super) fn add_arrival(&mut self, block: Block, node: usize, arrival: Arrival) {
        self.arrivals.entry(block.hash).or_default().entry(node).or_insert(arrival);
        self.blocks.insert(block.hash, block);
    }

    /// When the first node had this block.
    pub(super) fn found_ms(&self, hash: &Hash) -> Option<u64> {
        self.arrivals.get(hash)?.values().map(|arrival| arrival.at_ms).min()
    }

    pub(super) fn tip(&self, node: usize) -> Option<Tip> {
        self.nodes[node].tips.last().copied()
    }

    /// The block `hash` and its ancestors, highest first, as far as they are known.
    pub(super) fn chain(&self, hash: Hash) -> impl Iterator<Item = &Block> {
        std::iter::successors(self.blocks.get(&hash), |block| self.blocks.get(&block.parent))
    }

    /// Whether these nodes have one tip, or all build on a block that was found at `since_ms` or
    /// later. While blocks come faster than they spread, the second is the most that nodes can do.
    pub(super) fn have_agreed(&self, nodes: &[usize], since_ms: u64) -> bool {
        let tips: Option<Vec<Tip>> = nodes.iter().map(|&node| self.tip(node)).collect();
        let Some(tips) = tips else { return false };
        let Some(lowest) = tips.iter().min_by_key(|tip| tip.height) else { return false };
        if tips.iter().all(|tip| tip.hash == lowest.hash) {
            return true;
        }
        let is_recent =
            |block: &&Block| self.found_ms(&block.hash).is_some_and(|ms| ms >= since_ms);
        let Some(oldest) = self.chain(lowest.hash).take_while(is_recent).last() else {
            return false;
        };
        tips.iter().all(|tip| {
            let same_height = self.chain(tip.hash).find(|block| block.height == oldest.height);
            same_height.is_some_and(|block| block.hash == oldest.hash)
        })
    }
}

/// The API gives large numbers as text.
fn from_text<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::devnet::chain::coinbase;

    pub(crate) fn hash(number: u8) -> Hash {
        Hash([number; 32])
    }

    /// Block `number`, a child of block `parent`, becomes the tip of each node at its time. The
    /// first of them has mined it. Block 0 is genesis.
    pub(crate) fn spread(record: &mut Record, number: u8, parent: u8, times: &[(usize, u64)]) {
        let height = record.blocks.get(&hash(parent)).map_or(1, |parent| parent.height + 1);
        let block = Block {
            hash: hash(number),
            parent: hash(parent),
            height,
            miner: coinbase(times[0].0),
            difficulty: 10,
            total_work: u128::from(height) * 10,
            transaction_count: 0,
        };
        for &(node, at_ms) in times {
            record.add_arrival(block.clone(), node, Arrival { at_ms, clock: Clock::Node });
            record.nodes[node].tips.push(Tip { at_ms, hash: block.hash, height });
        }
    }

    #[test]
    fn nodes_agree_on_one_tip_or_on_a_block_found_since() {
        let mut record = Record::new(2, 0);
        spread(&mut record, 1, 0, &[(0, 100), (1, 150)]);
        assert!(record.have_agreed(&[0, 1], 1000));

        // A node that stands still below the others has not agreed to anything new.
        spread(&mut record, 2, 1, &[(0, 1100)]);
        assert!(!record.have_agreed(&[0, 1], 1000));
        spread(&mut record, 3, 1, &[(1, 1200)]);
        assert!(!record.have_agreed(&[0, 1], 1000));

        spread(&mut record, 4, 2, &[(0, 1300), (1, 1400)]);
        spread(&mut record, 5, 4, &[(0, 1350)]);
        assert!(record.have_agreed(&[0, 1], 1000));
        assert!(!record.have_agreed(&[0, 1], 1301));
    }
}
