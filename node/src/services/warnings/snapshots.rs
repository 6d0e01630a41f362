//! Warnings about old blocks that this node, or its peers, do not have.

use zpu_p2p::sync::State;

use super::sources::Sources;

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
        "{peers} of the peers have a heavier chain that leaves ours below the blocks that are \
         kept. The node keeps its own until it has replayed that one from genesis, for which it \
         needs an archive node"
    ))
}

pub(super) fn pruned_peers(sources: &Sources) -> Option<String> {
    let earliest = sources.network.info().borrow().earliest_body()?;
    if earliest <= sources.chain.snapshot().tip().height() + 1 || sources.sync.is_joining() {
        return None;
    }
    Some(format!(
        "every peer is pruned, and none has the blocks below {earliest}: connect to an archive \
         node, or start with --sync snapshot"
    ))
}
