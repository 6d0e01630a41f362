//! What the record says of each block, and the statistics that are taken over those.

use std::collections::{HashMap, HashSet};

use zpu_consensus::Hash;

use crate::devnet::{
    chain::coinbase,
    record::{Block, Record},
};

/// One block that was found during the run.
pub(super) struct FoundBlock<'a> {
    pub(super) block: &'a Block,
    pub(super) found_ms: u64,
    /// The node whose miner found it.
    pub(super) miner: Option<usize>,
    pub(super) is_on_best_chain: bool,
    /// The time until half of the nodes that were running had it, if they ever did.
    pub(super) to_half_ms: Option<u64>,
    /// The same for nine tenths.
    pub(super) to_nine_tenths_ms: Option<u64>,
}

/// The nodes that ran until the end.
pub(super) fn survivors(record: &Record) -> Vec<usize> {
    (0..record.nodes.len())
        .filter(|&node| record.nodes[node].was_running(record.time_ms.end))
        .collect()
}

/// The tip that most nodes ended at, and of several such the heaviest. The heaviest of all would not
/// do, because pins and upgrades can keep nodes from it.
pub(super) fn best_tip(record: &Record) -> Option<Hash> {
    let mut voters = survivors(record);
    if voters.is_empty() {
        voters = (0..record.nodes.len()).collect();
    }
    let tips: Vec<Hash> = voters.iter().filter_map(|&node| Some(record.tip(node)?.hash)).collect();
    let weight = |hash: &Hash| {
        let holders = tips.iter().filter(|tip| *tip == hash).count();
        (holders, record.blocks.get(hash).map(|block| block.total_work))
    };
    tips.iter().copied().max_by_key(weight)
}

/// Every block, in the order of finding.
pub(super) fn found_blocks(record: &Record) -> Vec<FoundBlock<'_>> {
    let best_chain = best_tip(record).into_iter().flat_map(|tip| record.chain(tip));
    let best_chain: HashSet<Hash> = best_chain.map(|block| block.hash).collect();
    let miners: HashMap<_, _> =
        (0..record.nodes.len()).map(|node| (coinbase(node), node)).collect();
    let mut found = Vec::new();
    for block in record.blocks.values() {
        let Some(found_ms) = record.found_ms(&block.hash) else { continue };
        let delays = Delays::of(record, &block.hash, found_ms);
        found.push(FoundBlock {
            block,
            found_ms,
            miner: miners.get(&block.miner).copied(),
            is_on_best_chain: best_chain.contains(&block.hash),
            to_half_ms: delays.to_reach(5),
            to_nine_tenths_ms: delays.to_reach(9),
        });
    }
    found.sort_by_key(|found| (found.found_ms, found.block.height));
    found
}

/// How long one block took to the nodes that were running when it was found.
struct Delays {
    ascending_ms: Vec<u64>,
    running: usize,
}

impl Delays {
    fn of(record: &Record, hash: &Hash, found_ms: u64) -> Self {
        let mut ascending_ms = Vec::new();
        for (&node, arrival) in &record.arrivals[hash] {
            if record.nodes[node].was_running(found_ms) {
                ascending_ms.push(arrival.at_ms - found_ms);
            }
        }
        ascending_ms.sort_unstable();
        let running = record.nodes.iter().filter(|node| node.was_running(found_ms)).count();
        Self { ascending_ms, running }
    }

    /// The time until so many tenths of those nodes had the block, if they ever did.
    fn to_reach(&self, tenths: usize) -> Option<u64> {
        let needed = (self.running * tenths).div_ceil(10);
        self.ascending_ms.get(needed.checked_sub(1)?).copied()
    }
}

/// The least of `values` that this share of them does not exceed.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() as f64 * share).ceil() as usize;
    values.get(rank.saturating_sub(1)).copied()
}

pub(super) fn median(values: impl IntoIterator<Item = u64>) -> Option<f64> {
    quantile(values.into_iter().map(|value| value as f64), 0.5)
}

/// The share of the power that this node's miner had at that time, if anybody was mining.
pub(super) fn share_of_power(record: &Record, node: usize, at_ms: u64) -> Option<f64> {
    let mut own = 0.0;
    let mut all = 0.0;
    for period in record.mining.iter().filter(|period| period.time_ms.contains(&at_ms)) {
        all += period.max_rate;
        if period.node == node {
            own += period.max_rate;
        }
    }
    if all > 0.0 { Some(own / all) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devnet::record::tests::{hash, spread};

    #[test]
    fn spreading_is_timed_over_the_nodes_that_were_running() {
        let mut record = Record::new(5, 0);
        record.nodes[4].downtimes.push(0..5000);
        record.time_ms.end = 9000;
        spread(&mut record, 1, 0, &[(0, 1000), (1, 1200), (2, 1400), (3, 1600), (4, 5100)]);
        spread(&mut record, 2, 1, &[(3, 6000), (2, 6100), (1, 6300)]);
        let found = found_blocks(&record);
        assert_eq!([found[0].to_half_ms, found[0].to_nine_tenths_ms], [Some(200), Some(600)]);
        assert_eq!([found[1].to_half_ms, found[1].to_nine_tenths_ms], [Some(300), None]);
        assert_eq!(found[1].miner, Some(3));
    }

    #[test]
    fn the_best_chain_is_that_of_most_nodes_though_another_is_heavier() {
        let mut record = Record::new(3, 0);
        spread(&mut record, 1, 0, &[(0, 10), (1, 20)]);
        spread(&mut record, 2, 0, &[(2, 30)]);
        spread(&mut record, 3, 2, &[(2, 40)]);
        assert_eq!(best_tip(&record), Some(hash(1)));

        record.nodes[1].downtimes.push(0..u64::MAX);
        assert_eq!(best_tip(&record), Some(hash(3)));
    }
}
