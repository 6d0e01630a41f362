//! The names of protocols, topics and gossip messages.
//!
//! Each name holds the genesis hash, so that the nodes of two networks cannot mix.

use zpu_consensus::Hash;

/// What comes before the genesis hash in the name of a network.
pub const NETWORK_PREFIX: &str = "/zpu/1/";

/// What starts every protocol and topic name of a network.
pub fn network_name(genesis: &Hash) -> String {
    format!("{NETWORK_PREFIX}{genesis}")
}

/// A protocol on which one message gets one answer. Each message follows its length, a `u32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Statuses, headers and bodies.
    Requests,
    /// Comparing mempools.
    Mempool,
    /// The addresses of other peers.
    Contacts,
    /// Headers and accounts for a node that joins from a snapshot.
    Snapshots,
    /// The steward's latest checkpoint.
    Checkpoints,
}

impl Protocol {
    /// Its name on the network with this genesis hash.
    pub fn name(self, genesis: &Hash) -> String {
        let suffix = match self {
            Self::Requests => "request/2",
            Self::Mempool => "pool",
            Self::Contacts => "contacts",
            Self::Snapshots => "snapshot",
            Self::Checkpoints => "checkpoint",
        };
        format!("{}/{suffix}", network_name(genesis))
    }
}

/// A gossip topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Each message is a compact block.
    Blocks,
    /// Each message is a list of transactions.
    Transactions,
}

impl Topic {
    /// Its name on the network with this genesis hash.
    pub fn name(self, genesis: &Hash) -> String {
        let suffix = match self {
            Self::Blocks => "blocks",
            Self::Transactions => "transactions",
        };
        format!("{}/{suffix}", network_name(genesis))
    }
}

/// The id by which gossip recognises a duplicate. It covers the whole payload, or a damaged copy
/// could make the real message look like a duplicate.
pub fn message_id(topic: &str, payload: &[u8]) -> [u8; 20] {
    let hash = Hash::tagged(topic, &[payload]);
    let mut id = [0; 20];
    id.copy_from_slice(&hash.0[..20]);
    id
}
