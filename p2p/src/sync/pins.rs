//! Holds a session's headers against the pins and the exclusions.
//!
//! The pinned chain may be far lighter than ours, so work cannot tell whether a branch is worth
//! fetching while we lack a pin. A branch is then worth it once its headers are seen to reach the
//! pin. That costs no proof, and cannot be forged, as each header names its parent.

use zpu_consensus::{Entry, Linked, Pin, RuleError};

use super::context::Context;
use crate::serve::ChainView;

#[derive(Default)]
pub(super) struct PinCheck {
    /// Our final block, as the locator named it. The answer of a peer that has it starts no lower.
    pub(super) in_locator: Option<Pin>,
    /// The latest [goal](Context::goal) that the branch has been seen to contain.
    reached: Option<Pin>,
    /// Why the branch, from some block on, cannot be our best chain.
    pub(super) refusal: Option<RuleError>,
}

impl PinCheck {
    /// Takes the block of our best chain after which the peer's first batch begins.
    pub(super) fn start_at<V: ChainView>(
        &mut self,
        cx: &Context,
        view: &V,
        start: &Entry,
    ) -> Result<(), V::Error> {
        let lacking = self.in_locator.filter(|pin| start.height() < pin.height);
        let shared_part = cx.pins.fit_of_best(view, start.height())?;
        self.refusal = shared_part.refusal().or(lacking.map(RuleError::from));
        Ok(())
    }

    /// Takes the next batch, and says how many of its headers, from the first, may be ours.
    pub(super) fn count_allowed(&mut self, cx: &Context, headers: &[Linked]) -> usize {
        if self.refusal.is_some() {
            return 0;
        }
        let goal = cx.goal();
        for (index, header) in headers.iter().enumerate() {
            self.refusal = cx.pins.fit_of_block(header).refusal();
            if self.refusal.is_some() {
                return index;
            }
            if goal.is_some_and(|goal| goal == Pin::from(&**header)) {
                self.reached = goal;
            }
        }
        headers.len()
    }

    /// Whether the branch has been seen to contain the present goal.
    pub(super) fn has_reached_goal(&self, cx: &Context) -> bool {
        self.reached.is_some() && self.reached == cx.goal()
    }

    /// Whether the branch is worth fetching however light it is. A steward's pin moves up while a
    /// long chain is fetched, so an earlier goal counts too, until the branch is seen to miss a pin.
    pub(super) fn leads_to_goal(&self, cx: &Context) -> bool {
        let has_reached_earlier_goal = self.reached.is_some() && self.refusal.is_none();
        self.has_reached_goal(cx) || (has_reached_earlier_goal && cx.goal().is_some())
    }
}
