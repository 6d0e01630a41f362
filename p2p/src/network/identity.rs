//! Reads what a peer says in its identify message. Its text is made safe for a log or a terminal.

use libp2p::identify;
use zpu_consensus::Hash;

use super::probe::Reason;
use crate::wire;

const MAX_AGENT_LENGTH: usize = 64;
const MAX_LINE_LENGTH: usize = 400;

/// The software that a peer says it runs.
pub(super) fn agent_of(identity: &identify::Info) -> String {
    printable_word(&identity.agent_version, MAX_AGENT_LENGTH)
}

/// Why a peer is not of the network with this genesis hash, if it is not.
pub(super) fn other_network(identity: &identify::Info, genesis: Hash) -> Option<Reason> {
    let ours = wire::network_name(&genesis);
    if identity.protocol_version == ours {
        return None;
    }
    let theirs = printable_word(&identity.protocol_version, 2 * ours.len());
    Some(match theirs.strip_prefix(wire::NETWORK_PREFIX) {
        Some(theirs) => Reason::OtherNetwork { theirs: theirs.into(), ours: genesis },
        None => format!("it speaks {theirs}, and this node {ours}").into(),
    })
}

fn printable_word(text: &str, length: usize) -> String {
    text.chars().filter(char::is_ascii_graphic).take(length).collect()
}

/// A sentence that may quote a peer.
pub(super) fn printable_line(text: &str) -> String {
    text.chars().filter(|c| c.is_ascii_graphic() || *c == ' ').take(MAX_LINE_LENGTH).collect()
}
