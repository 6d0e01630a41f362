//! What each plot of the report shows.

use super::{
    figures::FoundBlock,
    plot::{Plot, Series, Shape},
    summary::seconds_into,
};
use crate::devnet::{record::Record, scenario::Scenario};

/// The time of one block says little, so it is also shown as a mean over this many.
const MEAN_OF_BLOCKS: usize = 10;

pub(super) fn all(scenario: &Scenario, record: &Record, found: &[FoundBlock]) -> Vec<Plot> {
    let (best, stale): (Vec<_>, Vec<_>) = found.iter().partition(|found| found.is_on_best_chain);
    vec![
        heights(scenario, record),
        difficulty(record, &best, &stale),
        block_time(record, &best),
        spreading(record, &best),
        stale_blocks(record, &stale),
        reorganisations(scenario, record),
    ]
}

fn series(name: &str, shape: Shape, points: Vec<(f64, f64)>) -> Series {
    Series { name: name.into(), shape, points }
}

/// A value for each block that has one, at the time when the block was found.
fn by_block(
    record: &Record,
    blocks: &[&FoundBlock],
    value: fn(&FoundBlock) -> Option<u64>,
) -> Vec<(f64, f64)> {
    let point =
        |found: &&FoundBlock| Some((seconds_into(record, found.found_ms), value(found)? as f64));
    blocks.iter().filter_map(point).collect()
}

fn heights(scenario: &Scenario, record: &Record) -> Plot {
    let mut lines = Vec::new();
    for (plan, node) in scenario.nodes.iter().zip(&record.nodes) {
        let tips = node.tips.iter().map(|tip| (seconds_into(record, tip.at_ms), tip.height as f64));
        let mut points: Vec<_> = tips.collect();
        if let Some(&(_, height)) = points.last()
            && node.was_running(record.time_ms.end)
        {
            points.push((seconds_into(record, record.time_ms.end), height));
        }
        lines.push(series(&plan.kind, Shape::Steps, points));
    }
    Plot {
        title: "Height",
        caption: "The tip of each node. Lines part where nodes stand still or follow other branches.",
        least_top: 5.0,
        series: lines,
    }
}

fn difficulty(record: &Record, best: &[&FoundBlock], stale: &[&FoundBlock]) -> Plot {
    let of = |blocks| by_block(record, blocks, |found| Some(found.block.difficulty));
    Plot {
        title: "Difficulty",
        caption: "The attempts that each block was expected to take.",
        least_top: 5.0,
        series: vec![
            series("best chain", Shape::Line, of(best)),
            series("stale", Shape::Dots, of(stale)),
        ],
    }
}

fn block_time(record: &Record, best: &[&FoundBlock]) -> Plot {
    let found_s: Vec<f64> = best.iter().map(|found| seconds_into(record, found.found_ms)).collect();
    let mean_over = |blocks: usize| {
        let mean = |window: &[f64]| (window[blocks], (window[blocks] - window[0]) / blocks as f64);
        found_s.windows(blocks + 1).map(mean).collect()
    };
    Plot {
        title: "Block time",
        caption: "Seconds from one block of the best chain to the next.",
        least_top: 0.01,
        series: vec![
            series("each block", Shape::Dots, mean_over(1)),
            series(&format!("mean of {MEAN_OF_BLOCKS}"), Shape::Line, mean_over(MEAN_OF_BLOCKS)),
        ],
    }
}

fn spreading(record: &Record, best: &[&FoundBlock]) -> Plot {
    Plot {
        title: "Time to spread",
        caption: "Milliseconds until so many of the running nodes had each block of the best chain.",
        least_top: 5.0,
        series: vec![
            series("half", Shape::Dots, by_block(record, best, |found| found.to_half_ms)),
            series(
                "nine tenths",
                Shape::Dots,
                by_block(record, best, |found| found.to_nine_tenths_ms),
            ),
        ],
    }
}

fn stale_blocks(record: &Record, stale: &[&FoundBlock]) -> Plot {
    let mut points = Vec::new();
    if !stale.is_empty() {
        points.push((0.0, 0.0));
        for (count, found) in (1..).zip(stale) {
            points.push((seconds_into(record, found.found_ms), f64::from(count)));
        }
        points.push((seconds_into(record, record.time_ms.end), stale.len() as f64));
    }
    Plot {
        title: "Stale blocks",
        caption: "Blocks found so far that are not on the best chain at the end.",
        least_top: 5.0,
        series: vec![series("stale", Shape::Steps, points)],
    }
}

fn reorganisations(scenario: &Scenario, record: &Record) -> Plot {
    let mut dots = Vec::new();
    for (plan, node) in scenario.nodes.iter().zip(&record.nodes) {
        let changes = node.reorganisations.iter();
        let points =
            changes.map(|change| (seconds_into(record, change.at_ms), change.depth as f64));
        dots.push(series(&plan.kind, Shape::Dots, points.collect()));
    }
    Plot {
        title: "Reorganisations",
        caption: "How many blocks a node gave up, each time that it changed its branch.",
        least_top: 5.0,
        series: dots,
    }
}
