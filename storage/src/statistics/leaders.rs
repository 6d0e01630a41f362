//! The addresses with the greatest values, out of more than should be held in memory.

use std::{cmp::Reverse, collections::BTreeSet};

use zpu_consensus::Address;

/// This many times as many are kept as are shown, so that a full count is seldom needed again.
const RESERVE: usize = 10;

/// Sorts the greatest value first, and equal ones by address.
type Rank = (Reverse<u64>, Address);

/// Holds exactly the addresses that rank above a cutoff. A value of 0 has no rank.
pub(super) struct Leaders {
    shown: usize,
    ranked: BTreeSet<Rank>,
    /// The best rank that has been left out, if any has.
    cutoff: Option<Rank>,
}

impl Leaders {
    pub(super) fn new(shown: usize) -> Self {
        Self { shown, ranked: BTreeSet::new(), cutoff: None }
    }

    pub(super) fn change(&mut self, address: Address, before: u64, after: u64) {
        self.ranked.remove(&(Reverse(before), address));
        let rank = (Reverse(after), address);
        if after > 0 && self.cutoff.is_none_or(|cutoff| rank < cutoff) {
            self.ranked.insert(rank);
        }
        if self.ranked.len() > RESERVE * self.shown {
            self.cutoff = self.ranked.pop_last();
        }
    }

    /// Whether so many have fallen below the cutoff that all must be counted again.
    pub(super) fn is_depleted(&self) -> bool {
        self.cutoff.is_some() && self.ranked.len() < self.shown
    }

    pub(super) fn shown(&self) -> Vec<(Address, u64)> {
        let first = self.ranked.iter().take(self.shown);
        first.map(|&(Reverse(value), address)| (address, value)).collect()
    }
}
