//! What a stored block's ancestors say of it: where they leave the best chain, how they stand to the
//! pins, and whether one of them is invalid.
//!
//! A rewrite leaves a long branch with many short ones on it. So what is found on the way down is
//! remembered, and the long branch is read once.

use std::{collections::HashMap, sync::Arc};

use zpu_consensus::{ChainIndex, Entry, Fit, Hash, Pin, Pins};
use zpu_storage::{StoreError, View};

/// The lineage of a block is remembered if its height is a multiple of this.
const REMEMBERED_INTERVAL: u64 = 64;

/// The chain from genesis to one block.
#[derive(Clone, Copy)]
pub(crate) struct Lineage {
    /// Its last block that is on the best chain.
    pub(crate) fork: Pin,
    /// Its block after that, if it has one.
    pub(crate) first: Option<Hash>,
    pub(crate) fit: Fit,
    /// Its lowest block that has proved invalid.
    pub(crate) invalid: Option<Pin>,
}

/// Consecutive blocks off the best chain.
struct Stretch {
    top: Pin,
    bottom: Hash,
    fit: Fit,
    invalid: Option<Pin>,
}

impl Lineage {
    /// The height of its lowest block that cannot be on the best chain.
    pub(crate) fn lowest_obstacle(&self) -> Option<u64> {
        let obstacles = [self.fit.missed, self.fit.excluded, self.invalid];
        obstacles.into_iter().flatten().map(|obstacle| obstacle.height).min()
    }

    fn followed_by(self, stretch: &Stretch) -> Self {
        Self {
            fork: self.fork,
            first: self.first.or(Some(stretch.bottom)),
            fit: self.fit.followed_by(stretch.fit),
            invalid: self.invalid.or(stretch.invalid),
        }
    }

    /// Whether it is still true, though the best chain may have changed since it was found.
    fn holds_in(&self, view: &View) -> Result<bool, StoreError> {
        let is_still_invalid = match self.invalid {
            Some(block) => view.invalidity(&block.hash)?.is_some(),
            None => true,
        };
        Ok(is_still_invalid
            && view.best_hash(self.fork.height)? == Some(self.fork.hash)
            && view.best_hash(self.fork.height + 1)? != self.first)
    }
}

/// Finds lineages under one set of pins. It may miss a block that has proved invalid since it was
/// last asked.
#[derive(Default)]
pub(crate) struct Lineages {
    pins: Arc<Pins>,
    remembered: HashMap<Hash, Lineage>,
}

impl Lineages {
    pub(crate) fn new(pins: Arc<Pins>) -> Self {
        Self { pins, remembered: HashMap::new() }
    }

    pub(crate) fn pins(&self) -> &Pins {
        &self.pins
    }

    /// The lineage of a stored block.
    pub(crate) fn of(&mut self, view: &View, block: &Entry) -> Result<Lineage, StoreError> {
        // From the top down.
        let mut stretches: Vec<Stretch> = Vec::new();
        let mut entry = *block;
        let mut lineage = loop {
            if let Some(known) = self.known(view, &entry)? {
                break known;
            }
            let top = Pin::from(&entry);
            let fit = self.pins.fit_of_block(&entry);
            let invalid = view.invalidity(&entry.hash)?.map(|_| top);
            match stretches.last_mut() {
                Some(above) if !top.height.is_multiple_of(REMEMBERED_INTERVAL) => {
                    above.bottom = top.hash;
                    above.fit = fit.followed_by(above.fit);
                    above.invalid = invalid.or(above.invalid);
                }
                _ => stretches.push(Stretch { top, bottom: top.hash, fit, invalid }),
            }
            entry = view.stored(&entry.header.parent)?;
        };
        for stretch in stretches.iter().rev() {
            lineage = lineage.followed_by(stretch);
            // Only the ancestors are remembered, or every short branch would add an entry.
            if stretch.top.hash != block.hash {
                self.remembered.insert(stretch.top.hash, lineage);
            }
        }
        Ok(lineage)
    }

    /// The lineage of a block that is on the best chain, or has been passed before.
    fn known(&self, view: &View, entry: &Entry) -> Result<Option<Lineage>, StoreError> {
        if view.is_best(entry)? {
            let fit = self.pins.fit_of_best(view, entry.height())?;
            return Ok(Some(Lineage { fork: entry.into(), first: None, fit, invalid: None }));
        }
        match self.remembered.get(&entry.hash) {
            Some(lineage) if lineage.holds_in(view)? => Ok(Some(*lineage)),
            _ => Ok(None),
        }
    }
}
