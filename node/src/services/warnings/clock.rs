//! Warnings about this machine's clock.

use zpu_support::time::format_duration;

use super::sources::Sources;
use crate::clock::unix_ms;

/// A smaller difference between clocks may be only the delay of a message.
const LEAST_OFFSET_MS: u64 = 5000;

pub(super) fn wrong_clock(sources: &Sources) -> Vec<String> {
    tip_in_future(sources).into_iter().chain(apart_from_peers(sources)).collect()
}

pub(super) fn tip_in_future(sources: &Sources) -> Option<String> {
    let chain = &sources.chain;
    let ahead_ms = chain.snapshot().tip().header.timestamp_ms.checked_sub(unix_ms())?;
    // A fast chain may run right up to the limit.
    let wait_ms = ahead_ms.saturating_sub(chain.params().max_future_ms.into());
    if wait_ms == 0 {
        return None;
    }
    Some(format!(
        "the tip is stamped {} ahead of this clock, so no block can follow it for {}. Set the \
         clock; if it is right now and was ahead before, wait, or restore a backup",
        span(ahead_ms),
        span(wait_ms)
    ))
}

fn apart_from_peers(sources: &Sources) -> Option<String> {
    let info = sources.network.info();
    let mut offsets_ms: Vec<i64> =
        info.borrow().peers.values().filter_map(|peer| peer.clock_offset_ms).collect();
    if offsets_ms.is_empty() {
        return None;
    }
    offsets_ms.sort_unstable();
    // More than half of them must agree, so that one wrong peer among others raises nothing.
    // These two are the median, or the offsets on either side of it.
    let lower = offsets_ms[(offsets_ms.len() - 1) / 2];
    let upper = offsets_ms[offsets_ms.len() / 2];
    let offset_ms = if lower > 0 {
        lower
    } else if upper < 0 {
        upper
    } else {
        return None;
    };
    let way = if offset_ms > 0 { "behind" } else { "ahead of" };
    let limit_ms = LEAST_OFFSET_MS.max(u64::from(sources.chain.params().max_future_ms) / 2);
    if offset_ms.unsigned_abs() <= limit_ms {
        return None;
    }
    Some(format!(
        "this clock is {} {way} the clocks of most of its {} peers, so blocks may be refused: \
         check it",
        span(offset_ms.unsigned_abs()),
        offsets_ms.len()
    ))
}

fn span(milliseconds: u64) -> String {
    format_duration(milliseconds as f64 / 1e3)
}
