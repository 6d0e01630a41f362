//! The payments that the user has made to take the place of others: bumps, cancellations and
//! corrections. A node may lose one, or show only the last of several.

use std::collections::{HashMap, HashSet};

use zpu_consensus::{Hash, VerifiedTransaction};

use crate::fees;

#[derive(Default)]
pub(super) struct Replacements {
    by_old_id: HashMap<Hash, Vec<VerifiedTransaction>>,
}

impl Replacements {
    pub(super) fn add(&mut self, old: Hash, new: VerifiedTransaction) {
        self.by_old_id.entry(old).or_default().push(new);
    }

    /// `first`, what has replaced it, what has replaced those, and so on.
    pub(super) fn with_successors<'a>(
        &'a self,
        first: &'a VerifiedTransaction,
    ) -> Vec<&'a VerifiedTransaction> {
        let mut payments = Vec::new();
        let mut visited = HashSet::new();
        let mut unvisited = vec![first];
        while let Some(old) = unvisited.pop() {
            payments.push(old);
            for new in self.by_old_id.get(&old.id()).into_iter().flatten() {
                let outbids = new.nonce == old.nonce && new.fee >= fees::to_replace(old.fee);
                if outbids && visited.insert(new.id()) {
                    unvisited.push(new);
                }
            }
        }
        payments
    }

    /// The one of those payments that a node would keep, which has the highest fee.
    pub(super) fn last_of<'a>(&'a self, first: &'a VerifiedTransaction) -> &'a VerifiedTransaction {
        self.with_successors(first).into_iter().max_by_key(|payment| payment.fee).unwrap_or(first)
    }
}
