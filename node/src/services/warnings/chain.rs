//! Warnings about how the best chain grows.

use zpu_api::ReorganisationRecord;
use zpu_p2p::sync::State;
use zpu_support::time::format_duration;

use super::sources::Sources;
use crate::clock::unix_ms;

/// Chance makes a gap this long less than once in 10^13 blocks.
const STALL_BLOCK_TIMES: u64 = 30;

pub(super) fn deep_reorganisation(sources: &Sources) -> Option<String> {
    let now_ms = unix_ms();
    let log = sources.chain.reorganisation_log();
    let deepest = log.alarming(now_ms)?;
    let mut text = describe(deepest, now_ms);
    // An operator who has seen to the deepest must still hear of the next.
    if let Some(latest) = log.deep_of_the_day(now_ms).last()
        && latest.number != deepest.number
    {
        text = format!("{}; and {text}", describe(latest, now_ms));
    }
    Some(format!("{text}. Check the payments that you count on: /v1/reorganisations lists them"))
}

fn describe(record: &ReorganisationRecord, now_ms: u64) -> String {
    format!(
        "{} ago a reorganisation reverted the {} blocks above height {}, with {} attempts of work \
         and {} payments that the new branch lacked",
        format_duration(now_ms.saturating_sub(record.time_ms) as f64 / 1e3),
        record.reverted,
        record.fork_height,
        record.reverted_work,
        record.unconfirmed
    )
}

pub(super) fn stalled(sources: &Sources) -> Option<String> {
    let params = sources.chain.params();
    let tip = *sources.chain.snapshot().tip();
    // Genesis may be stamped long before anyone mined.
    let since_ms = if tip.height() == 0 { sources.started_ms } else { tip.header.timestamp_ms };
    let age_ms = unix_ms().saturating_sub(since_ms);
    let is_syncing = sources.sync.progress().state == State::Syncing;
    let block_time_ms = u64::from(params.rules(tip.height() + 1).block_time_ms);
    let is_overdue = age_ms > STALL_BLOCK_TIMES * block_time_ms && !is_syncing;
    if !is_overdue || zpu_genesis::is_regtest(params) {
        return None;
    }
    Some(format!(
        "there has been no block for {}: nobody is mining, or this node is cut off from them",
        format_duration(age_ms as f64 / 1e3)
    ))
}
