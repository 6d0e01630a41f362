//! Joins the pins of the spec, the operator and the steward into those that the ledger follows.
//!
//! The spec's and the operator's always hold. The steward's is *overruled* if it contradicts them.
//! A steward who has been overruled is likely to go on along that branch, and each of its pins would
//! stop the node until that was shown again. So its later pins are only sought, and come into force
//! once their chain is seen to agree.

use std::sync::Arc;

use zpu_consensus::{ChainIndex, Hash, Pin, Pins, RuleError};

use super::{
    contradiction::Contradiction,
    following::Following,
    pin_settings::{MAX_EXCLUSIONS, PinSettings, PinsError},
    pin_sources::Dispute,
    state::Chain,
};
use crate::ledger::ChainError;

impl Chain {
    /// Puts the spec's checkpoints and these in force, and moves to the best chain under them. A
    /// chain has no pins until then.
    pub fn set_pin_settings(&self, new: PinSettings) -> Result<(), PinsError> {
        let mut settings = self.pin_sources.settings.lock();
        self.check_own_pins(&new)?;
        *settings = new;
        *self.pin_sources.dispute.lock() = None;
        Ok(self.apply_pins(&settings)?)
    }

    /// Sets, replaces or clears the steward's pin, and moves to the best chain under it.
    pub fn set_steward_pin(&self, pin: Option<Pin>) -> Result<(), ChainError> {
        let mut settings = self.pin_sources.settings.lock();
        settings.steward = pin;
        self.apply_pins(&settings)
    }

    /// Rules out a block, which need not be stored, with all its descendants. Says whether that is
    /// new.
    pub fn exclude(&self, hash: Hash) -> Result<bool, PinsError> {
        let mut settings = self.pin_sources.settings.lock();
        let mut new = settings.clone();
        if !new.excluded.insert(hash) {
            return Ok(false);
        }
        self.check_own_pins(&new)?;
        new.save_exclusions()?;
        *settings = new;
        tracing::info!(%hash, "excluding a block");
        self.apply_pins(&settings)?;
        Ok(true)
    }

    /// Takes back a block's exclusion and its mark as invalid, so that it is checked again. Says
    /// whether it had either.
    pub fn reconsider(&self, hash: Hash) -> Result<bool, PinsError> {
        let mut settings = self.pin_sources.settings.lock();
        let mut new = settings.clone();
        let was_excluded = new.excluded.remove(&hash);
        if was_excluded {
            new.save_exclusions()?;
            *settings = new;
            *self.pin_sources.dispute.lock() = None;
        }
        let was_invalid = self.ledger.clear_invalid(&hash)?;
        if was_excluded {
            self.apply_pins(&settings)?;
        } else if was_invalid {
            self.choose_again()?;
        } else {
            return Ok(false);
        }
        tracing::info!(%hash, "reconsidered a block");
        Ok(true)
    }

    /// Takes sync's finding that the chain of a pin agrees with the other pins and the exclusions, or
    /// is refused with an error.
    pub fn note_traced_pin(
        &self,
        pin: Pin,
        verdict: Result<(), RuleError>,
    ) -> Result<(), ChainError> {
        match verdict {
            Ok(()) => self.note_agreeing_pin(pin),
            Err(refusal) => self.note_refused_pin(pin, &refusal),
        }
    }

    fn note_agreeing_pin(&self, pin: Pin) -> Result<(), ChainError> {
        let settings = self.pin_sources.settings.lock();
        if self.snapshot().pins().sought() != Some(pin) {
            return Ok(());
        }
        *self.pin_sources.dispute.lock() = None;
        self.apply_pins(&settings)
    }

    fn note_refused_pin(&self, pin: Pin, refusal: &RuleError) -> Result<(), ChainError> {
        let settings = self.pin_sources.settings.lock();
        let Some(contradiction) = Contradiction::of_refused_pin(pin, refusal) else {
            return Ok(());
        };
        // The pins may have changed since sync looked.
        let snapshot = self.snapshot();
        let is_in_force = |pin| snapshot.pins().iter().any(|other| other == pin);
        let is_current = match contradiction {
            Contradiction::Pins(one, other) => is_in_force(one) && is_in_force(other),
            Contradiction::Exclusion(pin, hash) => {
                is_in_force(pin) && settings.excluded.contains(&hash)
            }
            Contradiction::Height(..) | Contradiction::Genesis(_) => false,
        };
        if !is_current {
            return Ok(());
        }
        *self.pin_sources.dispute.lock() = Some(self.dispute(contradiction, &settings));
        self.apply_pins(&settings)
    }

