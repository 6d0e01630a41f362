//! What the phases of a round have in common.

use zpu_consensus::{Branch, Entry, Linked, RuleError};
use zpu_storage::{Staging, StoreError, View};

use crate::{ledger::ChainError, snapshots::step::Context};

/// How a phase stands after a step.
pub(super) enum PhaseState {
    Wait,
    Done,
    /// The round is over. With a broken rule, its source is to blame.
    Failed(Option<RuleError>),
    /// The round is over, as its source's chain lacks a pin or has an excluded block.
    OtherBranch,
}

pub(super) fn branch_at(cx: &Context, view: &View, entry: &Entry) -> Result<Branch, StoreError> {
    let branch = Branch::at(cx.chain.params(), view, &entry.hash)?;
    branch.ok_or_else(|| StoreError::Damaged("a staged header has no parent".into()))
}

/// The height of the header that did the attempt with this number, counted from 0 along the chain.
pub(super) fn height_at_work(view: &View, work: u128) -> Result<u64, StoreError> {
    let mut low = 1;
    let mut high = view.tip().height();
    while low < high {
        let middle = low.midpoint(high);
        if view.best_entry(middle)?.total_work > work {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    Ok(low)
}

/// Checks the proofs of the staged headers at these ascending heights. A bad one is taken back with
/// all that follow it, and ends the round.
pub(super) fn prove(
    cx: &Context,
    staging: &mut Staging,
    heights: &[u64],
) -> Result<PhaseState, ChainError> {
    let view = staging.view()?;
    let mut headers = Vec::<Linked>::new();
    let mut proven = Vec::new();
    for run in heights.chunk_by(|a, b| a + 1 == *b) {
        let mut branch = branch_at(cx, &view, &view.best_entry(run[0] - 1)?)?;
        for entry in view.best_entries(run[0], run.len())? {
            let linked = branch.extend(cx.chain.params(), &entry.header, u64::MAX);
            headers.push(
                linked.map_err(|error| StoreError::Damaged(format!("a staged header: {error}")))?,
            );
        }
    }
    let Err(error) = cx.chain.prove(&headers, &mut proven) else { return Ok(PhaseState::Wait) };
    staging.truncate(headers[proven.len()].height() - 1)?;
    Ok(PhaseState::Failed(Some(error)))
}
