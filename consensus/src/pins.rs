//! What the best chain must contain, and what it must not.
//!
//! Rule: the best chain is the heaviest valid one that contains every pin and no excluded block. A
//! pin never makes a block valid.

use std::collections::{BTreeMap, BTreeSet};

use crate::{ChainIndex, Entry, Hash, Pin, RuleError};

/// The pins and the exclusions that are in force.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pins {
    hashes: BTreeMap<u64, Hash>,
    excluded: BTreeSet<Hash>,
    sought: Option<Pin>,
}

/// How consecutive blocks, usually those from genesis, stand to the [`Pins`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fit {
    /// How many of them are pinned.
    pub reached: usize,
    /// The highest that is pinned.
    pub last_reached: Option<Pin>,
    /// The lowest pin at whose height they have another block.
    pub missed: Option<Pin>,
    /// The lowest that is excluded.
    pub excluded: Option<Pin>,
}

impl Fit {
    /// The fit of these blocks together with those that come next.
    pub fn followed_by(self, later: Self) -> Self {
        Self {
            reached: self.reached + later.reached,
            last_reached: later.last_reached.or(self.last_reached),
            missed: self.missed.or(later.missed),
            excluded: self.excluded.or(later.excluded),
        }
    }

    /// Why no chain with these blocks can be the best, if that is so.
    pub fn refusal(&self) -> Option<RuleError> {
        if let Some(block) = self.excluded {
            return Some(RuleError::Excluded { hash: block.hash });
        }
        self.missed.map(RuleError::from)
    }
}

/// The error of a branch that lacks this pin.
impl From<Pin> for RuleError {
    fn from(pin: Pin) -> Self {
        Self::MissesPin { height: pin.height, hash: pin.hash }
    }
}

impl Pins {
    /// No two of `pins` may have the same height, unless they are equal.
    pub fn new(pins: &[Pin], excluded: BTreeSet<Hash>) -> Self {
        let hashes = pins.iter().map(|pin| (pin.height, pin.hash)).collect();
        Self { hashes, excluded, sought: None }
    }

    /// Adds a pin that is not in force, as it may contradict the others. Its branch is looked for,
    /// so that this can be decided.
    pub fn seeking(self, pin: Pin) -> Self {
        Self { sought: Some(pin), ..self }
    }

    /// Whether work alone chooses the best chain.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty() && self.excluded.is_empty()
    }

    /// The pins, lowest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Pin> {
        self.hashes.iter().map(|(&height, &hash)| Pin { height, hash })
    }

    /// The highest pin.
    pub fn last(&self) -> Option<Pin> {
        self.iter().next_back()
    }

    /// The excluded blocks. Their descendants are ruled out with them.
    pub fn excluded(&self) -> &BTreeSet<Hash> {
        &self.excluded
    }

    /// The pin that is looked for and is not in force, as given to [`Pins::seeking`].
    pub fn sought(&self) -> Option<Pin> {
        self.sought
    }

    /// Whether these differ from `earlier` at most in a higher last pin, which is how a steward's
    /// pin usually moves.
    pub fn is_advance_of(&self, earlier: &Self) -> bool {
        let mut all_but_last = earlier.iter().rev().skip(1);
        let is_no_lower = match (earlier.last(), self.last()) {
            (Some(before), Some(now)) => now.height > before.height || now == before,
            (before, now) => before == now,
        };
        is_no_lower
            && self.excluded == earlier.excluded
            && all_but_last.all(|pin| self.hashes.get(&pin.height) == Some(&pin.hash))
    }

    /// Whether a chain with this fit has every pin and no excluded block.
    pub fn are_met_by(&self, fit: &Fit) -> bool {
        fit.reached == self.hashes.len() && fit.excluded.is_none()
    }

    /// The fit of one block, without its ancestors.
    pub fn fit_of_block(&self, entry: &Entry) -> Fit {
        let mut fit = self.fit_at(entry.height(), entry.hash);
        if self.excluded.contains(&entry.hash) {
            fit.excluded = Some(entry.into());
        }
        fit
    }

    /// The fit of the best chain of `index`, from genesis to a height that it has.
    pub fn fit_of_best<I: ChainIndex + ?Sized>(
        &self,
        index: &I,
        height: u64,
    ) -> Result<Fit, I::Error> {
        let mut fit = Fit::default();
        for (&pinned_height, _) in self.hashes.range(..=height) {
            if let Some(hash) = index.best_hash(pinned_height)? {
                fit = fit.followed_by(self.fit_at(pinned_height, hash));
            }
        }
        for hash in &self.excluded {
            if let Some(entry) = index.entry(hash)?
                && entry.height() <= height
                && fit.excluded.is_none_or(|lowest| entry.height() < lowest.height)
                && index.is_best(&entry)?
            {
                fit.excluded = Some(Pin::from(&entry));
            }
        }
        Ok(fit)
    }

    /// How a block stands to the pin of its height.
    fn fit_at(&self, height: u64, hash: Hash) -> Fit {
        match self.hashes.get(&height) {
            None => Fit::default(),
            Some(&pinned) if pinned == hash => {
                Fit { reached: 1, last_reached: Some(Pin { height, hash }), ..Fit::default() }
            }
            Some(&pinned) => Fit { missed: Some(Pin { height, hash: pinned }), ..Fit::default() },
        }
    }
}
