//! Reorganisations whose payments are on their way back to the mempool.
//!
//! Until they are back, their senders' nonces only look free, so those senders' new payments wait.
//! Everybody else's are taken meanwhile, however large the branch is.

use std::collections::HashSet;

use zpu_consensus::{Address, Hash};

/// A set of senders that keeps only eight bytes of each. A sender that shares those with another
/// merely waits for longer.
#[derive(Default)]
pub(crate) struct Senders {
    prefixes: HashSet<[u8; 8]>,
}

impl Senders {
    pub(crate) fn insert(&mut self, sender: &Address) {
        self.prefixes.insert(prefix(sender));
    }
}

fn prefix(sender: &Address) -> [u8; 8] {
    std::array::from_fn(|index| sender.0[index])
}

struct UnderWay {
    number: u64,
    old_tip: Hash,
    /// `None` until the branch has been read.
    senders: Option<Senders>,
}

#[derive(Default)]
pub(super) struct Restorations {
    under_way: Vec<UnderWay>,
    begun: u64,
}

impl Restorations {
    /// Gives the number that names this restoration in the other methods.
    pub(super) fn begin(&mut self, old_tip: Hash) -> u64 {
        self.begun += 1;
        self.under_way.push(UnderWay { number: self.begun, old_tip, senders: None });
        self.begun
    }

    pub(super) fn name_senders(&mut self, number: u64, senders: Senders) {
        if let Some(found) = self.under_way.iter_mut().find(|each| each.number == number) {
            found.senders = Some(senders);
        }
    }

    pub(super) fn end(&mut self, number: u64) {
        self.under_way.retain(|each| each.number != number);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    /// Whether a payment of this sender may still come back.
    pub(super) fn concern(&self, sender: &Address) -> bool {
        self.under_way.iter().any(|each| {
            each.senders.as_ref().is_none_or(|senders| senders.prefixes.contains(&prefix(sender)))
        })
    }

    pub(super) fn old_tips(&self) -> Vec<Hash> {
        self.under_way.iter().map(|each| each.old_tip).collect()
    }
}
