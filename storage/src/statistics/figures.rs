//! The statistics at one moment, as readers get them.

use zpu_consensus::Address;

use super::{
    period::Period,
    state::{State, Sums},
    timeline,
};
use crate::{StoreError, View};

/// Reading it costs the same however long the chain is, and however many accounts it has.
pub struct Figures {
    pub(super) view: View,
    pub(super) state: State,
    /// One for each period, or none while they are being built.
    pub(super) miners: Vec<Miners>,
    pub(super) richest: Option<Richest>,
}

/// Who mined the blocks of a period.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Miners {
    /// When the period starts.
    pub start_ms: u64,
    /// All its blocks.
    pub blocks: u64,
    /// The miners with the most, each with its number. Equal ones are in order of address.
    pub leaders: Vec<(Address, u64)>,
}

/// The accounts after the tip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Richest {
    /// How many exist.
    pub accounts: u64,
    /// The largest, each with its balance. Equal ones are in order of address.
    pub largest: Vec<(Address, u64)>,
}

/// The blocks whose timestamps lie in one step of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    /// When the step starts.
    pub start_ms: u64,
    /// How many there are.
    pub blocks: u64,
    /// The height of the last block before the step's end.
    pub height: u64,
    /// The sum of their difficulties.
    pub work: u128,
    /// The sum of the times from their parents to them, but for that from genesis to block 1.
    pub gaps_ms: u64,
    /// The number of their payments and the sum of the fees, unless a body was pruned too soon.
    pub payments: Option<(u64, u128)>,
}

impl Figures {
    /// The chain that they were taken from.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Whether every figure is there, and is of the tip of [`Figures::view`].
    pub fn is_complete(&self) -> bool {
        self.richest.is_some()
    }

    /// The height up to which the series count.
    pub fn counted_height(&self) -> u64 {
        self.state.sums.height
    }

    /// The height from which every payment is counted.
    pub fn payments_from(&self) -> u64 {
        self.state.payments_from
    }

    /// The miners of a period, unless they are still being counted.
    pub fn miners(&self, period: Period) -> Option<&Miners> {
        self.miners.get(period as usize)
    }

    /// The accounts, unless they are still being counted.
    pub fn richest(&self) -> Option<&Richest> {
        self.richest.as_ref()
    }

    /// The length of a period's steps, and a point for each, oldest first.
    pub fn series(&self, period: Period) -> Result<(u64, Vec<Point>), StoreError> {
        let view = &self.view;
        let steps = timeline::steps(view, &self.state, period)?;
        let genesis = Sums::at(&view.best_entry(0)?);
        let first_ms = view.best_entry(view.tip().height().min(1))?.header.timestamp_ms;
        let bounds_ms: Vec<_> =
            (0..=steps.count).map(|step| steps.start_ms + step * steps.step_ms).collect();
        let sums = timeline::before_each(view, &bounds_ms)?;
        let mut points = Vec::new();
        for (&start_ms, ends) in bounds_ms.iter().zip(sums.windows(2)) {
            let before = ends[0].unwrap_or(genesis);
            let after = ends[1].unwrap_or(genesis);
            let gaps_from_ms = if before.height == 0 { first_ms } else { before.timestamp_ms };
            let payments = after.payments.saturating_sub(before.payments);
            let fees = after.fees.saturating_sub(before.fees);
            let has_payments = before.height + 1 >= self.state.payments_from;
            points.push(Point {
                start_ms,
                blocks: after.height.saturating_sub(before.height),
                height: after.height,
                work: after.total_work.saturating_sub(before.total_work),
                gaps_ms: after.timestamp_ms.saturating_sub(gaps_from_ms),
                payments: has_payments.then_some((payments, fees)),
            });
        }
        Ok((steps.step_ms, points))
    }
}
