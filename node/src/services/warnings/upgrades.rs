//! The warning that this node's spec may be out of date.

use zpu_p2p::wire::Disagreement;

use super::sources::Sources;

/// Only outbound peers count, because anyone can open many inbound connections.
pub(super) fn unknown_upgrade(sources: &Sources) -> Option<String> {
    let tip = sources.chain.snapshot().tip().height();
    let info = sources.network.info();
    let info = info.borrow();
    let mut outbound = 0;
    let mut heights = Vec::new();
    let mut have_passed = 0;
    for peer in info.peers.values().filter(|peer| peer.outbound) {
        outbound += 1;
        match peer.disagreement {
            Some(Disagreement::WeLack(height)) => heights.push(height),
            Some(Disagreement::OtherPast) => have_passed += 1,
            Some(Disagreement::PeerLacks(_)) | None => {}
        }
    }
    let knowing = heights.len() + have_passed;
    if 2 * knowing <= outbound {
        return None;
    }
    heights.sort_unstable();
    let claim = match heights.get(heights.len() / 2) {
        Some(height) if heights.len() >= have_passed => {
            format!("know of an upgrade at height {height}, which this node's spec lacks")
        }
        _ => "have passed an upgrade that this node's spec lacks, or has otherwise".into(),
    };
    Some(format!(
        "{knowing} of {outbound} outbound peers {claim}, and its tip is at height {tip}: get the \
         network's current spec from its host, and start the node with that"
    ))
}
