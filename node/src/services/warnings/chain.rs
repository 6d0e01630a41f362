//! Warnings about how the best chain grows.

use zpu_p2p::sync::State;
use zpu_support::time::format_duration;

use super::sources::Sources;
use crate::clock::unix_ms;

/// Chance makes a gap this long less than once in 10^13 blocks.
const STALL_BLOCK_TIMES: u64 = 30;
/// A deep reorganisation is old news once this many blocks have followed it.
const SETTLED_BLOCKS: u64 = 60;

pub(super) fn deep_reorganisation(sources: &Sources) -> Option<String> {
    let change = sources.chain.last_deep_change()?;
    if sources.chain.snapshot().tip().height() >= change.height + SETTLED_BLOCKS {
        return None;
    }
    Some(format!(
        "a reorganisation at height {} reverted {} blocks, with {} attempts of work: check the \
         payments that you count on",
        change.height, change.depth, change.work
    ))
}

pub(super) fn stalled(sources: &Sources) -> Option<String> {
    let params = sources.chain.params();
    let tip = *sources.chain.snapshot().tip();
    // Genesis may be stamped long before anyone mined.
    let since_ms = if tip.height() == 0 { sources.started_ms } else { tip.header.timestamp_ms };
    let age_ms = unix_ms().saturating_sub(since_ms);
    let is_syncing = sources.sync.progress().state == State::Syncing;
    let is_overdue = age_ms > STALL_BLOCK_TIMES * u64::from(params.block_time_ms) && !is_syncing;
    if !is_overdue || zpu_genesis::is_regtest(params) {
        return None;
    }
    Some(format!(
        "there has been no block for {}: nobody is mining, or this node is cut off from them",
        format_duration(age_ms as f64 / 1e3)
    ))
}
