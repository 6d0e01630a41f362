//! Warnings about pins that the best chain lacks, and pins that contradict each other.

use zpu_consensus::ChainIndex;

use super::sources::Sources;
use crate::snapshots::Activity;

pub(super) fn checkpoints(sources: &Sources) -> Vec<String> {
    let messages = [sources.chain.pin_dispute(), lacking_pin(sources), excluded_block(sources)];
    messages.into_iter().flatten().collect()
}

/// A node that is on its way to the pin needs nothing from its operator.
fn lacking_pin(sources: &Sources) -> Option<String> {
    let is_syncing = sources.sync.progress().target_height.is_some();
    let phase = sources.sync.snapshots().report.phase;
    let is_fetching_a_chain = phase.is_some_and(|phase| phase.activity != Activity::Verify);
    if is_syncing || is_fetching_a_chain {
        return None;
    }
    let snapshot = sources.chain.snapshot();
    let mut pins = snapshot.pins().iter();
    let pin =
        pins.find(|pin| snapshot.best_hash(pin.height).is_ok_and(|at| at != Some(pin.hash)))?;
    Some(format!(
        "no peer has given a valid chain with the checkpoint {pin}, so the node is not synced and \
         serves no work. Connect to a node that has that block. If the checkpoint is wrong, take it \
         out and restart: nothing is lost. If it is the steward's, the steward replaces it with \
         `zpu-cli checkpoint sign`, and until then --no-steward ignores it"
    ))
}

fn excluded_block(sources: &Sources) -> Option<String> {
    let block = sources.chain.snapshot().fit().excluded?;
    Some(format!(
        "the excluded block {} at height {} is below the blocks that are kept. The node is not synced \
         until it has replayed another chain from genesis, for which it needs an archive node",
        block.hash, block.height
    ))
}
