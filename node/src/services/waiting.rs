//! Why the node has no peers, and what it waits for while it is not synced.
//!
//! Like the warnings, both are worked out from what is true now. They name no address, so anyone
//! may be shown them.

use zpu_api::{Cause, CauseCode};
use zpu_p2p::{NetworkInfo, Search, sync::State};

use super::status::SyncStatus;
use crate::{ledger::Snapshot, settings::SyncMode, snapshots::Need};

/// Why there is no peer, and what to do about it, unless there is one.
pub(crate) fn no_peers(sync: &SyncStatus, network: &NetworkInfo) -> Option<Cause> {
    if !network.peers.is_empty() {
        return None;
    }
    Some(match network.search {
        Search::NoneKnown if sync.is_bootstrap => cause(
            CauseCode::Bootstrap,
            "This node starts a network, and nobody is connected yet. Others join it by giving \
             one of its addresses to --bootnodes.",
        ),
        Search::NoneKnown => cause(
            CauseCode::NoneKnown,
            "No other node is known. Ask the network's host for an address, and start with \
             --bootnodes ADDRESS.",
        ),
        Search::Connecting => cause(CauseCode::Connecting, "The node is dialling its peers."),
        Search::Unreachable => cause(
            CauseCode::Unreachable,
            "None of the known nodes lets this one connect, and it keeps trying. Check their \
             addresses, that they run, and this machine's connection. `zpu-cli peers` says why \
             each dial has failed.",
        ),
        Search::OtherNetwork => cause(
            CauseCode::OtherNetwork,
            "A bootnode is on another chain than this node. Get the network's spec from its \
             host, and start with --chain FILE.",
        ),
    })
}

/// What holds up a node that is not synced, unless its work is going on.
pub(crate) fn waiting_for(
    sync: &SyncStatus,
    network: &NetworkInfo,
    chain: &Snapshot,
) -> Option<Cause> {
    let tip = chain.tip();
    let progress = sync.progress();
    if progress.state == State::Synced {
        return None;
    }
    if let Some(no_peers) = no_peers(sync, network) {
        return Some(Cause { code: CauseCode::Peer, ..no_peers });
    }
    let report = sync.snapshots().report;
    if report.is_joining {
        return match report.need {
            Some(Need::CaughtUpPeer) => Some(caught_up_peer()),
            Some(Need::Snapshot) => Some(cause(
                CauseCode::Snapshot,
                "No peer has delivered a snapshot yet. One may still be making it, or be short \
                 of disk space. The node keeps asking, and another peer may help.",
            )),
            Some(Need::PrunedBlock(_)) | None => None,
        };
    }
    if !chain.meets_pins() && progress.target_height.is_none() {
        return Some(cause(
            CauseCode::Checkpoint,
            "The node needs a chain that has its checkpoints and no excluded block. Connect to a \
             node that has one. `zpu-cli chain tips` shows what is lacking.",
        ));
    }
    if network.strands(tip) {
        let next_step = match sync.mode {
            SyncMode::Snapshot => "Unless an archive node connects, it will join from a snapshot.",
            SyncMode::Full => "Connect to an archive node, or start with --sync snapshot.",
        };
        let next = tip.height() + 1;
        let message = format!("The node needs block {next}, and no peer keeps it. {next_step}");
        return Some(cause(CauseCode::ArchivePeer, &message));
    }
    if !sync.pace().is_idle {
        return None;
    }
    Some(match progress.target_height {
        None => caught_up_peer(),
        Some(_) => cause(
            CauseCode::Blocks,
            "A peer has a longer chain, and no block of it has been stored for some seconds. The \
             node is checking its headers, or waiting for its blocks.",
        ),
    })
}

fn caught_up_peer() -> Cause {
    cause(
        CauseCode::CaughtUpPeer,
        "No peer gives more blocks, and the node is waiting for one that has caught up with the \
         network. Only the first node of a new network needs --bootstrap.",
    )
}

fn cause(code: CauseCode, message: &str) -> Cause {
    Cause { code, message: message.into() }
}
