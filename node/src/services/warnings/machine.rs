//! Warnings about the disk and the log.

use super::sources::Sources;
use crate::system::free_bytes;

/// A flush and a merge of tables need a few hundred megabytes, and a day of full blocks 30 GB.
const LOW_DISK: u64 = 1 << 30;

pub(super) fn low_disk(sources: &Sources) -> Option<String> {
    let free = free_bytes(&sources.database)?;
    if free >= LOW_DISK {
        return None;
    }
    Some(format!(
        "only {} MB are free for {}: the node stops when they are used up",
        free / 1_000_000,
        sources.database.display()
    ))
}

pub(super) fn lost_blocks(sources: &Sources) -> Option<String> {
    let tip = *sources.chain.snapshot().tip();
    let had = sources.chain.last_receipt().filter(|had| had.total_work > tip.total_work)?;
    Some(format!(
        "the disk has lost blocks that it had confirmed: the tip was at height {}, and is at {}. \
         Peers that have them will bring them back. Check the disk",
        had.height,
        tip.height()
    ))
}

pub(super) fn blocked_log(_: &Sources) -> Option<String> {
    if !zpu_support::log::is_blocked() {
        return None;
    }
    Some(format!(
        "nobody is reading the log, of which {} lines are lost so far",
        zpu_support::log::dropped()
    ))
}
