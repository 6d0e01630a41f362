//! How a block is announced.

use zpu_consensus::{VerifiedBlock, encode};
use zpu_p2p::CompactBlock;

/// A block as gossip carries it.
pub(crate) fn announcement(block: &VerifiedBlock) -> Vec<u8> {
    encode(&CompactBlock::new(block.entry().header, block.ids()))
}
