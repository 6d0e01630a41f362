//! `summary.json`: the figures of a whole run, and whether they can be trusted.

use serde::Serialize;
use zpu_consensus::Hash;

use super::figures::{self, FoundBlock, median, quantile};
use crate::devnet::{
    record::{MachineLoad, MiningPeriod, Record, Verdict},
    scenario::Scenario,
};

/// A normal variable is within so many standard deviations of its mean 999 times in 1,000.
const DEVIATIONS: f64 = 3.29;
/// A second in which more of the cores' time is used has programs waiting for a core.
const FULL_CPU: f64 = 0.9;
/// The share of such seconds from which a run is not trusted.
const MOST_FULL_SECONDS: f64 = 0.1;
const MOST_LATENESS_MS: f64 = 20.0;
/// A miner below this share of its `max_rate` has changed the experiment.
const LEAST_SHARE_OF_RATE: f64 = 0.9;
/// A miner makes no attempts for about this long after it is started.
const MINER_START_S: f64 = 1.0;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub(super) scenario: String,
    pub(super) started_ms: u64,
    pub(super) seconds: f64,
    /// Why the run ended before its time.
    pub(super) ended_early: Option<String>,
    /// Whether all nodes that ran until the end had one tip.
    pub(super) equal: bool,
    pub(super) best_hash: Option<Hash>,
    /// On the best chain, without genesis.
    pub(super) blocks: usize,
    /// Found, and not on the best chain at the end.
    pub(super) stale: usize,
    pub(super) stale_share: Option<f64>,
    pub(super) payments: u64,
    pub(super) block_time_s: Option<f64>,
    /// Medians over the best chain.
    pub(super) to_half_ms: Option<f64>,
    pub(super) to_nine_tenths_ms: Option<f64>,
    /// Summed over the nodes.
    pub(super) reorganisations: usize,
    pub(super) deepest_reorganisation: u64,
    pub(super) miners: Vec<MinerSummary>,
    pub(super) nodes: Vec<NodeSummary>,
    pub(super) events: Vec<EventSummary>,
    pub(super) machine: MachineSummary,
    pub(super) trusted: bool,
    /// Why the figures are not trusted.
    pub(super) doubts: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct MinerSummary {
    pub(super) node: String,
    /// Both are means over the time for which it mined.
    pub(super) max_rate: f64,
    pub(super) attempts_per_s: f64,
    pub(super) found: usize,
    pub(super) stale: usize,
    /// Its share of all blocks found while the timeline's miners ran, stale ones too.
    pub(super) block_share: f64,
    /// The mean of its shares of the power when each of those was found.
    pub(super) power_share: f64,
    /// Where chance puts `block_share` 999 times in 1,000.
    pub(super) chance_range: [f64; 2],
    pub(super) within_chance: bool,
}

#[derive(Serialize)]
pub(super) struct NodeSummary {
    pub(super) name: String,
    pub(super) running: bool,
    pub(super) height: Option<u64>,
    pub(super) best_hash: Option<Hash>,
    /// The median time that other miners' blocks took to reach it.
    pub(super) arrival_ms: Option<f64>,
    pub(super) reorganisations: usize,
    pub(super) deepest_reorganisation: u64,
}

#[derive(Serialize)]
pub(super) struct EventSummary {
    pub(super) at_s: f64,
    pub(super) description: String,
    pub(super) verdict: Option<Verdict>,
}

#[derive(Serialize)]
pub(super) struct MachineSummary {
    pub(super) cores: usize,
    pub(super) mean_cpu_share: Option<f64>,
    pub(super) full_seconds: usize,
    /// How late a sleeping thread woke, in all but one case in twenty.
    pub(super) lateness_ms: Option<f64>,
    pub(super) node_memory_bytes: u64,
}

impl Summary {
    pub(super) fn new(scenario: &Scenario, record: &Record, found: &[FoundBlock]) -> Self {
        let best_chain: Vec<_> = found.iter().filter(|found| found.is_on_best_chain).collect();
        let best_hash = figures::best_tip(record);
        let names: Vec<&str> = scenario.nodes.iter().map(|node| node.name.as_str()).collect();
        let nodes: Vec<_> =
            (0..names.len()).map(|node| summarise_node(record, found, node, names[node])).collect();
        let miners = (0..names.len()).map(|node| summarise_miner(record, found, node, names[node]));
        let machine = summarise_machine(&record.machine);
        let doubts = doubts(record, &machine, &names);
        let stale = found.len() - best_chain.len();
        let chain_ms =
            best_chain.last().map(|last| last.found_ms.saturating_sub(record.time_ms.start));
        let events = record.events.iter().map(|event| EventSummary {
            at_s: seconds_into(record, event.at_ms),
            description: event.description.clone(),
            verdict: event.verdict,
        });
        Self {
            scenario: scenario.name.clone(),
            started_ms: record.time_ms.start,
            seconds: seconds_into(record, record.time_ms.end),
            ended_early: record.failure.clone(),
            equal: best_hash.is_some()
                && nodes.iter().all(|node| !node.running || node.best_hash == best_hash),
            best_hash,
            blocks: best_chain.len(),
            stale,
            stale_share: ratio(stale as f64, found.len()),
            payments: best_chain.iter().map(|found| found.block.transaction_count).sum(),
            block_time_s: chain_ms.and_then(|ms| ratio(ms as f64 / 1000.0, best_chain.len())),
            to_half_ms: median(best_chain.iter().filter_map(|found| found.to_half_ms)),
            to_nine_tenths_ms: median(
                best_chain.iter().filter_map(|found| found.to_nine_tenths_ms),
            ),
            reorganisations: nodes.iter().map(|node| node.reorganisations).sum(),
            deepest_reorganisation: nodes
                .iter()
                .map(|node| node.deepest_reorganisation)
                .max()
                .unwrap_or(0),
            miners: miners.flatten().collect(),
            nodes,
            events: events.collect(),
            machine,
            trusted: doubts.is_empty(),
            doubts,
        }
    }

