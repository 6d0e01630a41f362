//! Pins and exclusions that no chain can satisfy together.
//!
//! Two pins at different heights contradict each other if they lie on different branches. That shows
//! only once the higher block is stored, or sync has read the headers up to it.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Hash, Params, Pin, Pins, RuleError};
use zpu_storage::{StoreError, View};

use super::pin_settings::PinSettings;
use crate::ledger::Lineages;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contradiction {
    /// No chain has both.
    Pins(Pin, Pin),
    /// The pinned block is the excluded one, or descends from it.
    Exclusion(Pin, Hash),
    /// The pinned block is at this other height.
    Height(Pin, u64),
    /// The pin has the height of genesis, and another hash.
    Genesis(Pin),
}

impl Contradiction {
    /// The contradiction of a pin whose own branch is refused with this error.
    pub(super) fn of_refused_pin(pin: Pin, refusal: &RuleError) -> Option<Self> {
        match *refusal {
            RuleError::MissesPin { height, hash } => Some(Self::Pins(Pin { height, hash }, pin)),
            RuleError::Excluded { hash } => Some(Self::Exclusion(pin, hash)),
            _ => None,
        }
    }

    /// Every contradiction that the stored blocks show among these pins and the exclusions of `settings`.
    pub(super) fn find(
        view: &View,
        pins: &[Pin],
        settings: &PinSettings,
    ) -> Result<Vec<Self>, StoreError> {
        let mut found = Vec::new();
        let mut sorted = pins.to_vec();
        sorted.sort_by_key(|pin| (pin.hash, pin.height));
        sorted.dedup();
        for pair in sorted.windows(2).filter(|pair| pair[0].hash == pair[1].hash) {
            found.push(Self::Pins(pair[0], pair[1]));
        }
        sorted.sort();
        for pair in sorted.windows(2).filter(|pair| pair[0].height == pair[1].height) {
            found.push(Self::Pins(pair[0], pair[1]));
        }

        let mut highest_stored = None;
        for &pin in &sorted {
            if settings.excluded.contains(&pin.hash) {
                found.push(Self::Exclusion(pin, pin.hash));
            }
            match view.entry(&pin.hash)? {
                Some(entry) if entry.height() == pin.height => highest_stored = Some(entry),
                Some(entry) => found.push(Self::Height(pin, entry.height())),
                None if pin.height == 0 => found.push(Self::Genesis(pin)),
                None => {}
            }
        }
        // If the chain of the highest has every pin below it, those agree with one another too.
        if let Some(entry) = highest_stored {
            let all = Arc::new(Pins::new(&sorted, settings.excluded.clone()));
            let refusal = Lineages::new(all).of(view, &entry)?.fit.refusal();
            let pin = Pin::from(&entry);
            found.extend(refusal.and_then(|refusal| Self::of_refused_pin(pin, &refusal)));
        }
        Ok(found)
    }

    pub(super) fn involves(&self, pin: Pin) -> bool {
        match *self {
            Self::Pins(one, other) => one == pin || other == pin,
            Self::Exclusion(one, _) | Self::Height(one, _) | Self::Genesis(one) => one == pin,
        }
    }

    /// Whether it is between two things, and not a fault of one pin alone.
    pub(super) fn has_two_sides(&self) -> bool {
        matches!(self, Self::Pins(..) | Self::Exclusion(..))
    }

    /// Names both sides, and where each comes from.
    pub(super) fn describe(&self, params: &Params, settings: &PinSettings) -> String {
        let name = |pin: Pin| {
            if params.checkpoints.contains(&pin) {
                format!("the spec's checkpoint {pin}")
            } else if settings.checkpoints.contains(&pin) {
                format!("--checkpoint {pin}")
            } else {
                format!("the steward's checkpoint {pin}")
            }
        };
        match *self {
            Self::Pins(one, other) => {
                format!("{} contradicts {}, as no chain has both", name(one), name(other))
            }
            Self::Exclusion(pin, hash) => format!(
                "{} contradicts the exclusion of block {hash}, which its chain has",
                name(pin)
            ),
            Self::Height(pin, height) => {
                format!("{} names a block that is at height {height}", name(pin))
            }
            Self::Genesis(pin) => {
                format!("{} contradicts the genesis block, {}", name(pin), params.genesis().hash)
            }
        }
    }
}
