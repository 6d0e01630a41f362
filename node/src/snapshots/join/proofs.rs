//! Proves every header from the snapshot up, and samples of those below it.

use std::collections::BTreeSet;

use zpu_consensus::{ChainIndex, Entry};
use zpu_p2p::wire::snapshots::{interval, latest_height};
use zpu_storage::Staging;

use super::round::{PhaseState, height_at_work, prove};
use crate::{
    ledger::ChainError,
    snapshots::{report::Activity, step::Context},
};

/// Below the snapshot the chain is cut into stretches, each with as much work as all above it, and
/// this many headers of each are proved. A stretch in which a share `f` of the work is forged passes
/// with a chance of `(1 - f)^16`.
const SAMPLES: usize = 16;
/// Headers that one step proves. A sample's epoch must be derived for it alone.
const SAMPLES_AT_ONCE: usize = 8;
const HEADERS_AT_ONCE: usize = 1024;

pub(super) struct Proving {
    /// The block whose state will be fetched.
    pub(super) base: Entry,
    /// Ascending.
    heights: Vec<u64>,
    done: usize,
}

impl Proving {
    pub(super) fn new(cx: &mut Context, staging: &Staging) -> Result<Self, ChainError> {
        let view = staging.view()?;
        let params = cx.chain.params();
        let tip = view.tip();
        let latest = latest_height(params, view.tip().height());
        // A download that was cut short is carried on, if its snapshot may still be served.
        let may_be_served = latest.saturating_sub(2 * interval(params))..=latest;
        let base = if let Some(hash) = staging.base()
            && let Some(earlier) = view.entry(&hash)?
            && may_be_served.contains(&earlier.height())
        {
            earlier
        } else {
            view.best_entry(latest)?
        };

        let mut heights = BTreeSet::from_iter(base.height()..=tip.height());
        let mut end = base.total_work;
        cx.chain.remember_more_proofs(heights.len());
        let first = params.genesis().total_work;
        while end > first {
            let start = end.saturating_sub(tip.total_work - end).max(first);
            for _ in 0..SAMPLES {
                heights.insert(height_at_work(&view, cx.random.within(start..end))?);
            }
            end = start;
        }
        Ok(Self { base, heights: heights.into_iter().collect(), done: 0 })
    }

    pub(super) fn step(
        &mut self,
        cx: &mut Context,
        staging: &mut Staging,
    ) -> Result<PhaseState, ChainError> {
        let left = &self.heights[self.done..];
        let Some(&next) = left.first() else { return self.look_for_refuted(cx, staging) };
        let is_sample = next < self.base.height();
        let count = left.len().min(if is_sample { SAMPLES_AT_ONCE } else { HEADERS_AT_ONCE });
        let outcome = prove(cx, staging, &left[..count])?;
        self.done += count;
        let activity = if is_sample { Activity::Samples } else { Activity::Proofs };
        cx.show(activity, self.done as u64, self.heights.len() as u64);
        cx.report.has_work = true;
        Ok(outcome)
    }

    /// A chain that has been found invalid is not joined again.
    fn look_for_refuted(&self, cx: &Context, staging: &Staging) -> Result<PhaseState, ChainError> {
        let view = staging.view()?;
        for (hash, error) in cx.chain.snapshot().invalid_blocks()? {
            if view.entry(&hash)?.is_some() {
                return Ok(PhaseState::Failed(Some(error)));
            }
        }
        Ok(PhaseState::Done)
    }
}