    /// The main results, as sentences.
    pub(crate) fn findings(&self) -> Vec<String> {
        let mut lines = vec![
            self.agreement(),
            format!("Blocks on the best chain: {}. Stale: {}.", self.blocks, self.stale),
        ];
        if let (Some(half), Some(most)) = (self.to_half_ms, self.to_nine_tenths_ms) {
            lines.push(format!(
                "The median block reached half of the nodes in {half} ms, and nine tenths in {most} ms."
            ));
        }
        lines.extend(self.doubts.iter().map(|doubt| format!("Do not trust the figures: {doubt}.")));
        lines
    }

    pub(super) fn agreement(&self) -> String {
        let running = || self.nodes.iter().filter(|node| node.running);
        let all = running().count();
        let agreeing = running().filter(|node| node.best_hash == self.best_hash).count();
        if self.best_hash.is_none() {
            "No node got as far as a tip.".into()
        } else if self.equal {
            "All running nodes ended at one tip.".into()
        } else {
            format!("The nodes ended split: {agreeing} of {all} are at the best chain's tip.")
        }
    }

    /// Why the exit status is 1, if it is.
    pub(crate) fn why_it_failed(&self) -> Option<String> {
        if let Some(cause) = &self.ended_early {
            return Some(format!("the run ended early: {cause}"));
        }
        let failed = self.events.iter().filter(|event| event.verdict == Some(Verdict::Failed));
        let failed: Vec<_> =
            failed.map(|event| format!("at {:.0} s, {}", event.at_s, event.description)).collect();
        if failed.is_empty() {
            return None;
        }
        Some(format!("an expectation failed: {}", failed.join("; ")))
    }
}

pub(super) fn seconds_into(record: &Record, at_ms: u64) -> f64 {
    at_ms.saturating_sub(record.time_ms.start) as f64 / 1000.0
}

fn ratio(sum: f64, count: usize) -> Option<f64> {
    if count == 0 { None } else { Some(sum / count as f64) }
}

fn summarise_node(record: &Record, found: &[FoundBlock], node: usize, name: &str) -> NodeSummary {
    let own = &record.nodes[node];
    let from_others =
        found.iter().filter(|found| found.miner != Some(node) && own.was_running(found.found_ms));
    let delays = from_others.filter_map(|found| {
        let arrival = record.arrivals[&found.block.hash].get(&node)?;
        Some(arrival.at_ms - found.found_ms)
    });
    NodeSummary {
        name: name.into(),
        running: own.was_running(record.time_ms.end),
        height: record.tip(node).map(|tip| tip.height),
        best_hash: record.tip(node).map(|tip| tip.hash),
        arrival_ms: median(delays),
        reorganisations: own.reorganisations.len(),
        deepest_reorganisation: own
            .reorganisations
            .iter()
            .map(|change| change.depth)
            .max()
            .unwrap_or(0),
    }
}

/// Each block is a draw that a miner wins with its share of the power at that moment.
fn summarise_miner(
    record: &Record,
    found: &[FoundBlock],
    node: usize,
    name: &str,
) -> Option<MinerSummary> {
    let periods = || record.mining.iter().filter(|period| period.node == node);
    if periods().count() == 0 {
        return None;
    }
    let mut draws = 0;
    let mut wins = 0;
    let mut stale = 0;
    let mut expected_wins = 0.0;
    let mut variance = 0.0;
    for block in found {
        let Some(chance) = figures::share_of_power(record, node, block.found_ms) else { continue };
        draws += 1;
        expected_wins += chance;
        variance += chance * (1.0 - chance);
        if block.miner == Some(node) {
            wins += 1;
            if !block.is_on_best_chain {
                stale += 1;
            }
        }
    }
    // Half a block more makes up for counting in whole blocks.
    let margin = DEVIATIONS * variance.sqrt() + 0.5;
    let share = |blocks: f64| ratio(blocks, draws).unwrap_or(0.0).clamp(0.0, 1.0);
    let mined_s = periods().map(length_s).sum::<f64>().max(f64::MIN_POSITIVE);
    Some(MinerSummary {
        node: name.into(),
        max_rate: periods().map(|period| period.max_rate * length_s(period)).sum::<f64>() / mined_s,
        attempts_per_s: periods().map(|period| period.attempts as f64).sum::<f64>() / mined_s,
        found: wins,
        stale,
        block_share: share(wins as f64),
        power_share: share(expected_wins),
        chance_range: [share(expected_wins - margin), share(expected_wins + margin)],
        within_chance: (wins as f64 - expected_wins).abs() <= margin,
    })
}

