//! The steward that a node follows, and the latest checkpoint that it has signed.
//!
//! The network and the API both offer checkpoints here, and the node follows the result.

use tokio::sync::watch;
use zpu_consensus::{Address, Checkpoint, Hash};

/// A checkpoint that the steward has not signed for this chain.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the checkpoint does not have the signature of this chain's steward, {0}: it was signed with \
     another key or for another chain, or it is damaged"
)]
pub struct NotSigned(Address);

/// A chain's steward. Clones share the latest checkpoint.
#[derive(Clone)]
pub struct Steward {
    address: Address,
    genesis: Hash,
    latest: watch::Sender<Option<Checkpoint>>,
}

impl Steward {
    /// The steward of the chain with this genesis hash, of whom no checkpoint is known yet.
    pub fn new(address: Address, genesis: Hash) -> Self {
        Self { address, genesis, latest: watch::Sender::new(None) }
    }

    /// The address whose signature counts.
    pub fn address(&self) -> Address {
        self.address
    }

    /// The latest checkpoint that has been offered with a valid signature.
    pub fn latest(&self) -> Option<Checkpoint> {
        *self.latest.borrow()
    }

    /// Follows [`Steward::latest`].
    pub fn follow(&self) -> watch::Receiver<Option<Checkpoint>> {
        self.latest.subscribe()
    }

    /// Whether a checkpoint would be the latest, if its signature were valid.
    pub fn is_news(&self, checkpoint: &Checkpoint) -> bool {
        self.latest().is_none_or(|latest| checkpoint.is_later_than(&latest))
    }

    /// Verifies a checkpoint, and keeps it if it is the latest.
    pub fn offer(&self, checkpoint: Checkpoint) -> Result<(), NotSigned> {
        if !checkpoint.is_signed_by(&self.address, &self.genesis) {
            return Err(NotSigned(self.address));
        }
        self.latest.send_if_modified(|latest| {
            let is_later = latest.is_none_or(|latest| checkpoint.is_later_than(&latest));
            if is_later {
                *latest = Some(checkpoint);
            }
            is_later
        });
        Ok(())
    }
}
