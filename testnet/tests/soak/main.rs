//! What shows only after a long life: `scripts/soak` runs the full size.
//!
//! Real nodes take blocks one at a time, far faster than the clock, with pruning, snapshot joins, rigs,
//! payments, reorganisations, readers and restarts at once. Nothing that they use may keep growing.

mod clients;
mod figures;
mod readers;
mod reverted;
mod tombstones;
mod usage;
mod world;

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::world::{Plan, World};

/// The longest that a start may take, after a kill too.
const LONGEST_START: Duration = Duration::from_secs(2);

#[test]
fn nothing_keeps_growing() -> Result<()> {
    let plan = Plan { blocks: 700, warm_up: 200, between_samples: 100, kept: 4096 };
    World::start(plan)?.live().map(drop)
}

#[test]
#[ignore = "takes minutes, and asserts on speed: scripts/soak runs it"]
fn long_nothing_keeps_growing_and_a_start_is_quick() -> Result<()> {
    let blocks: u64 = match std::env::var("ZPU_SOAK_BLOCKS") {
        Ok(text) => text.parse().context("ZPU_SOAK_BLOCKS is not a number")?,
        Err(_) => 30_000,
    };
    ensure!(blocks >= 1500, "ZPU_SOAK_BLOCKS must be 1500 or more");
    let plan = Plan {
        blocks,
        warm_up: blocks / 10,
        between_samples: blocks / 30,
        kept: blocks.clamp(4096, 25_000),
    };
    let slowest_start = World::start(plan)?.live()?;
    ensure!(slowest_start < LONGEST_START, "a start took {slowest_start:?}");
    Ok(())
}
