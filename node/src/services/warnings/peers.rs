//! Warnings about the connections to peers.

use super::sources::Sources;

pub(super) fn failed_bootnodes(sources: &Sources) -> Vec<String> {
    sources.network.info().borrow().bootnode_errors.clone()
}
