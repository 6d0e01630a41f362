//! Writes the three files of results.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use zpu_consensus::Hash;
use zpu_support::durable;

use super::{
    figures::{self, FoundBlock},
    page,
    summary::Summary,
};
use crate::devnet::{
    record::{Clock, Record},
    scenario::Scenario,
};

const BLOCKS: &str = "blocks.csv";
const SUMMARY: &str = "summary.json";
pub(crate) const PAGE: &str = "report.html";
pub(crate) const FILES: [&str; 3] = [BLOCKS, SUMMARY, PAGE];

/// The headings of [`Row`]. A run without blocks has them too.
const COLUMNS: [&str; 10] = [
    "hash",
    "height",
    "node",
    "arrived_ms",
    "after_ms",
    "clock",
    "miner",
    "best_chain",
    "difficulty",
    "payments",
];

/// One block at one node.
#[derive(Serialize)]
struct Row<'a> {
    hash: Hash,
    height: u64,
    node: &'a str,
    arrived_ms: u64,
    after_ms: u64,
    clock: Clock,
    miner: Option<&'a str>,
    best_chain: bool,
    difficulty: u64,
    payments: u64,
}

/// Works out the results of a run, writes them into the folder `out`, and returns their summary.
pub(crate) fn write_files(out: &Path, scenario: &Scenario, record: &Record) -> Result<Summary> {
    let found = figures::found_blocks(record);
    let summary = Summary::new(scenario, record, &found);
    let page = page::render(scenario, record, &found, &summary);
    durable::replace(&out.join(BLOCKS), &blocks_csv(scenario, record, &found)?)?;
    durable::replace(&out.join(SUMMARY), &serde_json::to_vec_pretty(&summary)?)?;
    durable::replace(&out.join(PAGE), page.as_bytes())?;
    Ok(summary)
}

fn blocks_csv(scenario: &Scenario, record: &Record, blocks: &[FoundBlock]) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    let name = |node: usize| scenario.nodes[node].name.as_str();
    for found in blocks {
        for (&node, arrival) in &record.arrivals[&found.block.hash] {
            writer.serialize(Row {
                hash: found.block.hash,
                height: found.block.height,
                node: name(node),
                arrived_ms: arrival.at_ms,
                after_ms: arrival.at_ms - found.found_ms,
                clock: arrival.clock,
                miner: found.miner.map(name),
                best_chain: found.is_on_best_chain,
                difficulty: found.block.difficulty,
                payments: found.block.transaction_count,
            })?;
        }
    }
    Ok(writer.into_inner()?)
}