fn length_s(period: &MiningPeriod) -> f64 {
    period.time_ms.end.saturating_sub(period.time_ms.start) as f64 / 1000.0
}

fn summarise_machine(load: &MachineLoad) -> MachineSummary {
    MachineSummary {
        cores: std::thread::available_parallelism().map_or(1, usize::from),
        mean_cpu_share: ratio(load.cpu_shares.iter().sum(), load.cpu_shares.len()),
        full_seconds: load.cpu_shares.iter().filter(|&&share| share > FULL_CPU).count(),
        lateness_ms: quantile(load.late_wake_ups_ms.iter().copied(), 0.95),
        node_memory_bytes: load.node_memory_bytes,
    }
}

fn doubts(record: &Record, machine: &MachineSummary, names: &[&str]) -> Vec<String> {
    let mut doubts = Vec::new();
    let seconds = record.machine.cpu_shares.len();
    if machine.full_seconds as f64 > MOST_FULL_SECONDS * seconds as f64 {
        let full = machine.full_seconds;
        doubts.push(format!(
            "the machine was too busy, with no core to spare in {full} of {seconds} seconds"
        ));
    }
    if let Some(lateness) = machine.lateness_ms.filter(|&lateness| lateness > MOST_LATENESS_MS) {
        doubts.push(format!("the machine was too busy, and its timers were {lateness:.0} ms late"));
    }
    for period in &record.mining {
        let least = LEAST_SHARE_OF_RATE * period.max_rate * (length_s(period) - MINER_START_S);
        if (period.attempts as f64) < least {
            doubts.push(format!(
                "the miner of {} made {:.0} attempts a second in place of {}, for lack of a core or of work",
                names[period.node],
                period.attempts as f64 / length_s(period),
                period.max_rate
            ));
        }
    }
    doubts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devnet::record::tests::spread;

    fn period(node: usize, max_rate: f64, attempts: u64) -> MiningPeriod {
        MiningPeriod { node, max_rate, time_ms: 0..100_000, attempts }
    }

    /// Node 0 has a quarter of the power, and finds the first `wins` of 200 blocks.
    fn quarter_miner(wins: u8) -> MinerSummary {
        let mut record = Record::new(2, 0);
        record.mining = vec![period(0, 100.0, 10_000), period(1, 300.0, 30_000)];
        for number in 1..=200 {
            let miner = usize::from(number > wins);
            let at_ms = u64::from(number) * 100;
            spread(&mut record, number, number - 1, &[(miner, at_ms), (1 - miner, at_ms + 5)]);
        }
        summarise_miner(&record, &figures::found_blocks(&record), 0, "small").unwrap()
    }

    #[test]
    fn a_share_of_blocks_is_held_to_the_binomial_range() {
        // The mean is 50 blocks, and the standard deviation is 6.12.
        let miner = quarter_miner(70);
        assert_eq!([miner.power_share, miner.block_share], [0.25, 0.35]);
        assert!(miner.within_chance && quarter_miner(30).within_chance);
        assert!(!quarter_miner(71).within_chance && !quarter_miner(29).within_chance);
    }

    #[test]
    fn full_cores_late_timers_and_a_slow_miner_each_raise_a_doubt() {
        let doubts_of = |change: fn(&mut Record)| {
            let mut record = Record::new(1, 0);
            record.machine.cpu_shares = [vec![0.5; 90], vec![1.0; 10]].concat();
            record.machine.late_wake_ups_ms = [vec![0.1; 95], vec![80.0; 5]].concat();
            record.mining = vec![period(0, 100.0, 9_000)];
            change(&mut record);
            doubts(&record, &summarise_machine(&record.machine), &["gpu"]).concat()
        };
        assert_eq!(doubts_of(|_| {}), "");
        assert!(
            doubts_of(|record| record.machine.cpu_shares[0] = 1.0).contains("11 of 100 seconds")
        );
        assert!(
            doubts_of(|record| record.machine.late_wake_ups_ms[0] = 80.0).contains("80 ms late")
        );
        assert!(
            doubts_of(|record| record.mining[0].attempts = 8_000).contains("gpu made 80 attempts")
        );
    }
}
