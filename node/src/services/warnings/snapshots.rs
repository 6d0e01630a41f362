//! Warnings about old blocks that this node, or its peers, do not have.

use zpu_p2p::sync::State;

use super::sources::Sources;
use crate::{settings::SyncMode, snapshots::Need};

pub(super) fn unverified(sources: &Sources) -> Option<String> {
    let report = sources.sync.snapshots().report;
    if !report.is_stalled {
        return None;
    }
    let next = report.phase?.done + 1;
    Some(format!(
        "no peer delivers block {next}, so the snapshot's balances are still unverified. Connect \
         to an archive node, or reset the database and start with --sync full"
    ))
}

pub(super) fn invalid_snapshot(sources: &Sources) -> Option<String> {
    if sources.sync.progress().state == State::Synced {
        return None;
    }
    sources.sync.snapshots().report.refutation
}

pub(super) fn deep_fork(sources: &Sources) -> Option<String> {
    let peers = sources.sync.deep_forks().len();
    if peers == 0 {
        return None;
    }
    Some(format!(
        "{peers} of the peers have a better chain that leaves ours below the blocks that are \
         kept. The node keeps its own until it has replayed that one from genesis, for which it \
         needs an archive node"
    ))
}

/// Under `--sync snapshot` the node helps itself, and needs no operator.
pub(super) fn pruned_peers(sources: &Sources) -> Option<String> {
    let tip = *sources.chain.snapshot().tip();
    let network = sources.network.info();
    if sources.sync.mode == SyncMode::Snapshot || !network.borrow().strands(&tip) {
        return None;
    }
    Some(format!(
        "every peer is pruned, and none has block {}: connect to an archive node, or start with \
         --sync snapshot",
        tip.height() + 1
    ))
}

/// A node that runs without `--prune` on a pruned folder cannot get the old blocks back.
pub(super) fn pruned_folder(sources: &Sources) -> Option<String> {
    let Some(Need::PrunedBlock(next)) = sources.sync.snapshots().report.need else { return None };
    Some(format!(
        "the blocks below {} were pruned, and without --prune the node fetches them again, but no \
         peer has block {next}. Connect to an archive node, or start with --prune",
        sources.chain.snapshot().earliest_body()
    ))
}