    /// What the operator should know of a contradiction among the pins.
    pub(super) fn pin_dispute(&self) -> Option<String> {
        self.pin_sources.dispute.lock().as_ref().map(|dispute| dispute.warning.clone())
    }

    /// Follows the pins that another chain has in force.
    pub(crate) fn adopt_pins(&self, pins: &Arc<Pins>) -> Result<(), ChainError> {
        if Arc::ptr_eq(self.snapshot().pins(), pins) {
            return Ok(());
        }
        self.put_in_force(pins.clone())
    }

    /// Moves to the best of all stored blocks.
    pub(super) fn choose_again(&self) -> Result<(), ChainError> {
        let mut following = Following::new(self);
        let result = self.ledger.choose_again(&mut following);
        following.finish(&self.snapshot())?;
        result
    }

    /// Decides on the steward's pin, if that was sought and its block has come.
    pub(super) fn settle_sought_pin(&self) -> Result<(), ChainError> {
        let Some(sought) = self.snapshot().pins().sought() else { return Ok(()) };
        if !self.has_block(&sought.hash)? {
            return Ok(());
        }
        let settings = self.pin_sources.settings.lock();
        if settings.steward == Some(sought) { self.apply_pins(&settings) } else { Ok(()) }
    }

    /// The pins of the spec and the operator.
    fn own_pins(&self, settings: &PinSettings) -> Vec<Pin> {
        [&self.params().checkpoints[..], &settings.checkpoints].concat()
    }

    fn check_own_pins(&self, settings: &PinSettings) -> Result<(), PinsError> {
        if settings.excluded.contains(&self.params().genesis().hash) {
            return Err(PinsError::Genesis);
        }
        if settings.excluded.len() > MAX_EXCLUSIONS {
            return Err(PinsError::TooMany);
        }
        let found = Contradiction::find(&self.snapshot(), &self.own_pins(settings), settings);
        match self.ledger.stop_on_failure(found)?.first() {
            Some(found) => Err(PinsError::Contradiction(found.describe(self.params(), settings))),
            None => Ok(()),
        }
    }

    fn apply_pins(&self, settings: &PinSettings) -> Result<(), ChainError> {
        let pins = self.ledger.stop_on_failure(self.resolve_pins(settings))?;
        self.put_in_force(Arc::new(pins))
    }

    /// Decides whether the steward's pin joins the others.
    fn resolve_pins(&self, settings: &PinSettings) -> Result<Pins, ChainError> {
        let snapshot = self.snapshot();
        let own = self.own_pins(settings);
        let without_steward = Pins::new(&own, settings.excluded.clone());
        let dispute = self.pin_sources.dispute.lock().clone();
        let earlier = dispute.filter(|dispute| dispute.overruled.is_some());
        let end_overruling = || {
            self.pin_sources.dispute.lock().take_if(|dispute| dispute.overruled.is_some());
        };
        let Some(steward) = settings.steward.filter(|pin| !own.contains(pin)) else {
            end_overruling();
            return Ok(without_steward);
        };
        if earlier.as_ref().is_some_and(|dispute| dispute.overruled == Some(steward)) {
            return Ok(without_steward);
        }
        let all = [&own[..], &[steward]].concat();
        let found = Contradiction::find(&snapshot, &all, settings)?;
        if let Some(&contradiction) = found.iter().find(|found| found.involves(steward)) {
            *self.pin_sources.dispute.lock() = Some(self.dispute(contradiction, settings));
            return Ok(without_steward);
        }
        let is_doubted = earlier.is_some_and(|dispute| dispute.contradiction.has_two_sides());
        if is_doubted && snapshot.entry(&steward.hash)?.is_none() {
            return Ok(without_steward.seeking(steward));
        }
        end_overruling();
        Ok(Pins::new(&all, settings.excluded.clone()))
    }

    fn dispute(&self, contradiction: Contradiction, settings: &PinSettings) -> Dispute {
        let is_own = |pin: &Pin| self.own_pins(settings).contains(pin);
        let overruled = settings.steward.filter(|pin| contradiction.involves(*pin) && !is_own(pin));
        let what = contradiction.describe(self.params(), settings);
        let consequence = match overruled {
            Some(_) => {
                "The node does without the steward's pin until a later one agrees. To follow it, take \
                 back your own; to ignore the steward, start with --no-steward"
            }
            None => "The node cannot sync until one of them is taken out",
        };
        Dispute { contradiction, overruled, warning: format!("{what}. {consequence}") }
    }

    fn put_in_force(&self, pins: Arc<Pins>) -> Result<(), ChainError> {
        let mut following = Following::new(self);
        let result = self.ledger.set_pins(pins, &mut following);
        self.mempool.refresh(self.snapshot());
        following.finish(&self.snapshot())?;
        result
    }
}
