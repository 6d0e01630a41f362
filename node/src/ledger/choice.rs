//! Choosing the best chain among all stored blocks. That is needed when the pins or the exclusions
//! change, when a block loses its mark as invalid, and at the start.
//!
//! While a pinned block is not stored, nothing says which branch leads to it. The tip then stays,
//! unless it has an excluded block or another branch has more of the pins.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Entry, Pin, Pins};
use zpu_storage::{StoreError, View};

use super::lineage::Lineages;

/// The stored block that should be the tip, unless that is the tip already. It may yet prove
/// invalid. A block that pruning has put out of reach is passed over.
pub(super) fn better_tip(view: &View, pins: &Arc<Pins>) -> Result<Option<Entry>, StoreError> {
    let mut choice = Choice { view, pins, lineages: Lineages::new(pins.clone()) };
    let Some(base) = choice.highest_usable_pin()? else { return Ok(None) };
    let mut best = base;
    if view.is_best(&base)? {
        best = choice.end_of_best_chain(&base)?;
    }
    if pins.last().is_none_or(|last| last == Pin::from(&base)) {
        best = choice.heaviest_with_every_pin(best)?;
    }
    let is_better = best != *view.tip() && view.can_change_to(&best)?;
    Ok(is_better.then_some(best))
}

struct Choice<'a> {
    view: &'a View,
    pins: &'a Pins,
    lineages: Lineages,
}

impl Choice<'_> {
    /// The highest pinned block that is stored, and that nothing rules out. Genesis counts as
    /// pinned. It is `None` if the best chain has a pin above all those, which contradicts another.
    fn highest_usable_pin(&mut self) -> Result<Option<Entry>, StoreError> {
        for pin in self.pins.iter().rev() {
            let Some(entry) = self.view.entry(&pin.hash)? else { continue };
            let lineage = self.lineages.of(self.view, &entry)?;
            if lineage.lowest_obstacle().is_none() && entry.height() == pin.height {
                return Ok(Some(entry));
            }
            if lineage.first.is_none() && lineage.fit.excluded.is_none() {
                return Ok(None);
            }
        }
        self.view.best_entry(0).map(Some)
    }

    /// The tip, or the block before the lowest excluded one, which is above `base`.
    fn end_of_best_chain(&self, base: &Entry) -> Result<Entry, StoreError> {
        let tip = *self.view.tip();
        match self.pins.fit_of_best(self.view, tip.height())?.excluded {
            Some(excluded) if excluded.height > base.height() => {
                self.view.best_entry(excluded.height - 1)
            }
            _ => Ok(tip),
        }
    }

    /// `best` has every pin, and stays on a tie.
    fn heaviest_with_every_pin(&mut self, mut best: Entry) -> Result<Entry, StoreError> {
        let view = self.view;
        view.branch_ends(|end| {
            if !end.outweighs(&best) {
                return Ok(false);
            }
            if let Some(usable) = self.usable_part(&end)?
                && usable.outweighs(&best)
            {
                best = usable;
            }
            Ok(true)
        })?;
        Ok(best)
    }

    /// The last block of a branch that could be the tip of a chain with every pin.
    fn usable_part(&mut self, end: &Entry) -> Result<Option<Entry>, StoreError> {
        let lineage = self.lineages.of(self.view, end)?;
        let height = match lineage.lowest_obstacle() {
            Some(obstacle) => obstacle.saturating_sub(1),
            None => end.height(),
        };
        let has_every_pin = self.pins.last().is_none_or(|last| last.height <= height);
        let is_in_reach = lineage.fork.height + 1 >= self.view.earliest_body();
        if !has_every_pin || !is_in_reach || height <= lineage.fork.height {
            return Ok(None);
        }
        match self.view.ancestor(end, height)? {
            Some(hash) => self.view.entry(&hash),
            None => Ok(None),
        }
    }
}
